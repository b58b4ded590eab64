from pathlib import Path

from wakeloop.testing import Harness, call

HERE = Path(__file__).parent
MENTION = {"type": "app_mention", "channel": "C1", "ts": "1.5", "user": "U7", "text": "Refund A-18"}


def test_a_refund_is_asked_for_and_answered_in_the_thread():
    with Harness(HERE) as harness:
        harness.replace_tool("refund", "Refunded.")
        harness.script(call("look_up", order="A-18"), call("refund", order="A-18"), "It is done.")
        run = harness.webhook("slack", {"type": "event_callback", "event": MENTION}).run
        assert [each.tool for each in run.calls if each.ran] == ["look_up"]

        harness.approve()
        request, answer = harness.deliveries
        assert request.destination == answer.destination == "slack:C1/1.5"
        assert (request.kind, answer.text) == ("approval", "It is done.")
