"""Connections that ask Sentinel where the primary is, each time that they connect."""

import asyncio
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import redis
import redis.asyncio

PORT = 26379
_PATIENCE: dict[str, Any] = {"socket_connect_timeout": 1, "socket_timeout": 1}


@dataclass(frozen=True)
class Sentinels:
    places: Sequence[tuple[str, int]]
    service: str
    options: dict[str, Any] = field(repr=False)

    def primary(self) -> tuple[str, int]:
        """It blocks. The order is random, so that one out-of-date sentinel cannot keep us wrong."""
        problems = []
        for host, port in random.sample(self.places, len(self.places)):
            pool = redis.ConnectionPool(**self.options | _PATIENCE, host=host, port=port)
            try:
                with redis.Redis.from_pool(pool) as sentinel:
                    state = sentinel.sentinel_master(self.service)
                if not state["is_sdown"]:
                    return state["ip"], state["port"]
                problems.append(f"{host}:{port}: the primary is down")
            except (redis.RedisError, OSError) as error:
                problems.append(f"{host}:{port}: {error}")
        said = "; ".join(sorted(problems))
        raise redis.ConnectionError(f"no sentinel names a primary for {self.service!r} ({said})")


class _Following:
    def __init__(self, *, primary: Callable[[], tuple[str, int]], **options: Any) -> None:
        super().__init__(**options)
        self._primary = primary


class Connection(_Following, redis.Connection):
    def _connect(self) -> Any:
        self.host, self.port = self._primary()
        return super()._connect()  # type: ignore[no-untyped-call]


class AsyncConnection(_Following, redis.asyncio.Connection):
    async def _connect(self) -> None:
        self.host, self.port = await asyncio.to_thread(self._primary)
        await super()._connect()  # type: ignore[no-untyped-call]


class TlsConnection(Connection, redis.SSLConnection):
    pass


class AsyncTlsConnection(AsyncConnection, redis.asyncio.SSLConnection):
    pass
