"""Two providers against a real model, on a server that we did not write."""

import os

import pytest

from support.conversation import answered, ask, failure_of, user
from wakeloop.messages import Message, text_of
from wakeloop.models.base import Prefix, ToolSchema

pytestmark = [pytest.mark.localmodel, pytest.mark.parametrize("prefix", ["anthropic", "openai"])]

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = Prefix("", [ToolSchema("get_weather", "Get the weather in a city.", CITY)])
NO_TOOLS = Prefix("", [])


@pytest.fixture
def local(make, prefix):
    url = os.environ.get("WAKELOOP_TEST_LOCALMODEL")
    if not url:
        pytest.skip("Set WAKELOOP_TEST_LOCALMODEL; see tests/support/localmodel/README.md.")
    url += "/v1" if prefix == "openai" else ""
    return make(name=f"{prefix}:local", base_url=url, api_key="local", options={"temperature": 0})


async def test_a_tool_loop_completes(local):
    question = user("What is the weather in Paris?")
    reply = await ask(local, question, prefix=WEATHER, max_tokens=60)
    (call,) = Message("assistant", reply.blocks).calls
    assert (reply.stop, call.name, call.arguments) == ("tool_use", "get_weather", {"city": "Paris"})

    deltas = []
    history = [question, *answered(reply, "Sunny, 21 degrees")]
    final = await ask(local, *history, prefix=WEATHER, max_tokens=60, on_text=deltas.append)
    assert "21" in text_of(final.blocks)
    assert "".join(deltas) == text_of(final.blocks)
    assert final.usage.input_tokens > reply.usage.input_tokens > 20


async def test_max_tokens_is_obeyed_call_after_call(local):
    for _ in range(5):
        reply = await ask(local, user("Tell a long story."), prefix=NO_TOOLS, max_tokens=3)
        assert (reply.stop, reply.usage.output_tokens) == ("max_tokens", 3)


async def test_overflow_gives_the_real_window(local):
    capacity = await local.capacity()
    error = await failure_of(local, user("word " * 40_000), prefix=NO_TOOLS)
    assert error.fault == "overflow"
    assert 1000 < error.window <= capacity.window
