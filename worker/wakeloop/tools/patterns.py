"""Regular expressions from outside, which must not hang the process or fill its memory."""

import math
import re

import regex

from wakeloop.tools.base import ToolError

_MAX_LENGTH = 2000
_MAX_REPEATS = 20_000


def compile_pattern(pattern: str) -> regex.Pattern[str]:
    """Match with `timeout=`, and with `concurrent=True` so that other threads run meanwhile."""
    if len(pattern) > _MAX_LENGTH or _unrolled_size(pattern) > _MAX_REPEATS:
        raise ToolError("The pattern is too large. Use a shorter one, with smaller counts.")
    try:
        return regex.compile(pattern, cache_pattern=False)
    except (regex.error, RecursionError, ValueError) as error:
        raise ToolError(f"The pattern is not a regular expression: {error}.") from None


def _unrolled_size(pattern: str) -> int:
    """Compiling has no timeout, and writes out counted repeats, which multiply when nested."""
    counts = re.findall(r"(\)?)\{(\d+)", "".join(pattern.split()))
    groups = math.prod(int(count) or 1 for bracket, count in counts if bracket)
    return groups * (sum(int(count) for bracket, count in counts if not bracket) or 1)
