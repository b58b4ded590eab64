import json
from pathlib import Path

import pytest

from wakeloop.testing import Harness, call

HERE = Path(__file__).parent
FIRING = json.loads((HERE / "alert.json").read_text())
RESOLVED = {"status": "resolved", "alerts": [FIRING["alerts"][0] | {"status": "resolved"}]}
QUERY = call("query", promql="node_filesystem_avail_bytes")


@pytest.fixture
def harness():
    """The alert has fired, and the agent has taken its first look."""
    with Harness(HERE) as harness:
        harness.replace_tool("query", {"resultType": "vector", "result": []})
        wake = call("wake_later", name="check-back", after="15m", prompt="Look again.")
        harness.script([QUERY, wake], "The disk is 91% full.")
        harness.webhook("alerts", FIRING)
        yield harness


def test_the_agent_checks_back_after_15_minutes(harness):
    first, check_back = harness.runs
    harness.advance("14m")
    assert harness.webhook("alerts", FIRING).outcome == "duplicate"
    assert check_back.status == "queued"

    harness.script(QUERY, "Now it is 97% full.")
    harness.advance("1m")
    assert check_back.session == first.session
    assert [each.text for each in harness.deliveries] == [first.output, "Now it is 97% full."]


def test_a_resolved_alert_needs_no_check_back(harness):
    harness.script(call("cancel_wake", name="check-back"), "It has cleared.")
    harness.webhook("alerts", RESOLVED)
    harness.advance("1h")
    assert [run.status for run in harness.runs] == ["succeeded", "cancelled", "succeeded"]
