"""Plans, memory, typed output and the judgement of an answer."""

import pytest
from pydantic import BaseModel

from support.events import events_of, only, results
from wakeloop import Agent
from wakeloop.models.scripted import ScriptedModel, call


class Verdict(BaseModel):
    label: str
    score: int


def scripted(*lines, **settings):
    return Agent(model=ScriptedModel(lines), **settings)


async def test_a_required_plan_holds_other_tools_in_every_run():
    def work() -> str:
        return "worked"

    lines = [call("work"), call("update_plan", steps=[{"text": "Work"}]), call("work"), "Done."]
    agent = scripted(*lines, *lines, tools=[work], plan="required")

    for _ in range(2):
        events = await events_of(agent, "Go.", session="s")
        held, _, done = results(events)
        assert ("update_plan first" in held, done) == (True, "worked")
        assert [event.plan for event in only(events, "plan.updated")] == ["- [ ] Work"]


async def test_memory_crosses_sessions_but_not_tenants_or_agents():
    facts = {"printer": "Invoices print on floor two.", "wifi": "Guests use the lobby network."}
    writing = [call("remember", name=name, text=text) for name, text in facts.items()]
    written = await events_of(
        scripted(writing, call("forget", name="wifi"), "Done.", tools=["memory"]), "Go.", tenant="a"
    )

    async def ask(name, tenant):
        search = call("search_memory", query="where is the invoice printed?")
        agent = scripted(search, "Done.", name=name, tools=["memory"])
        events = await events_of(agent, "Go.", tenant=tenant)
        return [event.text for event in only(events, "memory.recalled")], results(events)

    [recalled], found = await ask("default", "a")
    assert len(only(written, "memory.updated")) == 3
    assert facts["printer"] in recalled
    assert "lobby" not in recalled
    assert found == ["- printer: Invoices print on floor two."]
    for name, tenant in [("default", "b"), ("default", None), ("other", "a")]:
        assert await ask(name, tenant) == ([], ["Nothing matches."])


async def test_a_session_is_told_only_the_facts_that_are_new_to_it():
    async def told(session, *lines):
        events = await events_of(scripted(*lines, "Ok.", tools=["memory"]), "Go.", session=session)
        return [event.text.splitlines()[1:] for event in only(events, "memory.recalled")]

    await told("writer", call("remember", name="a", text="1"))
    assert await told("reader") == [["- a: 1"]]
    assert await told("reader") == []
    await told("writer", call("remember", name="b", text="2"))
    assert await told("reader") == [["- b: 2"]]


@pytest.mark.parametrize(
    ("output", "parsed"),
    [
        (Verdict, Verdict(label="bug", score=3)),
        (Verdict.model_json_schema(), {"label": "bug", "score": 3}),
    ],
)
async def test_output_is_repaired_and_then_parsed(output, parsed):
    lines = [
        "It is a bug.",
        '{"label": "bug"}',
        'Here:\n```json\n{"label": "bug", "score": 3}\n```',
    ]

    result = await scripted(*lines, output=output).invoke("Go.")
    events = await events_of(scripted(*lines, output=output, limits={"repairs": 1}), "Go.")

    assert (result.output, result.steps) == (parsed, 3)
    assert "Not valid JSON" in only(events, "reply.evaluated")[0].feedback
    assert (events[-1].run.error.type, events[-1].run.output) == ("invalid_output", None)
    assert "score" in events[-1].run.error.message


async def test_done_when_sends_the_model_back_with_its_reason_a_bounded_number_of_times():
    def is_polite(output, context):
        return "please" in output or f"Say please in {context.session}."

    def script(request):
        return "please" if "Say please in s." in request.messages[-1].text else "no"

    polite = await Agent(model=ScriptedModel(script), done_when=is_polite).invoke(
        "Go.", session="s"
    )
    rude = await scripted(*["no"] * 9, done_when=is_polite).invoke("Go.")
    broken = await scripted("no", done_when=lambda *_: 1 / 0).invoke("Go.")

    assert (polite.output, polite.steps) == ("please", 2)
    assert (rude.error.type, rude.steps) == ("reworks_limit", 6)
    assert "ZeroDivisionError" in broken.error.message


async def test_nothing_to_report_is_a_success_with_no_output():
    agent = scripted(call("nothing_to_report"), "News!", tools=["nothing_to_report"])

    quiet, loud = [await agent.invoke("Any news?", session="s") for _ in range(2)]

    assert (quiet.status, quiet.stop_reason, quiet.output) == (
        "succeeded",
        "nothing_to_report",
        None,
    )
    assert (loud.stop_reason, loud.output) == ("end_turn", "News!")
