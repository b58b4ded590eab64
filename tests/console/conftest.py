import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from console.browsing import CHROMIUM, Visitor, chromium

expect.set_options(timeout=40_000)

CONFIG = """
[agents.clerk]
description = "Keeps the books."
tools = ["plan", "shop:match_payments", "shop:look_up_order", "shop:refund", "shop:show"]
ask = ["refund"]
limits = { steps = 500 }
"""


@pytest.fixture(scope="module")
def browser():
    """It lasts one module, as Playwright holds the event loop that other tests need."""
    if not CHROMIUM:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("The console's tests need Chromium: apt-get install chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture
def shop(browser, project):
    """Starts a server for the agent `clerk`, and whatever more is configured."""

    def start(more="", command="up"):
        shutil.copy(Path(__file__).with_name("shop.py"), project.folder)
        project.configure(CONFIG + more)
        return project.serve(command=command)

    return start


@pytest.fixture
def visit(browser):
    """Gives a visitor of a server. The test fails on a script error or a request elsewhere."""
    visitors = []

    def arrive(api, **options):
        visitors.append(Visitor(browser, api, **options))
        return visitors[-1]

    yield arrive
    for visitor in visitors:
        visitor.context.close()
    for visitor in visitors:
        assert visitor.problems == []
        assert [url for url in visitor.requests if not url.startswith(f"{visitor.url}/")] == []
