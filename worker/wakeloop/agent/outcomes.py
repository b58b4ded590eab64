"""The ways in which a run gives up its worker."""

from dataclasses import dataclass
from typing import Any, Literal

from wakeloop.redaction import redact
from wakeloop.runs import RunError
from wakeloop.text import clean, clip

# How the name of a hold begins. Any other is the account of a model that is in trouble.
BUDGET = "budget:"
RATE = "rate:"
COURIER = "courier:"


@dataclass(frozen=True)
class Finished:
    status: Literal["succeeded", "failed", "cancelled"]
    output: Any = None
    stop_reason: str | None = None
    error: RunError | None = None


@dataclass(frozen=True)
class Parked:
    """The run goes on after `seconds`, or sooner if an approval or a child run ends.

    Runs that wait for the same thing share a `hold`. If it is `probed`, one of them is woken
    at a time, until one lifts it.
    """

    reason: str
    seconds: float
    hold: str | None = None
    probed: bool = False
    children: tuple[str, ...] = ()


@dataclass(frozen=True)
class HandedBack:
    """The worker is stopping, and another is to go on."""


Outcome = Finished | Parked | HandedBack


class Stop(Exception):
    """Leaves the loop from inside a step."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def failed(kind: str, message: str, stop_reason: str | None = None) -> Finished:
    return Finished("failed", None, stop_reason, RunError(kind, clip(clean(redact(message)), 2000)))
