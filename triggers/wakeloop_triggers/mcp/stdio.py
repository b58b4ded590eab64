"""`wakeloop mcp`: a server for the one client that started it."""

import asyncio
from typing import TextIO

from wakeloop.app import Wakeloop
from wakeloop.runtime.supervisor import Supervisor
from wakeloop.runtime.upkeep import upkeep
from wakeloop.store.link import persistently
from wakeloop_triggers.api.access import Caller
from wakeloop_triggers.mcp.protocol import answer_stdin
from wakeloop_triggers.mcp.tools import AgentTools, check_names

_LOOK_SECONDS = 1


async def serve(app: Wakeloop, user: str, output: TextIO, slots: int) -> None:
    check_names(app.settings)
    _ = app.roster  # A mistake should stop the command, not restart its worker for ever.
    needed = asyncio.Event()
    tools = AgentTools(app, Caller(user, frozenset({"submit", "read"})), needed.set)
    async with upkeep(app.settings, app.store):
        standing_in = asyncio.create_task(_stand_in(app, needed, slots))
        try:
            await answer_stdin(tools, output)
        finally:
            standing_in.cancel()
            await asyncio.wait([standing_in])


async def _stand_in(app: Wakeloop, needed: asyncio.Event, slots: int) -> None:
    """Keep a worker, from the moment that a run needs one and there is no other.

    Clients kill their servers with little warning. A worker in a process of its own outlives that
    to finish its step and hand the run back, where a local run would be cut off inside a tool.
    """
    if not slots:
        return
    await needed.wait()
    while len(await persistently(app.store.leases.workers)) > 0:
        await asyncio.sleep(_LOOK_SECONDS)
    await Supervisor(app.settings, app.store, slots).run()
