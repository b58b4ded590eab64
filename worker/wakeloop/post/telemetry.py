"""OpenTelemetry spans, by the GenAI conventions. They hold names and counts, never content."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from wakeloop.agent.outcomes import Finished, Outcome, Stop
from wakeloop.models.base import Model, ModelError, Reply

_PROPAGATOR = TraceContextTextMapPropagator()


def configure_telemetry() -> None:
    """Export spans if the standard OTLP variables name an endpoint."""
    names = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
    if not any(map(os.environ.get, names)) or _is_recording():
        return
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    os.environ.setdefault("OTEL_SERVICE_NAME", "wakeloop")
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)


def current_traceparent() -> str | None:
    if not trace.get_current_span().get_span_context().is_valid:
        return None
    carrier: dict[str, str] = {}
    _PROPAGATOR.inject(carrier)
    return carrier["traceparent"]


def _is_recording() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


class Spans:
    """Costs next to nothing until a tracer provider is set."""

    def __init__(self) -> None:
        self._tracer = trace.get_tracer("wakeloop")
        self._on = _is_recording()

    def run(
        self, agent: str, session: str, run: str, traceparent: str | None
    ) -> AbstractContextManager[list[Outcome]]:
        """The outcome is to be put in the list."""
        return self._run(agent, session, run, traceparent) if self._on else nullcontext([])

    def chat(self, model: Model) -> AbstractContextManager[list[Reply]]:
        return self._chat(model) if self._on else nullcontext([])

    def tool(self, name: str, call: str) -> AbstractContextManager[object]:
        if not self._on:
            return nullcontext()
        return self._span("execute_tool", name, {"tool.name": name, "tool.call.id": call})

    @contextmanager
    def _run(
        self, agent: str, session: str, run: str, traceparent: str | None
    ) -> Iterator[list[Outcome]]:
        outcomes: list[Outcome] = []
        parent = _PROPAGATOR.extract({"traceparent": traceparent or ""})
        names = {"agent.name": agent, "conversation.id": session}
        with self._span("invoke_agent", agent, names, context=parent) as span:
            span.set_attribute("wakeloop.run", run)
            yield outcomes
            for outcome in outcomes:
                if isinstance(outcome, Finished) and outcome.error:
                    _mark_failed(span, outcome.error.type)

    @contextmanager
    def _chat(self, model: Model) -> Iterator[list[Reply]]:
        replies: list[Reply] = []
        names = {"provider.name": model.provider, "request.model": model.name}
        with self._span("chat", model.name, names, kind=trace.SpanKind.CLIENT) as span:
            yield replies
            for reply in replies:
                usage = reply.usage
                counts = {
                    "response.finish_reasons": [reply.stop],
                    "usage.input_tokens": usage.input_tokens,
                    "usage.output_tokens": usage.output_tokens,
                    "usage.cache_read.input_tokens": usage.cache_read_tokens,
                    "usage.cache_write.input_tokens": usage.cache_write_tokens,
                }
                span.set_attributes(_gen_ai(counts))

    @contextmanager
    def _span(
        self, operation: str, subject: str, attributes: dict[str, Any], **options: Any
    ) -> Iterator[trace.Span]:
        # An exception's message can hold content or a secret, so only its type is recorded.
        with self._tracer.start_as_current_span(
            f"{operation} {subject}",
            attributes=_gen_ai({"operation.name": operation} | attributes),
            record_exception=False,
            set_status_on_exception=False,
            **options,
        ) as span:
            try:
                yield span
            except Stop:
                raise
            except BaseException as error:
                kind = error.fault if isinstance(error, ModelError) else type(error).__name__
                _mark_failed(span, kind)
                raise


def _gen_ai(attributes: dict[str, Any]) -> dict[str, Any]:
    return {f"gen_ai.{name}": value for name, value in attributes.items()}


def _mark_failed(span: trace.Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR)
