"""Makes tools of Python functions, generators and the methods of objects."""

import asyncio
import inspect
import re
import threading
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from contextlib import AbstractContextManager, ExitStack, aclosing, closing
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar, overload

from wakeloop.config.values import to_seconds
from wakeloop.errors import ConfigError
from wakeloop.tools.base import DEFAULT_TIMEOUT, Tool, ToolContext, ToolReturn
from wakeloop.tools.signatures import Signature, underlying
from wakeloop.tools.threads import in_thread

F = TypeVar("F", bound=Callable[..., Any])
Around = Callable[[ToolContext], AbstractContextManager[Any]]
_OPTIONS = "__wakeloop_tool__"


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    name: str | None = None,
    idempotent: bool = False,
    timeout: float | str | timedelta = DEFAULT_TIMEOUT,
) -> Callable[[F], F]: ...
def tool(function: Any = None, /, **options: Any) -> Any:
    """Add options to a tool, which stays an ordinary function.

    An `idempotent` tool is run again if a crash left its outcome unknown.
    """

    def mark(
        name: str | None = None, idempotent: bool = False, timeout: Any = DEFAULT_TIMEOUT
    ) -> Callable[[F], F]:
        def decorate(function: F) -> F:
            setattr(function, _OPTIONS, (name, idempotent, to_seconds(timeout)))
            return function

        return decorate

    return mark(**options) if function is None else mark(**options)(function)


def tools_from(thing: Any, around: Sequence[Around] = ()) -> list[Tool]:
    """A function as one tool; an object's `@tool` methods, or if none, all its public ones."""
    if isinstance(thing, Tool):
        return [thing]
    if inspect.isclass(thing):
        raise ConfigError(f"{thing.__name__} is a class. List an instance of it.")
    if inspect.isroutine(thing) or hasattr(thing, _OPTIONS):
        return [function_tool(thing, around)]
    members = [m for m in inspect.getmembers(type(thing)) if not m[0].startswith("_")]
    marked = [name for name, member in members if hasattr(member, _OPTIONS)]
    if names := marked or [name for name, member in members if inspect.isfunction(member)]:
        return [function_tool(getattr(thing, name), around) for name in names]
    if not callable(thing):
        raise ConfigError(f"{thing!r} is neither a function nor an object with public methods.")
    return [function_tool(thing, around)]


def function_tool(
    function: Callable[..., Any], around: Sequence[Around] = (), **overrides: Any
) -> Tool:
    """`around` is entered on the thread that runs the function. `overrides` are `Tool` fields."""
    inner = underlying(function)
    options = getattr(function, _OPTIONS, None) or getattr(inner, _OPTIONS, None)
    name, idempotent, timeout = options or (None, False, DEFAULT_TIMEOUT)
    name = name or getattr(inner, "__name__", None) or type(inner).__name__
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ConfigError(f"{name!r} cannot be a tool's name. Set one with @tool(name=...).")
    signature = Signature(function, name)
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)

    async def call(arguments: dict[str, Any], context: ToolContext) -> Any:
        if not is_async:
            value = await _call_on_thread(start, arguments, context, around)
            return await _settle(value, context)  # A plain decorator may hide an async function.
        if not around:
            return await _settle(start(arguments, context), context)
        with _entered(around, context):
            return await _settle(start(arguments, context), context)

    def start(arguments: dict[str, Any], context: ToolContext) -> Any:
        if signature.context_parameter:
            return function(**arguments, **{signature.context_parameter: context})
        return function(**arguments)

    made = Tool(
        name, signature.description, signature.schema, signature.validate, call, idempotent, timeout
    )
    return replace(made, **overrides)


def _entered(around: Sequence[Around], context: ToolContext) -> ExitStack:
    with ExitStack() as stack:
        for hook in around:
            stack.enter_context(hook(context))
        return stack.pop_all()


async def _settle(value: Any, context: ToolContext) -> Any:
    if inspect.isawaitable(value):
        value = await value
    elif isinstance(value, AsyncGenerator):
        events, value = value, None
        async with aclosing(events):
            async for event in events:
                if isinstance(event, ToolReturn):
                    value = event
                else:
                    context.emit(event)
    return value.value if isinstance(value, ToolReturn) else value


async def _call_on_thread(
    start: Callable[[dict[str, Any], ToolContext], Any],
    arguments: dict[str, Any],
    context: ToolContext,
    around: Sequence[Around],
) -> Any:
    abandoned = threading.Event()

    def work() -> Any:
        with _entered(around, context):
            value = start(arguments, context)
            return _drain(value, context, abandoned) if isinstance(value, Generator) else value

    try:
        return await in_thread(work)
    except asyncio.CancelledError:
        abandoned.set()
        raise


def _drain(events: Generator[Any, None, Any], context: ToolContext, stop: threading.Event) -> Any:
    value = None
    with closing(events):
        while not stop.is_set():
            try:
                event = next(events)
            except StopIteration as end:
                return value if end.value is None else end.value
            if isinstance(event, ToolReturn):
                value = event
            else:
                context.emit(event)
    return None
