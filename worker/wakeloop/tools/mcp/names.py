"""Gives a server's tools names that every provider accepts."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

_LONGEST = 64


def tool_names(server: str, remote_names: Iterable[str]) -> dict[str, str]:
    """Our name for each tool, to the server's. The order of the listing changes nothing."""
    plain = {name: re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}__{name}") for name in remote_names}
    uses = Counter(plain.values())
    names = {}
    for remote, name in sorted(plain.items()):
        if len(name) > _LONGEST or (uses[name] > 1 and name != f"{server}__{remote}"):
            digest = remote
            while name in uses:
                digest = hashlib.sha256(digest.encode(errors="replace")).hexdigest()
                name = f"{name[: _LONGEST - 9]}_{digest[:8]}"
            uses[name] += 1
        names[name] = remote
    return names
