"""Moves audit entries from Redis to the archive's files."""

import asyncio
import os
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from wakeloop.config.settings import Settings
from wakeloop.post.audit import chain
from wakeloop.post.audit.chain import Head
from wakeloop.store.store import Store

_BATCH = 2000
_TURN_SECONDS = 1


def archive_folder(settings: Settings) -> Path:
    return settings.data_folder() / "audit"


class Archiver:
    """Lines are a function of the head and the entries, and are written at the head's offset.

    So an archiver that crashed, or that overlaps with another, only writes the same bytes again.
    """

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings

    async def in_turn(self) -> None:
        _, waiting = await self._store.audit.read(1)
        if waiting and await self._store.take_turn("archive", _TURN_SECONDS):
            await self.drain()

    async def drain(self) -> None:
        while True:
            stored, items = await self._store.audit.read(_BATCH)
            if not items:
                return
            if stored:
                head = msgspec.json.decode(stored, type=Head)
                following, count = await asyncio.to_thread(self._write, head, items)
            else:
                following, count = Head.new(), 0
            moved = await self._store.audit.archived(stored, msgspec.json.encode(following), count)
            if moved and count == len(items) < _BATCH:
                return

    def _write(self, head: Head, items: list[bytes]) -> tuple[Head, int]:
        """The new head, and how many items it covers."""
        data, following = chain.extend(head, chain.entries_of(items))
        if self._write_at(head, data):
            return following, len(items)
        # The file is not as the head says: it was cut, or Redis has lost writes. Nothing is
        # overwritten. A new chain says where the old one should end, which keeps a cut visible.
        fresh, now = Head.new(), int(datetime.now(UTC).timestamp() * 1000)
        opening = b'%d\n"type":"chain.started","after":%s' % (now, msgspec.json.encode(head))
        data, following = chain.extend(fresh, chain.entries_of([opening]))
        self._write_at(fresh, data)
        return following, 0

    def _write_at(self, head: Head, data: bytes) -> bool:
        folder = archive_folder(self._settings)
        folder.mkdir(exist_ok=True, parents=True)
        descriptor = os.open(folder / head.file, os.O_RDWR | os.O_CREAT, 0o600)
        with os.fdopen(descriptor, "r+b") as file:
            if file.seek(0, os.SEEK_END) < head.offset:
                return False
            file.seek(head.offset)
            if not data.startswith(file.read(len(data))):
                return False
            file.seek(head.offset)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        return True
