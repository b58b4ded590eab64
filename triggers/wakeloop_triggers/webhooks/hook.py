"""One configured webhook: from a request to the arrivals that it carries."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from wakeloop.app import Wakeloop
from wakeloop.config.loading import blaming
from wakeloop.config.webhooks import WebhookSettings
from wakeloop.errors import ConfigError, suggest
from wakeloop.intake.arrival import Arrival, Headers
from wakeloop.intake.templates import Condition, Expression
from wakeloop.text import clean
from wakeloop_triggers.routes.route import Route
from wakeloop_triggers.webhooks.bodies import cloudevents_of, payload_of
from wakeloop_triggers.webhooks.presets import PRESETS, Preset
from wakeloop_triggers.webhooks.verification import SignatureCheck, TokenCheck, check_age

_PRIVATE_HEADER = re.compile(
    r"authorization|cookie|signature|hmac|token|secret|passw|credential|jwt|(api|auth)[-_]?key"
)


class Hook:
    """Making one checks its settings. Headers are given to it with their names in lower case."""

    def __init__(self, app: Wakeloop, name: str, settings: WebhookSettings) -> None:
        self.name, self.settings = name, settings
        self._secrets = [secret.get_secret_value() for secret in settings.secret]

        def blamed(key: str) -> Any:
            return blaming(app.settings, f"webhooks.{name}.{key}")

        with blamed("verify"):
            preset = _preset(settings)
        self._tolerance = settings.tolerance or preset.tolerance
        with blamed("secret"):
            self._check = self._check_for(preset)
        extra = [*preset.variables, *(["cloudevent"] if settings.verify == "cloudevents" else [])]
        names = ["payload", "headers", *extra]

        def expression(source: str | None, *more: str) -> Expression:
            return Expression(source or "none", [*names, *more])

        with blamed("event"):
            self._event = expression(settings.event or preset.event)
        with blamed("delivery_id"):
            self._id = expression(settings.delivery_id or preset.delivery_id, "event")
        self._timestamp = expression(preset.timestamp) if preset.timestamp else None
        self._variables = {key: expression(source) for key, source in preset.variables.items()}
        drops = {why: Condition(when, [*names, "event"]) for why, when in preset.drops.items()}
        self._drops, self._sender = drops, expression(preset.sender)
        self._ignored = {sender.lower() for sender in settings.ignore_senders}
        self.route = Route(app, "webhook", name, settings, extra, screen=self._reason_to_drop)

    def open(self, headers: Mapping[str, str], body: bytes) -> list[Arrival]:
        """Raises `Unverified`, and `InvalidInput` for a body that cannot be read."""
        self._check.verify(headers, body)
        arrivals = self.read(headers, body)
        if self._timestamp:
            sent = self._timestamp.value({"payload": arrivals[0].payload})
            check_age(str(sent), self._tolerance)
        return arrivals

    def read(self, headers: Mapping[str, str], body: bytes) -> list[Arrival]:
        """The same, taking the sender on trust."""
        payload, public = payload_of(headers, body), self._public(headers)
        if self.settings.verify == "slack" and isinstance(payload, dict):
            payload.pop("token", None)  # Slack's older, shared verification secret.
        if self.settings.verify == "cloudevents":
            return [self._arrival(public, *event) for event in cloudevents_of(headers, payload)]
        return [self._arrival(public, payload, {})]

    def _arrival(self, headers: Headers, payload: Any, extra: dict[str, Any]) -> Arrival:
        values = {"payload": payload, "headers": headers, **extra}
        values["event"] = event = _text(self._event.value(values))
        return Arrival(
            payload=payload,
            event=event,
            headers=headers,
            id=_text(self._id.value(values)),
            values=extra | {key: each.value(values) for key, each in self._variables.items()},
            traceparent=headers.get("traceparent"),
        )

    def _reason_to_drop(self, values: Mapping[str, Any]) -> str | None:
        if self._ignored:
            for sender in filter(None, self._sender.value(values)):
                if str(sender).lower() in self._ignored:
                    return f"{sender} is in ignore_senders."
        return next((why for why, when in self._drops.items() if when.holds(values)), None)

    def _public(self, headers: Mapping[str, str]) -> Headers:
        return Headers(
            {
                name: value
                for name, value in headers.items()
                if name != self._check.header
                and not _is_private(name)
                and value not in self._secrets
            }
        )

    def _check_for(self, preset: Preset) -> TokenCheck | SignatureCheck:
        scheme = self.settings.signature or preset.signature
        signing = {secret.startswith("whsec_") for secret in self._secrets}
        if scheme and preset.token_header and len(signing) > 1:
            raise ConfigError("give either signing tokens (whsec_…) or secret tokens, not both.")
        if scheme and (not preset.token_header or all(signing)):
            return SignatureCheck(scheme, self._secrets, self._tolerance)
        return TokenCheck(self.settings.token_header or str(preset.token_header), self._secrets)


def _preset(settings: WebhookSettings) -> Preset:
    name = settings.verify
    if not (preset := PRESETS.get(name)):
        raise ConfigError(f"there is no verification {name!r}. {suggest(name, PRESETS)}")
    if settings.token_header and not preset.token_header:
        raise ConfigError(f'{name!r} takes no token_header. That goes with "bearer".')
    if settings.ignore_senders and not preset.sender:
        raise ConfigError(f"{name!r} names no sender for ignore_senders. Use `when`.")
    return preset


def _text(value: Any) -> str | None:
    """Anything but a word or a number would make unrelated events look alike."""
    return clean(str(value)).strip() or None if type(value) in (str, int, float) else None


@lru_cache(256)
def _is_private(header: str) -> bool:
    return bool(_PRIVATE_HEADER.search(header))
