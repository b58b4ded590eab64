from pathlib import Path

from wakeloop.testing import Harness, call

HERE = Path(__file__).parent
FRIDAY = "2030-01-04T07:00:00+00:00"


def test_friday_has_a_digest_and_a_quiet_monday_has_none():
    with Harness(HERE, now="2030-01-04T06:00Z") as harness:
        harness.replace_tool("changes_since", [{"title": "Faster export", "state": "merged"}])
        harness.script(call("changes_since"), "Faster export was merged.")
        harness.advance_to(harness.next_tick("digest"))

        harness.replace_tool("changes_since", [])
        harness.script(call("changes_since", since=FRIDAY), call("nothing_to_report"))
        harness.advance("3d")

        friday, monday = harness.runs
        assert "never" in friday.prompt
        assert FRIDAY in monday.prompt
        assert monday.calls[0].result == "[]"
        assert [each.text for each in harness.deliveries] == ["Faster export was merged."]
