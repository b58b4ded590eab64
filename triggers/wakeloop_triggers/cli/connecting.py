"""Gives a command a client of the API, for a server or for the project in this folder."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from wakeloop.app import Wakeloop
    from wakeloop.client import AsyncClient

T = TypeVar("T")


def with_client(
    url: str | None,
    config: Path | None,
    body: "Callable[[AsyncClient], Awaitable[T]]",
    *,
    anywhere: bool = False,
) -> T:
    from wakeloop.client import AsyncClient
    from wakeloop_triggers.jobs.terminal import connected

    def as_client(wakeloop: "Wakeloop | AsyncClient") -> Awaitable[T]:
        if isinstance(wakeloop, AsyncClient):
            return body(wakeloop)
        from wakeloop_triggers.cli.in_process import LocalClient

        return body(LocalClient(wakeloop))

    return connected(url, config, as_client, anywhere=anywhere)
