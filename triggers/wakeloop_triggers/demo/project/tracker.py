"""The demo's tools: an issue tracker in a JSON file."""

import json
from pathlib import Path

FILE = Path(__file__).with_name("issues.json")


def open_issues() -> str:
    """List the open issues, each with its labels."""
    return FILE.read_text()


def label_issue(number: int, label: str) -> str:
    """Put a label on an issue."""
    issues = json.loads(FILE.read_text())
    issues.setdefault(str(number), []).append(label)
    FILE.write_text(json.dumps(issues))
    return f"Issue {number} is now labelled {label}."
