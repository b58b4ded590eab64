"""The secrets that this process knows, so that records and tools' results can omit them."""

import json
from typing import Any

MASK = "[secret]"
RESULT_MASK = "[hidden secret]"
"""What a model sees. It is rare in other text, so a call that holds it can be refused."""

_SHORTEST = 8  # Masking shorter values would shred ordinary words and numbers.
_secrets: list[str] = []
_public = {"password", "postgres"}  # Stock passwords, and everyday words in code.


def keep_secret(value: str) -> None:
    if len(value) >= _SHORTEST and value not in _public:
        _secrets[:] = sorted({*_secrets, *_spellings(value)}, key=len, reverse=True)


def make_public(value: str) -> None:
    _public.add(value)
    _secrets[:] = [secret for secret in _secrets if secret not in _spellings(value)]


def redact(text: str, mask: str = MASK) -> str:
    for secret in _secrets:
        text = text.replace(secret, mask)
    return text


def redact_value(value: Any) -> Any:
    """`redact` for every string of a JSON value."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, dict):
        return {redact_value(key): redact_value(item) for key, item in value.items()}
    return list(map(redact_value, value)) if isinstance(value, list) else value


def _spellings(value: str) -> set[str]:
    return {value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}
