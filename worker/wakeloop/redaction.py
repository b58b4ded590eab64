"""The secrets that this process knows, so that logs, traces and audit entries can omit them."""

import json

MASK = "[secret]"
_SHORTEST = 8  # Masking shorter values would shred ordinary words and numbers.
_secrets: list[str] = []


def keep_secret(value: str) -> None:
    if len(value) >= _SHORTEST:
        spellings = {value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}
        _secrets[:] = sorted({*_secrets, *spellings}, key=len, reverse=True)


def redact(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, MASK)
    return text
