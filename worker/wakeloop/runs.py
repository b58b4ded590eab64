"""What callers see of a run."""

from datetime import datetime
from typing import Any, Literal

import msgspec

from wakeloop.messages import Usage

Status = Literal["queued", "running", "waiting", "succeeded", "failed", "cancelled"]
ENDED = frozenset({"succeeded", "failed", "cancelled"})
NOTHING_TO_REPORT = "nothing_to_report"
"""The `stop_reason` of a run that succeeded and has nothing to deliver."""


class RunError(msgspec.Struct):
    type: str
    message: str


DeliveryKind = Literal[
    "result", "failure", "cancellation", "recovery", "approval", "answer", "batch", "alert"
]


class Delivery(msgspec.Struct, kw_only=True):
    id: str
    kind: DeliveryKind
    destination: str
    """NAME or NAME:TARGET. Of a callback, only the scheme and the host."""
    state: Literal["pending", "delivered", "failed"]
    attempts: int = 0
    error: str | None = None
    run: str | None = None
    batch: str | None = None
    tenant: str | None = None
    created_at: datetime
    next_attempt_at: datetime | None = None
    finished_at: datetime | None = None


class DeliveryPage(msgspec.Struct):
    items: list[Delivery]
    next: str | None
    total: int


class Run(msgspec.Struct, kw_only=True):
    id: str
    agent: str
    session: str
    status: Status
    reason: str | None = None
    output: Any = None
    stop_reason: str | None = None
    error: RunError | None = None
    usage: Usage = Usage()
    cost: float | None = None
    steps: int = 0
    metadata: dict[str, Any] = {}
    tenant: str | None = None
    origin: str
    parent: str | None = None
    """The run that called this agent as a tool."""
    title: str = ""
    """How its prompt begins."""
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    deliveries: list[Delivery] = []

    @property
    def ended(self) -> bool:
        return self.status in ENDED


class RunPage(msgspec.Struct):
    items: list[Run]
    next: str | None


class Approval(msgspec.Struct, kw_only=True):
    id: str
    run: str
    agent: str
    tenant: str | None
    tool: str
    arguments: dict[str, Any]
    expires_at: datetime
    state: Literal["open", "approved", "rejected", "expired", "withdrawn"] = "open"
    by: str | None = None
    reason: str | None = None


class Session(msgspec.Struct):
    agent: str
    session: str
    tenant: str | None
    runs: int
    latest: Run


class SessionPage(msgspec.Struct):
    items: list[Session]
    next: str | None
