"""Whatever the model's API does, history stays valid and the run ends for a stated reason."""

import asyncio
import os

import pytest

from support.events import events_of, only, results
from support.model import results_in
from support.processes import free_port
from wakeloop import Agent
from wakeloop.events import Paid
from wakeloop.messages import Opaque, Text, ToolCall, Usage
from wakeloop.models.base import Model, ModelError, Reply
from wakeloop.models.scripted import ScriptedModel


@pytest.fixture
def sent():
    return []


@pytest.fixture
def send(sent):
    def send(text: str = "") -> str:
        sent.append(text)
        return text

    return send


@pytest.mark.parametrize("fault", ["cut", "midstream", "hang", 429, 500, 529])
async def test_a_failed_attempt_is_retried_and_no_part_of_it_enters_history(
    model, send, sent, fault
):
    step = {"text": "Sending the invoice now.", "tools": [["send", {"text": "x"}]], "fail": [fault]}
    model.plan("p", [step, {"text": "Sent."}])
    silence = 2 if fault == "hang" else 300

    events = await events_of(Agent(model={"silence": silence}, tools=[send]), "plan:p/t")

    kinds = [event.type for event in events]
    assert kinds.index("reply.dropped") < kinds.index("model.replied")
    assert events[-1].run.output == "Sent."
    assert sent == ["x"]
    assert len(model.requests("t")[-1]["body"]["messages"]) == 3


async def test_a_stream_that_stalls_is_paid_for():
    class Stalling(Model):
        silence, stalled = 0.01, False

        async def reply(self, request, on_text):
            if not self.stalled:
                self.stalled, request.billed = True, Usage(3)
                await asyncio.Event().wait()
            return Reply([Text("Done.")], usage=Usage(4))

        def cost(self, usage):
            return usage.total_tokens / 8

    events = await events_of(Agent(model=Stalling()), "Hello.")

    assert [event.cost for event in events if isinstance(event, Paid)] == [3 / 8, 4 / 8]
    assert events[-1].run.cost == 7 / 8


async def test_a_stream_that_is_cancelled_is_paid_for(project, model):
    project.write("kit.py", "def act(): pass")
    project.configure('agents.a.tools = ["kit:act"]')
    model.plan("p", [{"text": "Thinking it over.", "fail": ["stall"]}])

    async with project.app() as app:
        async for event in app.stream("plan:p/t"):
            if event.type == "text.delta":
                await app.run((await app.runs()).items[0].id).cancel()

    assert event.run.status == "cancelled"
    assert event.run.cost > 0


async def test_a_call_that_max_tokens_cut_does_not_run_and_the_model_learns_why(model, send, sent):
    model.plan("p", [{"tools": [["send", {"text": "half"}]], "stop": "max_tokens"}])

    result = await Agent(tools=[send]).invoke("plan:p/t")

    assert (result.status, sent) == ("succeeded", [])
    assert "max_tokens" in results_in(model.requests("t")[-1])[0]


@pytest.mark.parametrize(
    ("stop", "error"),
    [("refusal", "refusal"), ("max_tokens", "max_tokens"), ("a_new_reason", "unknown_stop")],
)
async def test_a_reply_that_is_no_answer_fails_the_run_and_leaves_the_session_usable(
    model, send, sent, stop, error
):
    calls = [] if stop == "max_tokens" else [["send", {}]]
    model.plan("p", [{"text": "Well", "tools": calls, "stop": stop}])
    agent = Agent(tools=[send])

    result = await agent.invoke("plan:p/t", session="s")

    assert (result.status, result.error.type, result.stop_reason) == ("failed", error, stop)
    assert (result.output, sent) == (None, [])
    assert (await agent.invoke("plan:none/next", session="s")).status == "succeeded"
    assert ("plan:p/t" in str(model.requests("next"))) == (stop != "refusal")


