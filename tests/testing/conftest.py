import pytest

TOOLS = '''
from pathlib import Path

from wakeloop import Markdown, ToolContext, ToolReturn

HERE = Path(__file__).parent


def look_up(order: int) -> dict:
    """Find an order."""
    return {"order": order, "state": (HERE / "state.txt").read_text()}


def refund(order: int, context: ToolContext) -> str:
    """Refund an order."""
    with (HERE / "refunds.log").open("a") as log:
        print(order, file=log)
    return "refunded"


def table():
    """Show a table."""
    yield Markdown("| a | b |")
    yield ToolReturn("shown")


def is_polite(output, context):
    return "please" in output or "Say please."
'''
CLERK = """
[agents.clerk]
tools = ["shop:look_up", "shop:refund", "shop:table", "nothing_to_report", "wake"]
ask = ["refund"]
"""


@pytest.fixture
def shop(bare_project):
    """Writes a project with one agent, into whose table the given TOML runs on."""
    bare_project.write("shop.py", TOOLS)
    bare_project.write("state.txt", "lost")
    return lambda toml="": bare_project.configure(CLERK + toml)
