"""The library's Agent, from prompt to answer."""

import asyncio
import json

import pytest

from support.events import events_of, only
from wakeloop import Agent, Model, WakeloopError
from wakeloop.messages import Text, Usage
from wakeloop.models.base import Reply
from wakeloop.models.scripted import ScriptedModel, call


def add(a: int, b: int = 1) -> int:
    return a + b


async def test_invoke_returns_the_message_stop_reason_usage_and_cost(model):
    model.plan("p", [{"tools": [["add", {"a": 2}]]}, {"text": "Three."}])

    result = await Agent("analyst", "Be brief.", tools=[add]).invoke("plan:p/t", metadata={"m": 7})

    billed = model.stats()
    cached = billed["cache_read_input_tokens"] + billed["cache_creation_input_tokens"]
    assert (result.status, result.stop_reason) == ("succeeded", "end_turn")
    assert result.output == result.message.text == "Three."
    assert result.usage.input_tokens == billed["input_tokens"] + cached
    assert result.usage.output_tokens == billed["output_tokens"]
    assert 0 < result.cost < 0.01
    assert result.metadata == {"m": 7}


async def test_stream_gives_every_stage_in_order_and_a_replay_gives_the_same(model):
    model.plan("p", [{"text": "Adding.", "tools": [["add", {"a": 2}]]}, {"text": "Three."}])

    async with Agent(tools=[add]) as agent:
        live = await events_of(agent, "plan:p/t")
        replayed = [event async for event in agent.app.run(live[-1].run.id).events()]

    step = ["context.prepared", "text.delta", "model.replied"]
    calls = ["permission.checked", "tool.started", "tool.finished"]
    ending = ["reply.evaluated", "run.finished"]
    assert [e.type for e in live] == ["run.started", "prompt.added", *step, *calls, *step, *ending]
    assert [delta.text for delta in only(live, "text.delta")] == ["Adding.", "Three."]
    assert replayed[:-1] == [event for event in live[:-1] if event.type != "text.delta"]


def test_a_later_call_continues_the_session_with_the_same_bytes(model):
    model.plan("p", [{"thinking": "Hm.", "tools": [["add", {"a": 2}]]}, {"text": "Three."}])

    Agent(tools=[add]).invoke_sync("plan:p/one", session="s")
    Agent(tools=[add]).invoke_sync("plan:p/two", session="s")
    Agent(tools=[add]).invoke_sync("plan:p/other", session="s", tenant="another")

    earlier, later = model.requests("one")[-1]["body"], model.requests("two")[0]["body"]
    assert json.dumps(later["messages"][:3]) == json.dumps(earlier["messages"])
    assert later["messages"][1]["content"][0]["type"] == "thinking"
    assert len(model.requests("other")[0]["body"]["messages"]) == 1


async def test_a_changed_agent_goes_on_with_a_session_that_holds_thinking(model):
    def subtract(a: int) -> int:
        return -a

    model.plan("p", [{"thinking": "Hm.", "tools": [["add", {"a": 2}]]}, {"text": "Three."}])
    versions = [("One.", [add]), ("Two.", [add]), ("Two.", [add, subtract]), ("One.", [add])]

    for n, (instructions, tools) in enumerate(versions):
        result = await Agent("a", instructions, tools=tools).invoke(f"plan:p/t{n}", session="s")
        assert result.output == "Three."


async def test_runs_of_one_session_take_turns_and_other_sessions_do_not_wait():
    open_runs, most_at_once = set(), {}

    class Slow(Model):
        async def reply(self, request, on_text):
            name = request.messages[-1].text
            open_runs.add(name)
            await both_sessions.wait()
            most_at_once[name] = len(open_runs)
            open_runs.remove(name)
            return Reply([Text(" ".join(m.text for m in request.messages if m.role == "user"))])

    both_sessions = asyncio.Barrier(2)
    async with Agent(model=Slow()) as agent:
        # Submits that are sent at once keep their order only if Redis knows the script already.
        await agent.app.submit("Never due.", delay="1d")
        names = ["a1", "b1", "a2", "b2", "a3", "b3"]
        done = await asyncio.gather(*(agent.invoke(name, session=name[0]) for name in names))

    assert [run.output for run in done[-2:]] == ["a1 a2 a3", "b1 b2 b3"]
    assert max(most_at_once.values()) == 2


