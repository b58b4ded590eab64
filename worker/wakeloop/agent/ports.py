"""What the loop needs from the world around it. The runtime provides each of these."""

from contextlib import AbstractContextManager
from typing import Any, Protocol

import msgspec

from wakeloop.events import Event
from wakeloop.intake.prompt import Prompt
from wakeloop.models.base import Model, Reply
from wakeloop.runs import Approval, Run


class Journal(Protocol):
    """Recording never waits. Whatever must be stored before an effect is followed by `commit`."""

    position: int
    """The number that the next recorded event gets."""
    holds: list[str]
    spent_today: float

    def record(self, event: Event) -> None: ...

    def announce(self, event: Event) -> None:
        """Tell subscribers, and store nothing."""

    def stream(self, text: str) -> None: ...

    def keep_original(self, number: int, text: str) -> None: ...

    def lift(self, hold: str) -> None: ...

    async def commit(self) -> None: ...

    async def original(self, number: int, start: int, size: int) -> tuple[str, int] | None:
        """Part of a result's or prompt's full text, and that text's length."""


class Fact(msgspec.Struct):
    name: str
    text: str
    version: int


class Memory(Protocol):
    """What one agent remembers for one tenant, across sessions."""

    async def write(self, name: str, text: str | None) -> bool:
        """Store a fact, or with None forget it. False if memory is full or lacks that name."""

    async def facts(self, *, after: int = 0, most: int = -1) -> list[Fact]:
        """Newest first."""


class Tracer(Protocol):
    def chat(self, model: Model) -> AbstractContextManager[list[Reply]]:
        """The reply, if there is one, is to be put in the list."""

    def tool(self, name: str, call: str) -> AbstractContextManager[object]: ...


class Host(Protocol):
    run: str
    agent: str
    session: str
    prompt: Prompt
    local: bool
    """A caller is waiting in this process, and would rather have an error than a long wait."""
    probing: str | None
    """The hold that this run was woken to test."""

    @property
    def journal(self) -> Journal: ...

    @property
    def memory(self) -> Memory: ...

    @property
    def tracer(self) -> Tracer: ...

    @property
    def leaving(self) -> bool: ...

    async def approval(
        self, key: str, tool: str, arguments: dict[str, Any], seconds: float
    ) -> Approval:
        """The approval under that key, opened if it is new."""

    async def submit(self, prompt: Prompt) -> Run:
        """The prompt's run as it stands now, also for a repeated idempotency key."""

    async def cancel_wake(self, name: str) -> bool: ...
