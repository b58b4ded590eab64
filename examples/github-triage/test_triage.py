import json
from pathlib import Path

import pytest

from wakeloop.testing import Harness, call

HERE = Path(__file__).parent
ISSUE = json.loads((HERE / "issue.json").read_text())


@pytest.fixture
def harness():
    with Harness(HERE, env={"GITHUB_LOGIN": "triage-bot"}) as harness:
        harness.replace_tool("add_labels", "Added.")
        harness.replace_tool("comment", "Posted.")
        yield harness


def test_a_label_is_added_at_once_and_a_comment_once_it_is_approved(harness):
    harness.script(call("add_labels", labels=["bug"]), call("comment", text="Which version?"))
    run = harness.webhook("github", ISSUE, event="issues").run
    assert (run.session, run.status) == ("example/shop#42", "waiting")
    assert [each.tool for each in run.calls if each.ran] == ["add_labels"]

    harness.script("A bug. I asked for the version.")
    harness.approve()
    assert [each.tool for each in run.calls if each.ran] == ["add_labels", "comment"]
    assert [each.kind for each in harness.deliveries] == ["approval", "result"]


def test_nothing_is_posted_if_nobody_answers(harness):
    harness.script(call("comment", text="Which version?"), call("nothing_to_report"))
    run = harness.webhook("github", ISSUE, event="issues").run
    harness.advance("24h")
    assert (run.calls[0].approval, run.calls[0].ran) == ("expired", False)


def test_only_the_reporters_comment_goes_on_with_the_issues_conversation(harness):
    harness.script("It looks like a bug.", "It is one.")
    harness.webhook("github", ISSUE, event="issues")

    def comment(login):
        body = {"action": "created", "comment": {"body": "On 2.1."}, "sender": {"login": login}}
        return harness.webhook("github", ISSUE | body, event="issue_comment").outcome

    assert [comment("triage-bot"), comment("passer-by")] == ["filtered", "filtered"]
    assert comment("reporter") == "run"
    assert harness.requests[-1].messages[1].text == "It looks like a bug."
