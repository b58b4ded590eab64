import os

import pytest

from support.model import stand_in


@pytest.fixture(autouse=True)
def _in_a_project(project):
    """Agents here keep their runs in the test's own Redis, and talk to the stand-in."""


@pytest.fixture
def small_model(model):
    """A stand-in whose window is 20,000 tokens."""
    with stand_in("--window", 20_000) as server:
        os.environ.update(server.env)
        yield server
        assert server.stats()["violations"] == []
