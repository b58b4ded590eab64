"""Each example as it is, with real processes. A prompt's `plan:` marker scripts the stand-in."""

import json
import os
import re
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest

from support import github
from support.model import results_in
from support.processes import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
REPOSITORY = "/repos/example/shop"


@pytest.mark.parametrize("name", sorted(path.parent.name for path in EXAMPLES.glob("*/test_*.py")))
def test_an_examples_own_tests_pass(name, tmp_path):
    (settings := tmp_path / "pytest.ini").touch()
    command = [sys.executable, "-B", "-m", "pytest", "-c", settings, "-p", "no:cacheprovider", "."]
    done = subprocess.run(command, cwd=EXAMPLES / name, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_triage_labels_at_once_and_comments_once_approved(example, project, outside, model):
    issue, home = f"{REPOSITORY}/issues/42", f"https://api.github.com{REPOSITORY}"
    twin = {"number": 3, "title": "Export fails", "state": "open", "repository_url": home}
    outside.answers |= {
        "/search/issues": {"items": [twin, twin | {"number": 9, "repository_url": "/repos/a/b"}]},
        f"{REPOSITORY}/labels": [{"name": "bug", "description": None}],
        f"{issue}/labels": [],
        f"{issue}/comments": {"html_url": "https://github.com/example/shop/issues/42#1"},
    }
    labels = [["add_labels", {"labels": [label]}] for label in ("invented", "bug")]
    looks = {"tools": [["search_issues", {"words": "export"}], *labels]}
    model.plan(
        "triage", [looks, {"tools": [["comment", {"text": "See #3."}]]}, {"text": "A twin."}]
    )
    secrets = {"GITHUB_TOKEN": "a-token", "GITHUB_WEBHOOK_SECRET": github.SECRET}
    api = example("github-triage", GITHUB_LOGIN="triage-bot", **secrets)
    tried = project.cli("webhook", "test", "github", "issue.json", "--event", "issues")
    assert "example/shop#42" in tried.stdout

    opened = github.issue_event(42, body="plan:triage/a")
    opened["repository"]["full_name"] = "example/shop"
    [run] = api.post("/hooks/github", **github.signed(opened)).json()["runs"]
    [request] = eventually(outside.messages)
    assert "See #3." in request and outside.got(f"{issue}/comments") == []
    assert outside.got(f"{issue}/labels") == [{"labels": ["bug"]}]
    found = json.loads(results_in(model.requests("a")[1])[0])
    assert [each["number"] for each in found] == [3]

    assert project.cli(*re.search(r"wakeloop (approve \w+)", request)[1].split()).returncode == 0
    eventually(lambda: outside.messages()[1:] == ["A twin."])
    assert outside.got(f"{issue}/comments") == [{"body": "See #3."}]

    model.plan("again", [{"tools": [["nothing_to_report", {}]]}])
    reply = {"action": "created", "comment": {"body": "plan:again/b"}}
    reply["sender"] = opened["issue"]["user"]
    signed = github.signed(opened | reply, event="issue_comment")
    [second] = api.post("/hooks/github", **signed).json()["runs"]
    assert api.result(second)["session"] == api.run(run)["session"] == "example/shop#42"
    assert "A twin." in json.dumps(model.requests("b"))


def test_an_alert_is_reported_once_and_its_check_back_ends_with_it(
    example, project, outside, model
):
    outside.answers["/api/v1/query"] = {"data": {"result": [{"value": [0, "0.91"]}]}}
    wake = ["wake_later", {"name": "check-back", "after": "15m", "prompt": "Look again."}]
    model.plan("look", [{"tools": [["query", {"promql": "up"}], wake]}, {"text": "91% full."}])
    model.plan("over", [{"tools": [["cancel_wake", {"name": "check-back"}]]}, {"text": "Over."}])
    api = example("alertmanager", ALERTMANAGER_TOKEN="an-alert-token", PROMETHEUS_URL=outside.url)
    assert (
        "DiskFillingUp is firing" in project.cli("webhook", "test", "alerts", "alert.json").stdout
    )
    [alert] = json.loads((project.folder / "alert.json").read_text())["alerts"]

    def notify(status, plan):
        body = {"alerts": [alert | {"status": status, "annotations": {"summary": plan}}]}
        token = {"Authorization": "Bearer an-alert-token"}
        return api.post("/hooks/alerts", json=body, headers=token).json()["runs"]

    assert notify("firing", "plan:look/a") == notify("firing", "plan:look/a")
    assert eventually(outside.messages) == ["91% full."]
    assert "0.91" in results_in(model.requests("a")[1])[0]
    check_back, first = api.runs()
    assert (check_back["reason"], check_back["session"]) == ("not due", first["session"])

    notify("resolved", "plan:over/b")
    eventually(lambda: outside.messages() == ["91% full.", "Over."])
    assert api.run(check_back["id"])["status"] == "cancelled"


def test_the_readmes_commands_classify_a_spreadsheet(example, project, model):
    good = {"topic": "bug", "urgent": True, "summary": "Ticket $TAG."}
    model.plan("good", [{"text": json.dumps(good)}])
    # The stand-in follows a plan only for an agent that has a tool.
    example("classify", lambda config: f'{config}tools = ["notes"]')
    rows = project.lines("tickets.csv")
    marked = [re.sub(r'^(\d+),"?', r"\g<0>plan:good/\1 ", row) for row in rows]
    project.write("tickets.csv", "\n".join(marked))

    [commands] = re.findall(r"```sh(.*?)```", (project.folder / "README.md").read_text(), re.S)
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", commands], env=os.environ | path, check=True, timeout=120)

    results = [json.loads(line) for line in project.lines("results.jsonl")]
    assert [(each["metadata"]["id"], each["output"]) for each in results] == [
        (str(n), good | {"summary": f"Ticket {n}."}) for n in range(101, 105)
    ]


def test_the_digest_reports_changes_and_is_silent_without(example, project, outside, model):
    merged = {"title": "Faster export", "state": "closed", "pull_request": {"merged_at": "today"}}
    changes = [merged | {"created_at": "2030-01-03T09:00:00Z", "comments": 2, "html_url": "link"}]
    outside.answers[f"{REPOSITORY}/issues"] = changes
    model.plan("digest", [{"tools": [["changes_since", {}]]}, {"text": "Faster export is in."}])

    def mark(config):
        """Nothing from outside reaches a schedule's prompt, so the marker must be in the file."""
        return config.replace('prompt = "', 'prompt = "plan:digest/a ')

    api = example("digest", mark, GITHUB_REPOSITORY="example/shop")

    def fire():
        assert project.cli("schedules", "fire", "digest").returncode == 0
        return api.result(api.runs()[0]["id"])

    fire()
    assert eventually(outside.messages) == ["Faster export is in."]
    assert json.loads(results_in(model.requests("a")[1])[0])[0]["state"] == "merged"

    since = api.get("/v1/schedules/digest").json()["last_success"]
    look = {"tools": [["changes_since", {"since": since}]]}
    model.plan("digest", [look, {"tools": [["nothing_to_report", {}]]}])
    outside.answers[f"{REPOSITORY}/issues"] = []
    quiet = fire()
    assert (quiet["stop_reason"], quiet["deliveries"]) == ("nothing_to_report", [])
    assert since in json.dumps(model.requests("a")[2])
    asked = outside.got(f"{REPOSITORY}/issues")[1]["since"]
    assert datetime.fromisoformat(asked) == datetime.fromisoformat(since)
