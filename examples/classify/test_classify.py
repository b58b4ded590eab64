from pathlib import Path

from wakeloop.testing import Harness

HERE = Path(__file__).parent
BILLING = {"topic": "billing", "urgent": False, "summary": "A double charge."}
BUG = {"topic": "bug", "urgent": True, "summary": "Checkout is down."}


def test_each_ticket_gets_a_class_and_an_invented_topic_is_sent_back():
    with Harness(HERE) as harness:
        harness.script(BILLING, BUG | {"topic": "outage"}, BUG)
        runs = harness.submit_batch(["Ticket: I was charged twice.", "Ticket: Checkout is down."])
        assert [run.output for run in runs] == [BILLING, BUG]
        assert "does not fit" in harness.requests[-1].messages[-1].text
