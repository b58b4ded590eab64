"""What a source of notifications remembers: its cursors, and what it has seen."""

from wakeloop.store import records
from wakeloop.store.link import Link
from wakeloop.text import clean


class Marks:
    def __init__(self, link: Link, source: str) -> None:
        self._link, self._key = link, f"{link.prefix}marks:{source}"

    async def get(self, name: str) -> str | None:
        value = await self._link.call("HGET", self._key, _field(name))
        return None if value is None else str(value.decode())

    async def set(self, name: str, value: str, *, replace: bool) -> None:
        command = "HSET" if replace else "HSETNX"
        await self._link.call(command, self._key, _field(name), clean(value))


def _field(name: str) -> str:
    """A file's name need not be valid text."""
    return records.digest(ascii(name))
