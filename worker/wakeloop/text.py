"""Makes outside text and JSON safe to store, log and send to a model."""

import gc
import json
import math
import re
from contextlib import suppress
from typing import Any

import msgspec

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
    """Read JSON from outside, as a clean value with huge integers exact."""
    raw = document if isinstance(document, bytes) else clean(document).encode()
    # msgspec is several times quicker, and refuses all else that would need cleaning.
    if b"\\u0000" not in raw:
        with suppress(ValueError, RecursionError):
            value = msgspec.json.decode(raw)
            if len(raw) <= 2 * MAX_DEPTH or _is_shallow(value):
                return value
    try:
        return clean_value(json.loads(raw.decode("utf-8-sig", "replace"), strict=False))
    except RecursionError:
        raise InvalidInput(_TOO_DEEP) from None
    except InvalidInput:
        raise
    except ValueError as error:
        raise InvalidInput(f"Not valid JSON: {error}.") from None


def _is_shallow(value: Any) -> bool:
    """The collector lists what lists and dicts hold, several times quicker than a loop would."""
    level, depth = [value], 0
    while level:
        level, depth = gc.get_referents(*level), depth + 1
    return depth <= MAX_DEPTH


def clip(text: str, size: int) -> str:
    return text if len(text) <= size else text[: max(size - 1, 0)] + "…"
