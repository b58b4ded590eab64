"""The Lua scripts. Each one is a transition, and is safe to run twice."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

_FOLDER = Path(__file__).with_name("lua")
_LIBRARY = ("base", "wake", "finish", "journal", "approvals")


@dataclass(frozen=True)
class Script:
    source: str
    sha: str


@cache
def script(name: str) -> Script:
    source = _preamble() + (_FOLDER / f"{name}.lua").read_text()
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest())


@cache
def _preamble() -> str:
    library = [_FOLDER / "lib" / f"{name}.lua" for name in _LIBRARY]
    return "".join(path.read_text() for path in library + sorted(_FOLDER.glob("reactions/*.lua")))
