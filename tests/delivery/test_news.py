"""Who is told what: approvals, failing schedules, holds and batches."""

import asyncio
import json

from support.processes import eventually
from support.receiver import until
from wakeloop.intake.prompt import Prompt
from wakeloop.post.alerts import alert

DESTINATIONS = """
[delivery]
alerts = ["ops"]
[destinations]
team.url = "$URL/team"
ops.url = "$URL/ops"
chat.url = "json://$HOST/chat"
"""


async def test_a_childs_approval_goes_to_the_top_runs_destinations(
    project, configure, receiver, model
):
    configure(f"""{DESTINATIONS}
        [api]
        public_url = "https://agents.example.com/"
        [agents.boss]
        tools = ["agent:clerk"]
    """)
    model.plan("p", [{"tools": [["clerk", {"prompt": "plan:refund/c"}]]}, {"text": "Seen."}])
    async with project.app() as app:
        running = asyncio.create_task(
            app.invoke("plan:p/t", agent="boss", deliver=["team", "chat"])
        )
        await until(lambda: len(receiver.posts) == 2)
        [asked], [chat] = receiver.bodies("/team"), receiver.bodies("/chat")
        await app.approve(asked["approval"]["id"])
        run = await running

    assert (asked["id"], asked["kind"], asked["status"]) == (run.id, "approval", "waiting")
    assert asked["approval"]["arguments"] == {"order": "<@U1> \u202e7"}
    assert chat["title"] == "clerk wants to call refund"
    assert '"order": "<@U1> \\u202e7"' in chat["message"]
    assert f"wakeloop approve {asked['approval']['id']}" in chat["message"]
    assert "https://agents.example.com/#/approvals" in chat["message"]
    assert [body["kind"] for body in receiver.bodies("/team")] == ["approval", "result"]


async def test_a_failing_schedule_is_reported_once_and_again_when_it_recovers(
    project, configure, receiver, model
):
    configure(DESTINATIONS)
    model.plan("quiet", [{"tools": [["nothing_to_report", {}]]}])
    async with project.app() as app:
        for n, plan in enumerate(["say", "quiet", "fail", "fail", "fail", "quiet", "quiet", "say"]):
            tick = Prompt(prompt=f"plan:{plan}/t{n}", origin="schedule:digest", deliver=["team"])
            [event async for event in app.run_here(tick)]
        await until(lambda: len(receiver.at("/ops")) == 2)

    kinds = [body["kind"] for body in receiver.bodies("/team")]
    assert kinds == ["result", "failure", "recovery", "result"]
    failed, recovered = sorted(body["message"] for body in receiver.bodies("/ops"))
    assert failed.startswith("Schedule 'digest' failed in run ")
    assert recovered == "Schedule 'digest' works again."


async def test_an_alert_goes_out_once_across_processes(project, configure, receiver, caplog):
    configure(DESTINATIONS)
    async with project.app() as one, project.app() as two:
        await asyncio.gather(one.invoke("Start sending."), two.invoke("Start sending."))
        raised = await asyncio.gather(*(alert(a.store, "disk", "Full.") for a in (one, two) * 5))
        await until(lambda: receiver.posts)
    assert raised.count(True) == caplog.text.count("Full.") == 1
    assert [(b["kind"], b["message"]) for b in receiver.bodies("/ops")] == [("alert", "Full.")]
    assert [e["key"] for e in project.audit() if e["type"] == "alert"] == ["disk"]


def test_a_refused_key_raises_an_alert_and_a_rate_limit_does_not(
    project, configure, receiver, model
):
    configure(DESTINATIONS)
    model.plan("limited", [{"fail": [429]}])
    model.plan("refused", [{"fail": [401] * 20}])
    api = project.up()
    run = api.submit("plan:limited/a")
    assert api.result(run)["status"] == "succeeded"
    assert "run.waiting" in [event["type"] for event in api.events(run)]
    api.submit("plan:refused/b")

    [told] = eventually(lambda: receiver.bodies("/ops"))
    assert "Runs of agent 'clerk' are on hold. auth" in told["message"]
    assert json.dumps(told["message"]) in api.process.log.read_text()
