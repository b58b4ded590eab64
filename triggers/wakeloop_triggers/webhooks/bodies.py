"""Turns a request's body into the events that it carries."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote

from wakeloop.errors import InvalidInput
from wakeloop.text import clean, clean_value, parse_json

Event = tuple[Any, dict[str, Any]]
"""A payload, and further variables for templates."""
_MOST_FIELDS = _MOST_CLOUDEVENTS = 1000


def payload_of(headers: Mapping[str, str], body: bytes) -> Any:
    """JSON, a form or text. JSON is known by its look too, as `curl -d` calls it a form."""
    kind = _media_type(headers)
    if kind.endswith("json") and body:
        return parse_json(body)
    is_form = kind == "application/x-www-form-urlencoded"
    if body[:100].lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"[")):
        if is_form:
            return parse_json(body)
        with suppress(InvalidInput):
            return parse_json(body)
    text = clean(body.decode("utf-8-sig", "replace"))
    return _form(text) if is_form else text or None


def cloudevents_of(headers: Mapping[str, str], payload: Any) -> list[Event]:
    """In any of the three modes, the payload is the data, and `cloudevent` the attributes."""
    kind = _media_type(headers)
    if not kind.startswith("application/cloudevents"):
        attributes = {k[3:]: clean(unquote(v)) for k, v in headers.items() if k.startswith("ce-")}
        return [_cloudevent(attributes | {"data": payload})]
    envelopes = payload if "-batch" in kind else [payload]
    if not isinstance(envelopes, list) or len(envelopes) > _MOST_CLOUDEVENTS:
        raise InvalidInput(f"A batch must be a list of at most {_MOST_CLOUDEVENTS} CloudEvents.")
    return [_cloudevent(envelope) for envelope in envelopes]


def _cloudevent(envelope: Any) -> Event:
    for name in ("id", "source", "type"):
        if not isinstance(envelope, dict) or not envelope.get(name):
            raise InvalidInput(f"This is not a CloudEvent: it has no {name}.")
    data = envelope.pop("data", None)
    if encoded := envelope.pop("data_base64", None):
        try:
            content = base64.b64decode(str(encoded), validate=True)
        except ValueError:
            raise InvalidInput("data_base64 is not base64.") from None
        data = payload_of({"content-type": str(envelope.get("datacontenttype"))}, content)
    return data, {"cloudevent": envelope}


def _form(text: str) -> Any:
    """GitHub and Slack send JSON as the one field `payload`."""
    try:
        fields = dict(parse_qsl(text, keep_blank_values=True, max_num_fields=_MOST_FIELDS))
    except ValueError:
        raise InvalidInput(f"The form has more than {_MOST_FIELDS} fields.") from None
    return parse_json(fields["payload"]) if fields.keys() == {"payload"} else clean_value(fields)


def _media_type(headers: Mapping[str, str]) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()
