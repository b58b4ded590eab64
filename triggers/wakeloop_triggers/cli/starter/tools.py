"""A tool is a typed function. The model reads its name, its parameters and its docstring."""

from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from wakeloop import tool


@tool(idempotent=True)
def current_time(timezone: str = "UTC") -> str:
    """The date and time in an IANA time zone, such as Asia/Tokyo."""
    return f"{datetime.now(ZoneInfo(timezone)):%A %Y-%m-%d %H:%M %Z}"


def save_note(text: str) -> str:
    """Add a line to the user's notes."""
    with Path(__file__).with_name("notes.txt").open("a", encoding="utf-8") as notes:
        print(text, file=notes)
    return "Saved."
