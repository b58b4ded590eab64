"""Alerts wait in a list until a process that knows `[delivery] alerts` puts them in the outbox."""

import msgspec

from wakeloop.store.link import Link


class Alert(msgspec.Struct):
    key: str
    message: str
    logged: bool = False


class Alerts:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def add(self, key: str, message: str, seconds: float) -> bool:
        return bool(await self._link.run("alert", key, message, int(seconds * 1000)))

    async def address_to(self, entries: list[str]) -> list[Alert]:
        """Turn the waiting alerts into deliveries, and return them."""
        waiting = await self._link.run("address_alerts", msgspec.json.encode(entries))
        return [msgspec.json.decode(item, type=Alert) for item in waiting]
