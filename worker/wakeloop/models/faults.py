"""Reads every provider's errors as one of the faults that the agent loop acts on."""

import json
import re
from collections.abc import Mapping
from typing import Any

from wakeloop.models.base import Fault, ModelError
from wakeloop.redaction import redact
from wakeloop.retry_after import seconds_to_wait
from wakeloop.text import clean, clip

_LONGEST_MESSAGE = 1000
_LONGEST_WAIT_SECONDS = 3600  # One wild header must not hold every run of a model for good.
_REDIRECTS = range(300, 400)
_HINTS = {
    **dict.fromkeys(_REDIRECTS, " (redirects are not followed: check base_url)"),
    401: " (check the key)",
    404: " (check the model's name and base_url)",
}


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# These arrive as 400 or 429, yet neither a new request nor waiting helps.
_NEEDS_A_PERSON = _any_of(
    "spend_limit_reached",
    "credit balance is too low",
    "reached your specified .{0,20}usage limits",
    "insufficient_quota",
    "billing_hard_limit_reached",
    "spending cap",
    "API_KEY_INVALID",
    "API key (not valid|expired)",
)
_TOO_LONG = _any_of(
    "(prompt|input) is too long",  # Anthropic, Bedrock
    "exceeds? (the )?context (limit|window)",  # Anthropic, OpenAI
    "context_length_exceeded",  # OpenAI
    "maximum (context|prompt) length",  # OpenAI, vLLM, OpenRouter, xAI
    "exceed_context_size_error",  # llama.cpp
    "exceeds the maximum number of tokens",  # Gemini
    "request payload size exceeds",  # Gemini
)
_WINDOW = _any_of(
    r"> (\d+) maximum",
    r"context limit: \d+ \+ \d+ > (\d+)",
    r"maximum (?:context|prompt) length is (\d+)",
    r"configured limit of (\d+) tokens",
    r'"n_ctx": (\d+)',
    r"number of tokens allowed \(?(\d+)",
)
_RETRY_DELAY = re.compile(r'"retryDelay": "([\d.]+)s"')

# An error inside a stream has no HTTP status of its own, only a name.
_STATUS_OF_NAME = {
    "invalid_request_error": 400,
    "validationException": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "throttlingException": 429,
}


def failure(fault: Fault, message: str, **details: Any) -> ModelError:
    """Servers quote the key that they refuse, so no message skips redaction."""
    return ModelError(fault, clip(clean(redact(message)), _LONGEST_MESSAGE), **details)


def refusal(status: int | None, body: Any, headers: Mapping[str, str] | None = None) -> ModelError:
    """Map an error response, or, with a status of 200 or None, an error event in a stream."""
    status = None if status == 200 else status
    error = _innermost(body)
    said = error.get("message") or error.get("Message") or body or "no reason was given"
    evidence = json.dumps(body, default=str)
    fault = _fault(status or _status_of(error), evidence)
    window = _WINDOW.search(evidence) if fault == "overflow" else None
    return failure(
        fault,
        f"HTTP {status}{_HINTS.get(status, '')}: {said}" if status else f"stream error: {said}",
        retry_after=_retry_after(headers or {}, evidence),
        window=int("".join(window.groups(""))) or None if window else None,
    )


def _innermost(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:  # Google wraps some errors in a list.
        return _innermost(body[0])
    if not isinstance(body, dict):
        return {"message": body}
    return _innermost(body["error"]) if body.get("error") else body


def _status_of(error: dict[str, Any]) -> int:
    code = error.get("code")
    if isinstance(code, int) and 400 <= code < 600:
        return code
    return _STATUS_OF_NAME.get(str(code)) or _STATUS_OF_NAME.get(str(error.get("type")), 500)


def _fault(status: int, evidence: str) -> Fault:
    if status in (401, 402, 403) or status in _REDIRECTS or _NEEDS_A_PERSON.search(evidence):
        return "auth"
    if status == 429:
        return "rate_limit"
    if status == 413 or _TOO_LONG.search(evidence):
        return "overflow"
    if status in (408, 409, 424, 499) or (status >= 500 and status != 501):
        return "outage"
    return "invalid"


def _retry_after(headers: Mapping[str, str], evidence: str) -> float | None:
    delay = _RETRY_DELAY.search(evidence)
    seconds = seconds_to_wait(headers.get("retry-after") or (delay[1] if delay else None))
    return seconds and min(seconds, _LONGEST_WAIT_SECONDS)
