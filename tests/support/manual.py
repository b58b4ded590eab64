"""Reads the code blocks of the manual."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(kind, textwrap.dedent(code)) for kind, code in found if kind in languages]


def all_blocks(*languages):
    """Each under a name that says where it is."""
    return {
        f"{page.name}-{n}": code
        for page in PAGES
        for n, (_, code) in enumerate(blocks(page, *languages), 1)
    }
