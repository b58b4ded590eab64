"""Tools and agents as people really write and use them."""

from __future__ import annotations

import asyncio
import enum
import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pytest
from pydantic import BaseModel, field_validator

from support.events import events_of, only
from wakeloop import Agent, tool
from wakeloop.config.references import resolve
from wakeloop.errors import ConfigError
from wakeloop.models.scripted import ScriptedModel, call

if TYPE_CHECKING:
    from decimal import Decimal


class Size(enum.Enum):
    SMALL = "small"


@dataclass
class Order:
    size: Size


def pay(amount: int, account: str) -> Decimal:
    return f"{amount} from {account}"


def place(orders: list[Order], note=""):
    return orders[0].size.name + note


class Doubler:
    async def __call__(self, order: Order):
        return order.size.value * 2


class Shop:
    @classmethod
    @tool
    def hours(cls):
        return "9 to 5"


@functools.cache
def weigh(size: Size):
    return size.name


async def test_partials_callables_and_postponed_annotations_make_tools():
    calls = [
        call("pay", amount=1),
        call("pay", amount=1, account="theirs"),
        call("place", orders=[{"size": "small"}], note="!"),
        call("Doubler", order={"size": "small"}),
        call("hours"),
        call("weigh", size="small"),
    ]
    tools = [functools.partial(pay, account="ours"), place, Doubler(), Shop(), weigh]

    events = await events_of(Agent(model=ScriptedModel([calls, "Done."]), tools=tools), "Go.")

    assert {finished.text for finished in only(events, "tool.finished")} == {
        "1 from ours",
        "Invalid arguments. account: Extra inputs are not permitted",
        "SMALL!",
        "smallsmall",
        "9 to 5",
        "SMALL",
    }


def test_a_file_that_another_module_hides_is_named(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "email.py").write_text("def send(): ...")

    with pytest.raises(ConfigError, match=r"hides .*email\.py\. Rename"):
        resolve("email:send", tmp_path)


class Stock(BaseModel):
    item: str

    @field_validator("item")
    @classmethod
    def known(cls, item):
        return {"nut": "nut"}[item]


async def test_any_error_of_an_output_validator_asks_the_model_for_a_repair():
    model = ScriptedModel(['{"item": "bolt"}', '{"item": "nut"}'])

    result = await Agent(model=model, output=Stock).invoke("Go.")

    assert (result.output, result.steps) == (Stock(item="nut"), 2)


async def test_invoke_sync_in_a_running_loop_says_what_to_write():
    with pytest.raises(ConfigError, match=r"await agent\.invoke"):
        Agent(model=ScriptedModel(["Hi."])).invoke_sync("Go.")


async def test_callers_that_arrive_while_an_agent_disconnects_share_one_connection():
    agent, log = Agent(model=ScriptedModel(["Hi."])), []

    class App:
        async def __aenter__(self):
            log.append("open")
            await asyncio.sleep(0)

        async def __aexit__(self):
            log.append("close")
            await asyncio.sleep(0)

    async def use_twice():
        for _ in range(2):
            async with agent:
                pass

    async def arrive_during_the_close():
        await asyncio.sleep(0)
        async with agent:
            pass

    agent.app = App()
    await asyncio.gather(use_twice(), arrive_during_the_close())

    assert log == ["open", "close"] * 2
