"""The store's parts, on one link to Redis."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from wakeloop.config.settings import Settings
from wakeloop.errors import ConfigError
from wakeloop.store import records
from wakeloop.store.address import Address
from wakeloop.store.approvals import Approvals
from wakeloop.store.audit import AuditQueue
from wakeloop.store.channels import Channels
from wakeloop.store.embedded import EmbeddedServer
from wakeloop.store.fleet import Fleet
from wakeloop.store.leases import Leases
from wakeloop.store.link import Link
from wakeloop.store.runs import Runs
from wakeloop.store.submission import Submission


class Store:
    def __init__(self, address: Address, lease: float, process: str) -> None:
        self.address, self.process = address, process
        self.link = Link(address)
        self.channels = Channels(address)
        self.submission = Submission(self.link)
        self.runs = Runs(self.link, self.channels)
        self.leases = Leases(self.link, lease)
        self.approvals = Approvals(self.link)
        self.audit = AuditQueue(self.link)
        self.fleet = Fleet(self.link)

    async def check_format(self) -> None:
        key = f"{self.link.prefix}format"
        if (found := await self.link.call("GET", key)) is None:
            await self.link.call("SET", key, records.FORMAT, "NX")
        elif int(found) > records.FORMAT:
            raise ConfigError(
                f"The store at {self.address} has format {int(found)}, and this release reads "
                f"only up to {records.FORMAT}. Upgrade Wakeloop."
            )

    async def take_turn(self, duty: str, seconds: float) -> bool:
        """Whether this process is the one to do a duty, for that long."""
        return bool(await self.link.run("take_turn", duty, self.process, int(seconds * 1000)))


def new_process_name() -> str:
    return f"{socket.gethostname()}-{secrets.token_hex(4)}"


@asynccontextmanager
async def open_store(settings: Settings, process: str | None = None) -> AsyncIterator[Store]:
    namespace = settings.runtime.namespace
    async with AsyncExitStack() as stack:
        if url := settings.redis_url:
            address = Address(url, namespace)
        else:
            server = EmbeddedServer(settings.data_folder())
            stack.callback(server.leave)
            await asyncio.to_thread(server.join)
            address = Address(server.url, namespace, server.ensure)
        store = Store(address, settings.runtime.lease, process or new_process_name())
        stack.push_async_callback(store.link.aclose)
        stack.push_async_callback(store.channels.aclose)
        await store.check_format()
        yield store
