"""Reads HTTP's Retry-After header, for models and deliveries alike."""

import math
import time
from calendar import timegm
from contextlib import suppress
from email.utils import parsedate_to_datetime


def seconds_to_wait(header: str | None) -> float | None:
    """From a number or a date, and never negative. None if the header is absent or unreadable."""
    if not header:
        return None
    with suppress(ValueError):
        return max(float(header), 0) if math.isfinite(float(header)) else None
    with suppress(ValueError, OverflowError):
        # A date that names no zone is in GMT, not in this machine's.
        return max(timegm(parsedate_to_datetime(header).utctimetuple()) - time.time(), 0)
    return None
