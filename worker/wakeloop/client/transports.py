"""All that differs between the two clients: whether waiting suspends or blocks."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from typing import Any

import httpx2

_LIMITS = httpx2.Limits(max_connections=None)  # Each run that is being followed holds one.


class Suspending:
    def __init__(self) -> None:
        self._pools: dict[object, Any] = {}

    async def send(self, request: httpx2.Request) -> httpx2.Response:
        """The body is still to be read."""
        pool: httpx2.AsyncClient = self._pool(httpx2.AsyncClient)
        return await pool.send(request, stream=True)

    def chunks(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        return response.aiter_bytes()

    async def release(self, response: httpx2.Response) -> None:
        await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        if pool := self._pools.pop(self._owner(), None):
            await pool.aclose()

    def _owner(self) -> object:
        return os.getpid(), asyncio.get_running_loop()

    def _pool(self, kind: type[httpx2.Client | httpx2.AsyncClient]) -> Any:
        """A forked child must not use its parent's sockets, nor one loop another's."""
        if not (pool := self._pools.get(owner := self._owner())):
            self._pools = {owner: (pool := kind(limits=_LIMITS))}
        return pool


class Blocking(Suspending):
    """Its coroutines never suspend, so they need no event loop."""

    async def send(self, request: httpx2.Request) -> httpx2.Response:
        pool: httpx2.Client = self._pool(httpx2.Client)
        return pool.send(request, stream=True)

    async def chunks(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        for chunk in response.iter_bytes():
            yield chunk

    async def release(self, response: httpx2.Response) -> None:
        response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        if pool := self._pools.pop(self._owner(), None):
            pool.close()

    def _owner(self) -> object:
        return os.getpid()
