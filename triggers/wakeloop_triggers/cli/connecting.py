"""Gives a command a client of the API, for a server or for the project in this folder."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from wakeloop.errors import ConfigError

if TYPE_CHECKING:
    from wakeloop.app import Wakeloop
    from wakeloop.client import AsyncClient

T = TypeVar("T")
_VARIABLES = "WAKELOOP_URL", "WAKELOOP_CONFIG", "WAKELOOP_REDIS_URL"
_FILES = Path("wakeloop.toml"), Path(".wakeloop"), Path(".env")


def with_client(
    url: str | None,
    config: Path | None,
    body: "Callable[[AsyncClient], Awaitable[T]]",
    *,
    anywhere: bool = False,
) -> T:
    """With `anywhere`, a folder that holds no project yet becomes one."""
    from wakeloop.client import AsyncClient
    from wakeloop_triggers.jobs.terminal import connected

    def as_client(wakeloop: "Wakeloop | AsyncClient") -> Awaitable[T]:
        if isinstance(wakeloop, AsyncClient):
            return body(wakeloop)
        from wakeloop_triggers.cli.in_process import LocalClient

        return body(LocalClient(wakeloop))

    if not (anywhere or url):
        require_project(config)
    return connected(url, config, as_client)


def require_project(config: Path | None) -> None:
    """Looking in the wrong folder should say so, and leave no store behind."""
    if not (config or any(map(os.environ.get, _VARIABLES)) or any(map(Path.exists, _FILES))):
        raise ConfigError(
            f"There is no project in {Path.cwd()}. Go to its folder, give --config or --url, "
            "or start one with `wakeloop init`."
        )