async def test_leaving_a_stream_cancels_the_run_and_stops_its_tool():
    stopped = asyncio.Event()

    async def linger() -> None:
        try:
            yield "started"
            await asyncio.Event().wait()
        finally:
            stopped.set()

    def script(request):
        return call("linger") if len(request.messages) == 1 else request.messages[2].blocks[0].text

    async with Agent(model=ScriptedModel(script), tools=[linger]) as agent:
        stream = agent.stream("Go.", session="s")
        while (await anext(stream)).type != "tool.event":
            pass
        await stream.aclose()

        assert stopped.is_set()
        assert [run.status for run in (await agent.app.runs()).items] == ["cancelled"]
        assert "may have acted" in (await agent.invoke("And?", session="s")).output


@pytest.mark.parametrize(
    ("limits", "cause", "steps"),
    [
        ({"steps": 3}, "steps_limit", 3),
        ({}, "repeats_limit", 11),
        ({"cost": 2.5}, "cost_limit", 3),
        ({"daily_cost": 1.5}, "daily_cost_limit", 2),
    ],
)
async def test_a_limit_ends_a_run_that_would_go_on_for_ever(limits, cause, steps):
    class Costly(ScriptedModel):
        def cost(self, usage):
            return 1 if limits else 0

    result = await Agent(
        model=Costly(lambda _: call("add", a=1)), tools=[add], limits=limits
    ).invoke("Go.")

    assert (result.status, result.error.type, result.steps) == ("failed", cause, steps)


async def test_tokens_bound_a_model_with_no_price_and_a_job_can_only_tighten_limits():
    reply = Reply([call("add", a=1)], "tool_use", Usage(400, 100))
    agent = Agent(model=ScriptedModel(lambda _: reply), tools=[add], limits={"tokens": 2000})

    looser = await agent.invoke("Go.", limits={"tokens": 10**9})
    tighter = await agent.invoke("Go.", limits={"steps": 2})

    assert (looser.error.type, looser.steps, looser.cost) == ("tokens_limit", 4, None)
    assert (tighter.error.type, tighter.steps) == ("steps_limit", 2)


async def test_alternating_calls_are_repeats_but_new_results_are_not():
    counter = iter(range(100))

    def poll() -> int:
        return next(counter)

    def taking_turns(request):
        return call("add", a=len(request.messages) // 2 % 2)

    stuck = Agent(model=ScriptedModel(taking_turns), tools=[add])
    polling = Agent(model=ScriptedModel([call("poll")] * 30 + ["Done."]), tools=[poll])

    assert "repeated add" in (await stuck.invoke("Go.")).error.message
    assert (await polling.invoke("Go.")).status == "succeeded"


async def test_the_time_limit_interrupts_a_call():
    async def linger() -> None:
        await asyncio.Event().wait()

    agent = Agent(model=ScriptedModel([call("linger")]), tools=[linger], limits={"time": "200ms"})

    assert (await agent.invoke("Go.")).error.type == "time_limit"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"limits": {"step": 3}}, "Did you mean 'steps'"),
        ({"tools": [add], "ask": ["ad"]}, "matches no tool. Did you mean 'add'"),
        ({"tools": [add, add]}, "more than one tool is named 'add'"),
        ({"tools": [dict]}, "List an instance"),
        ({"model": "opnai:x"}, "openai"),
    ],
)
def test_a_mistake_in_an_agent_is_named_at_once(settings, words):
    with pytest.raises(WakeloopError, match=words):
        Agent(**settings)
