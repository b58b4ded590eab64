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
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None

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