async def test_a_paused_turn_goes_on_and_a_malformed_one_is_discarded_but_not_for_ever(model, send):
    model.plan("pause", [{"text": "So far", "stop": "pause_turn"}])
    model.plan("odd", [{"text": "Garbled", "stop": "schema_enforcement_failed"}])

    paused = await Agent(tools=[send]).invoke("plan:pause/p")
    malformed = await Agent(tools=[send]).invoke("plan:odd/o")

    assert (paused.output, paused.steps) == ("Done.", 2)
    assert (malformed.error.type, malformed.steps) == ("repeats_limit", 10)
    assert "Garbled" not in str(model.requests("o"))


async def test_blank_results_and_replies_put_no_blank_text_in_a_request(model, send):
    model.plan("p", [{"text": " \n", "tools": [["send", {"text": "  "}]]}, {}])
    agent = Agent(instructions=" ", tools=[send])

    first = await agent.invoke("plan:p/t", session="s")

    assert (first.status, first.output) == ("succeeded", "")
    assert (await agent.invoke("Next.", session="s")).status == "succeeded"


async def test_odd_call_ids_and_broken_characters_are_mended_at_the_gate(model, send):
    odd = [ToolCall(i, "send", {"text": "a\0\ud83d"}) for i in ("", "x", "x", "a b/c")]
    replies = [Reply([Text("\udc00"), *odd], "tool_use"), Reply(odd[1:2], "tool_use"), "Fine."]

    first = await events_of(Agent(model=ScriptedModel(replies), tools=[send]), "\0", session="s")

    assert results(first) == ["a\ufffd\ufffd"] * 5
    assert len({event.call for event in only(first, "tool.finished")}) == 5
    assert (await Agent(tools=[send]).invoke("Next.", session="s")).status == "succeeded"


async def test_a_missing_or_refused_key_fails_a_local_run_at_once(model, send):
    model.plan("p", [{"fail": [401]}])
    refused = await Agent(tools=[send]).invoke("plan:p/t")
    del os.environ["ANTHROPIC_API_KEY"]
    missing = await Agent().invoke("Hello.")

    assert (refused.error.type, len(model.requests("t"))) == ("auth", 1)
    assert "ANTHROPIC_API_KEY" in missing.error.message


async def test_the_fallback_takes_over_in_an_outage_and_keeps_the_run(model, send):
    model.plan("p", [{"tools": [["send", {}]]}, {"text": "From the fallback."}])
    down = {"name": "claude-opus-5-6", "base_url": f"http://127.0.0.1:{free_port()}"}

    events = await events_of(Agent(model=down, fallback={}, tools=[send]), "plan:p/t")

    assert [event.model for event in only(events, "reply.dropped")] == ["claude-opus-5-6"] * 4
    assert [event.model for event in only(events, "model.replied")] == ["claude-sonnet-5-6"] * 2
    assert events[-1].run.output == "From the fallback."


async def test_failed_attempts_are_paid_for():
    cut = ModelError("outage", "The stream ended early.", usage=Usage(100, 5))
    script = [cut, Reply([Text("Done.")], usage=Usage(100, 20))]

    assert (await Agent(model=ScriptedModel(script)).invoke("Go.")).usage == Usage(200, 25)


async def test_history_that_a_provider_comes_to_refuse_does_not_wedge_the_session():
    def script(request):
        blocks = [block for message in request.messages for block in message.blocks]
        if any(isinstance(block, Opaque) or block == Text("poison") for block in blocks):
            return ModelError("invalid", "Refused.")
        return Reply([Opaque("scripted", {"signature": "stale"}), Text("Fine.")])

    agent = Agent(model=ScriptedModel(script))
    runs = [await agent.invoke(text, session="s") for text in ("one", "two", "poison", "four")]

    assert [run.status for run in runs] == ["succeeded", "succeeded", "failed", "succeeded"]


async def test_a_fault_in_a_users_model_fails_the_run_with_its_words():
    result = await Agent(model=ScriptedModel([KeyError("choices")])).invoke("Go.")

    assert result.error.message == "scripted: KeyError: 'choices'"
