"""Where Redis is, in the form that each of its clients wants."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

import redis
import redis.asyncio

from wakeloop.errors import ConfigError
from wakeloop.redaction import keep_secret

TIMEOUT = 10
# RESP2, so that replies have one shape on every server and through every client.
_OPTIONS: dict[str, Any] = {"protocol": 2, "socket_connect_timeout": 3}


@dataclass(frozen=True)
class Address:
    url: str
    namespace: str
    revive: Callable[[], None] = lambda: None
    """Starts the server again, if it is our own. It blocks."""

    def __post_init__(self) -> None:
        try:
            redis.connection.parse_url(self.url)  # type: ignore[no-untyped-call]
        except ValueError:
            forms = "redis://host:port/db, rediss://host:port/db or unix:///path"
            raise ConfigError(f"WAKELOOP_REDIS_URL must have the form {forms}.") from None
        if password := urlsplit(self.url).password:
            keep_secret(password)
            keep_secret(unquote(password))

    @property
    def prefix(self) -> str:
        return f"{self.namespace}:"

    def __str__(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def pool(self) -> redis.asyncio.ConnectionPool:
        """Its connections have no timeout: callers bound a whole exchange, which costs less."""
        return redis.asyncio.ConnectionPool.from_url(self.url, socket_timeout=None, **_OPTIONS)

    def blocking_client(self) -> redis.Redis:
        return redis.Redis.from_url(self.url, socket_timeout=TIMEOUT, **_OPTIONS)

    def celery_settings(self) -> dict[str, Any]:
        """These lay Celery's queues out as lua/lib/wake.lua expects."""
        url = self.url
        if url.startswith("unix://"):
            url = url.replace("unix://", "redis+socket://", 1).replace("?db=", "?virtual_host=")
        options = {
            "global_keyprefix": self.prefix,
            "sep": ":",
            "priority_steps": [0, 1, 2, 3],
            # The rescuer resends lost messages, so kombu need not write each one down twice.
            "ack_emulation": False,
            "socket_timeout": TIMEOUT,
            "socket_connect_timeout": 3,
        }
        return {"broker_url": url, "broker_transport_options": options}


def celery_queue(name: str) -> str:
    return f"celery.{name}"
