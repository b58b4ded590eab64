import asyncio

import pytest

from wakeloop.config.triggers import EventSettings
from wakeloop_triggers.routes.route import Route


@pytest.fixture
async def app(project):
    project.configure("""
        [destinations.log]
        file = "log.jsonl"
        [destinations.queue]
        stream = "out:{target}"
    """)
    async with project.app() as app:
        yield app


@pytest.fixture
def route(app):
    return lambda name="orders", **keys: Route(app, "notification", name, EventSettings(**keys))


@pytest.fixture
def runs_of(app):
    async def waiting_for(count):
        """The runs, oldest first, once there are that many."""
        async with asyncio.timeout(40):
            while len(runs := (await app.runs(size=500)).items) < count:
                await asyncio.sleep(0.03)
        return runs[::-1]

    return waiting_for
