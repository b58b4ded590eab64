"""The agent's tools. Their own record of what they did is effects.log."""

import asyncio
from pathlib import Path

from wakeloop import tool


def act(name: str) -> str:
    """Do something that must not happen twice."""
    with Path("effects.log").open("a") as log:
        log.write(f"{name}\n")
    return f"did {name}"


async def act_slowly(name: str) -> str:
    """Act in the middle of a long call."""
    await asyncio.sleep(0.1)
    done = act(name)
    await asyncio.sleep(0.1)
    return done


def pay(name: str) -> str:
    """Act, if a person agrees."""
    return act(name)


@tool(idempotent=True)
async def look(name: str) -> str:
    """Harmless to repeat."""
    await asyncio.sleep(0.1)
    return f"saw {name}"
