"""Makes outside text and JSON safe to store, log and send to a model."""

import json
import math
import re
from typing import Any

from wakeloop.errors import InvalidInput

MAX_DEPTH = 100
_TOO_DEEP = f"JSON is nested more than {MAX_DEPTH} levels deep."
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def clean(text: str) -> str:
    """Replace NUL and halves of surrogate pairs, which UTF-8 or a provider would refuse."""
    if text.isascii() and "\0" not in text:
        return text
    return _UNSTORABLE.sub("\ufffd", text)


def clean_value(value: Any, depth: int = 0) -> Any:
    """`clean` for every string of a JSON value. NaN and infinity become null."""
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if not isinstance(value, dict | list | tuple):
        return value
    if depth >= MAX_DEPTH:
        raise InvalidInput(_TOO_DEEP)
    if isinstance(value, dict):
        return {clean(str(key)): clean_value(item, depth + 1) for key, item in value.items()}
    return [clean_value(item, depth + 1) for item in value]


def parse_json(document: str | bytes) -> Any:
    """Read JSON from outside. The standard library keeps huge integers and odd escapes."""
    text = (
        document.decode("utf-8-sig", "replace") if isinstance(document, bytes) else clean(document)
    )
    try:
        value = _decode(text)
    except RecursionError:
        raise InvalidInput(_TOO_DEEP) from None
    except ValueError as error:
        raise InvalidInput(f"Not valid JSON: {error}.") from None
    # Walking the value costs twice as much as parsing it, and most documents plainly need none.
    is_plain = (
        "\\u" not in text and "\0" not in text and text.count("{") + text.count("[") <= MAX_DEPTH
    )
    return value if is_plain else clean_value(value)


def _finite(number: str) -> float | None:
    return value if math.isfinite(value := float(number)) else None


_decode = json.JSONDecoder(strict=False, parse_float=_finite, parse_constant=_finite).decode


def clip(text: str, size: int) -> str:
    return text if len(text) <= size else text[: max(size - 1, 0)] + "…"
