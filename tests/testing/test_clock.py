import time
from datetime import UTC, datetime, timedelta

import pytest

from wakeloop.errors import InvalidInput
from wakeloop.messages import Text, Usage
from wakeloop.testing import Harness, ModelError, Reply, call

HOOK = '[webhooks.events]\nverify = "bearer"\nsecret = "${TOKEN}"\nprompt = "{{ payload.n }}"\n'


def test_python_and_the_store_share_a_clock_that_is_given_back(shop):
    shop()
    with Harness(now="2031-05-01T12:00+02:00") as harness:
        harness.script(lambda _: datetime.now(UTC).isoformat())
        run = harness.submit("When?", delay="90m")
        harness.advance("2h")
        assert run.output == run.started_at.isoformat() == "2031-05-01T11:30:00+00:00"
        with pytest.raises(InvalidInput, match="already 2031-05-01 12:00"):
            harness.advance_to("2031-05-01T11:00Z")
        inside = time.time()
    assert time.time() != inside


@pytest.mark.parametrize("now", ["2030-01-07T00:00Z", "2030-01-07T00:00:00.123456Z"])
def test_an_approval_lapses_at_its_limit_and_no_sooner(shop, now):
    shop('limits = { approval = "2h" }')
    with Harness(now=now) as harness:
        harness.script(call("refund", order=1), "Nobody answered.")
        run = harness.submit("Refund 1.")
        harness.advance("1h59m59s")
        assert [each.tool for each in harness.approvals] == ["refund"]
        harness.advance(1)
        assert (run.output, run.calls[0].approval) == ("Nobody answered.", "expired")


def test_debounced_events_become_one_run_after_the_pause(shop):
    shop(HOOK + 'debounce = "30s"')
    with Harness() as harness:
        harness.script("Both seen.")
        for n in "first", "second":
            assert harness.webhook("events", {"n": n}).outcome == "debounced"
            harness.advance("29s")
        assert harness.runs == []
        harness.advance("1s")
        [run] = harness.runs
        assert "first" in run.prompt and "second" in run.prompt


def test_every_tick_on_the_way_fires_at_its_own_time(shop):
    shop("""
[schedules.morning]
cron = "0 7 * * *"
timezone = "Europe/Berlin"
prompt = "Before: {{ previous_output }}"
[schedules.noise]
every = "1s"
""")
    with Harness(now="2030-03-30T00:00Z") as harness:
        harness.pause("noise")
        harness.script("one", "two", "three", "four")
        harness.advance("2d")
        assert [run.started_at.hour for run in harness.runs] == [6, 5]
        assert harness.next_tick("morning") == datetime(2030, 4, 1, 5, tzinfo=UTC)
        assert [harness.fire("morning").run.prompt for _ in "ab"] == [
            "Before: two",
            "Before: three",
        ]


def test_a_long_advance_shows_all_its_runs_in_order(shop):
    shop('[schedules.often]\nevery = "1h"')
    with Harness() as harness:
        harness.script(*(replies := [str(hour) for hour in range(48)]))
        harness.advance("1d")
        harness.advance("1d")
        assert [run.output for run in harness.runs] == replies


def test_a_triggers_rate_and_dedupe_window_follow_the_clock(shop):
    shop(HOOK + 'rate = "1/m"\ndedupe = "{{ payload.n }}"\ndedupe_window = "1h"')
    with Harness() as harness:
        harness.script("a", "b", "c")
        first, second = (harness.webhook("events", {"n": n}).run for n in (1, 2))
        harness.advance("59m")
        assert second.started_at - first.started_at == timedelta(minutes=1)
        assert harness.webhook("events", {"n": 1}).outcome == "duplicate"
        harness.advance("2m")
        assert harness.webhook("events", {"n": 1}).run.output == "c"


def test_a_run_waits_out_a_rate_limit_and_a_spent_budget(shop):
    shop("model = { prices = { input = 1, output = 1 } }\nlimits = { daily_cost = 1 }")
    with Harness(now="2030-01-07T23:00Z") as harness:
        costly = Reply([Text("Done.")], usage=Usage(2_000_000, 0))
        harness.script(ModelError("rate_limit", "Slow down.", retry_after=60), costly, "Next day.")
        first = harness.submit("One.")
        assert first.reason.startswith("rate_limit")
        harness.advance("61s")
        assert (first.output, first.cost) == ("Done.", 2)
        second = harness.submit("Two.")
        assert second.status == "waiting"
        harness.advance("1h")
        assert second.output == "Next day."
