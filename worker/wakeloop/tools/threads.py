"""Runs users' functions, synchronous or not, so that they cannot hold up other runs."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


async def in_thread(function: Callable[[], T]) -> T:
    """Call on a daemon thread, so that a call that hangs fills no pool and blocks no exit."""
    loop = asyncio.get_running_loop()
    finished = asyncio.Event()
    returned: list[T] = []
    raised: list[BaseException] = []

    def work() -> None:
        try:
            returned.append(function())
        except BaseException as error:
            raised.append(error)
        with suppress(RuntimeError):  # The loop has closed, so nobody waits.
            loop.call_soon_threadsafe(finished.set)

    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    await finished.wait()
    if raised:
        raise raised[0]
    return returned[0]


async def call_any(function: Callable[..., Any], *arguments: Any) -> Any:
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    value = await in_thread(lambda: function(*arguments))
    return await value if inspect.isawaitable(value) else value
