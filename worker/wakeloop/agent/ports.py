"""What the loop needs from the world around it. The runtime provides each of these."""

from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple, Protocol

import msgspec

from wakeloop.events import Event
from wakeloop.intake.prompt import Prompt
from wakeloop.messages import ToolCall, Usage
from wakeloop.models.base import BatchAnswer, Model, Reply, Request
from wakeloop.runs import Approval, Run


class Spent(NamedTuple):
    """By the whole fleet. Today's pairs are dollars, and tokens that have no price."""

    agent: tuple[float, int]
    tenant: tuple[float, int]
    batch: str | None = None
    batch_cost: float = 0
    batch_cap: float | None = None
    """One that was set on the batch itself, in place of its jobs' own."""


class Journal(Protocol):
    """Recording never waits. Whatever must be stored before an effect is followed by `commit`."""

    position: int
    """The number that the next recorded event gets."""
    holds: list[str]
    """The accounts of the models that are on hold."""

    @property
    def spent(self) -> Spent: ...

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
    def chat(self, model: Model, request: Request | None) -> AbstractContextManager[list[Reply]]:
        """The reply, if there is one, is to be put in the list."""

    def tool(self, name: str, call: ToolCall) -> AbstractContextManager[list[Any]]:
        """So is the result."""


class Throttle(Protocol):
    async def enter(self, model: Model, call: str, tokens: int) -> float:
        """0 if the call may begin, and now counts. Otherwise the least seconds to wait."""

    async def leave(self, model: Model, call: str, tokens: int, used: Usage) -> None: ...


class Courier(Protocol):
    async def post(self, name: str, request: Request, pledge: Usage) -> None: ...

    async def collect(self, name: str) -> BatchAnswer | Literal["pending"] | None:
        """None if no answer will come."""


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
    def throttle(self) -> Throttle: ...

    @property
    def courier(self) -> Courier: ...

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
