"""Audit entries on their way from Redis to the archive."""

from typing import Any

from wakeloop.store import records
from wakeloop.store.link import Link


class AuditQueue:
    """An item is a time in milliseconds, then a line per entry: the inside of a JSON object."""

    def __init__(self, link: Link) -> None:
        self._link = link

    async def add(self, kind: str, **fields: Any) -> None:
        """For what belongs to no transition. A transition's script writes its own entries."""
        await self._link.run("audit", records.audit_fields({"type": kind} | fields))

    async def read(self, most: int) -> tuple[bytes, list[bytes]]:
        """The chain's head, and the oldest items that come after it."""
        head, items = await self._link.run("read_audit", most)
        return head, items

    async def archived(self, old_head: bytes, new_head: bytes, count: int) -> bool:
        return bool(await self._link.run("archived", old_head, new_head, count))
