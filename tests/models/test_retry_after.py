"""The Retry-After header, which models and deliveries read with one function."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import time_machine

from wakeloop.retry_after import seconds_to_wait

NOON_GMT_IN_TOKYO = datetime(2027, 1, 2, 21, tzinfo=ZoneInfo("Asia/Tokyo"))


@pytest.mark.parametrize(
    ("seconds", "headers"),
    [
        (90, ["90", " 90.0 ", "Sat, 02 Jan 2027 12:01:30 GMT", "Sat, 02 Jan 2027 13:01:30 +0100"]),
        (90, ["Saturday, 02-Jan-27 12:01:30 GMT", "Sat Jan  2 12:01:30 2027"]),
        (0, ["0", "-3", "Fri, 01 Jan 2027 12:00:00 GMT"]),
        (None, [None, "", "soon", "inf", "nan", "9" * 400, "Sat, 32 Jan 2027 12:00:00 GMT"]),
    ],
)
def test_every_form_gives_the_same_wait_in_any_time_zone(seconds, headers):
    with time_machine.travel(NOON_GMT_IN_TOKYO, tick=False):
        assert [seconds_to_wait(header) for header in headers] == [seconds] * len(headers)
