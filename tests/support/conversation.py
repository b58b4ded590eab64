"""Small requests for tests that talk to a model without the agent loop."""

import pytest

from wakeloop.messages import Message, Text, ToolResult
from wakeloop.models.base import ModelError, Prefix, Request, ToolSchema

SCHEMA = {"type": "object", "properties": {"city_name": {"type": "string"}}}
PREFIX = Prefix("Be brief.", [ToolSchema("weather", "The weather in a city.", SCHEMA)])


def user(*blocks):
    return Message("user", [Text(b) if isinstance(b, str) else b for b in blocks])


def answered(reply, text="Sunny"):
    """A reply as history keeps it, and the results of its calls."""
    turn = Message("assistant", reply.blocks)
    results = [ToolResult(call.id, call.name, [Text(text)]) for call in turn.calls]
    return [turn, user(*results or ["Go on."])]


async def ask(model, *messages, prefix=PREFIX, max_tokens=500, on_text=lambda _: None):
    return await model.reply(Request(prefix, messages or [user("Hello")], max_tokens), on_text)


async def failure_of(model, *messages, **options):
    with pytest.raises(ModelError) as caught:
        await ask(model, *messages, **options)
    return caught.value
