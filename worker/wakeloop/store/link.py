"""One connection that all of a process's runs share.

Commands that are ready at the same moment travel together. That saves system calls here, and
lets Redis cover them all with one flush to disk.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import hiredis
from redis import exceptions

from wakeloop.errors import StoreUnavailable
from wakeloop.store.address import TIMEOUT, Address
from wakeloop.store.scripts import script

T = TypeVar("T")
Argument = bytes | str | int | float
BROKEN = (exceptions.ConnectionError, exceptions.TimeoutError, exceptions.ReadOnlyError, OSError)
pack: Callable[[Any], bytes] = hiredis.pack_command
_REPLICA_MILLISECONDS = 2000
_Pending = tuple[bytes, asyncio.Future[Any]]


class Link:
    def __init__(self, address: Address) -> None:
        self.address, self.prefix = address, address.prefix
        self._connection = address.pool().make_connection()  # type: ignore[no-untyped-call]
        is_replicated = address.replicas or address.primary
        self._ask = self._ask_and_confirm if is_replicated else self._ask_primary
        self._keeping_up = 0
        self._loop = asyncio.get_running_loop()
        self._pending: list[_Pending] = []
        self._sent_scripts: set[str] = set()
        self._sender: asyncio.Task[None] | None = None

    def call(self, *command: Argument) -> asyncio.Future[Any]:
        """Send a command that is safe to run twice. Commands run in the order of these calls."""
        reply = self._loop.create_future()
        self._pending.append((pack(command), reply))
        if self._sender is None:
            self._sender = self._loop.create_task(self._send_all())
        return reply

    async def run(self, name: str, *arguments: Argument) -> Any:
        """Run a script of lua/."""
        if name in self._sent_scripts:
            try:
                return await self.call("EVALSHA", script(name).sha, 0, self.prefix, *arguments)
            except exceptions.NoScriptError:  # Redis has restarted.
                pass
        self._sent_scripts.add(name)
        return await self.call("EVAL", script(name).source, 0, self.prefix, *arguments)

    async def aclose(self) -> None:
        if self._sender:
            await asyncio.wait([self._sender])
        await self._connection.disconnect()

    async def _send_all(self) -> None:
        try:
            while self._pending:
                batch, self._pending = self._pending, []
                for (_, reply), value in zip(batch, await self._exchange(batch), strict=True):
                    if reply.cancelled():
                        continue
                    (reply.set_exception if isinstance(value, Exception) else reply.set_result)(
                        value
                    )
        finally:
            self._sender = None

    async def _exchange(self, batch: list[_Pending]) -> list[Any]:
        """A reply or an error for each command. A connection that was cut gets one more try."""
        replies: list[Any] = []
        try:
            try:
                await self._ask(batch, replies)
            except exceptions.ConnectionError:
                await asyncio.to_thread(self.address.revive)
                await self._ask(batch, replies)
        except Exception as error:
            await self._connection.disconnect(nowait=True)
            problem = f"Redis at {self.address} cannot be reached: {str(error) or 'no answer'}"
            replies += [StoreUnavailable(problem) for _ in batch[len(replies) :]]
        return replies

    async def _ask_primary(self, batch: list[_Pending], replies: list[Any]) -> None:
        unanswered = batch[len(replies) :]
        async with asyncio.timeout(TIMEOUT):
            packed = b"".join(command for command, _ in unanswered)
            await self._connection.send_packed_command(packed, check_health=False)
            for _ in unanswered:
                try:
                    replies.append(await self._connection.read_response())
                except (exceptions.ReadOnlyError, exceptions.MasterDownError):
                    raise  # A failover: connect anew.
                except exceptions.ResponseError as error:
                    replies.append(_translated(error))

    async def _ask_and_confirm(self, batch: list[_Pending], replies: list[Any]) -> None:
        """Nobody hears a reply until the replicas have it, so a failover takes none back.

        Every replica that has kept up is waited for, as any of them may be the one promoted.
        """
        least = self.address.replicas
        wanted, unused = max(least, self._keeping_up), self._loop.create_future()
        count, mark, wait = (
            (pack(command), unused)
            for command in (
                ("WAIT", 0, 1),
                # WAIT covers what this connection wrote, and a repeated script may write nothing.
                ("PUBLISH", f"{self.prefix}replicated", ""),
                ("WAIT", wanted, _REPLICA_MILLISECONDS),
            )
        )
        heard: list[Any] = []
        await self._ask_primary([count, *batch, mark, wait], heard)
        had_the_last, *answers, _, confirmed = heard
        if isinstance(confirmed, Exception):
            raise confirmed
        self._keeping_up = confirmed if confirmed < wanted else max(confirmed, had_the_last)
        if confirmed < wanted and await self._was_deposed():
            await self._connection.disconnect(nowait=True)
            raise exceptions.ConnectionError("another server has become the primary")
        if confirmed < least:
            raise StoreUnavailable(f"{confirmed} replicas answer, and the URL asks for {least}")
        replies += answers

    async def _was_deposed(self) -> bool:
        """A primary goes on taking writes for some seconds after Sentinel has replaced it."""
        if not (primary := self.address.primary):
            return False
        return await asyncio.to_thread(primary) != (self._connection.host, self._connection.port)


def _translated(error: exceptions.ResponseError) -> Exception:
    if isinstance(error, exceptions.OutOfMemoryError):
        return StoreUnavailable("Redis is full. Raise its maxmemory.")
    if str(error).startswith(("MISCONF", "BUSY ", "NOREPLICAS")):
        return StoreUnavailable(f"Redis takes no writes: {error}")
    return error


async def persistently(attempt: Callable[[], Awaitable[T]]) -> T:
    """Wait out an outage of Redis. Cancel the task to give up."""
    while True:
        try:
            return await attempt()
        except StoreUnavailable:
            await asyncio.sleep(0.25)
