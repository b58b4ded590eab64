"""What a check found."""

from typing import Literal

import msgspec


class Finding(msgspec.Struct):
    verdict: Literal["ok", "warning", "failure"]
    subject: str
    message: str
    fix: str | None = None
