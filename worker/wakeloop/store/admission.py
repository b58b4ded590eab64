"""What an event must pass before it is submitted: repeats, the loop guard and the rate."""

from dataclasses import dataclass
from datetime import datetime

import msgspec

from wakeloop.intake.prompt import IDEMPOTENCY_SECONDS, Prompt
from wakeloop.store import records
from wakeloop.store.link import Link


class Bounds(msgspec.Struct, frozen=True):
    """A trigger's rate and loop limit. Zero is no bound."""

    runs: int = 0
    per: float = 0
    loop_limit: int = 0
    rest: float = 0
    """How long a session must be idle for a chain to count as over."""


@dataclass(frozen=True)
class Verdict:
    duplicate: bool = False
    first_run: str | None = None
    looping: bool = False
    due: datetime | None = None


class Admission:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def ask(self, prompt: Prompt, delivery: str | None, bounds: Bounds) -> Verdict:
        """An admitted prompt has taken its place in the rate."""
        chain = _chain(prompt) if bounds.loop_limit and prompt.session else ""
        if not (chain or delivery or bounds.runs):
            return Verdict()
        keys = key_of(prompt, prompt.idempotency_key), key_of(prompt, delivery)
        verdict, detail = await self._link.run(
            "admit", *keys, chain, prompt.origin, bounds.runs, int(bounds.per * 1000)
        )
        if verdict == b"admitted":
            return Verdict(due=records.moment(detail) if detail else None)
        return Verdict(verdict == b"duplicate", records.words(detail), verdict == b"looping")

    async def extend_chain(self, prompt: Prompt, run: str, bounds: Bounds) -> None:
        if bounds.loop_limit and prompt.session and prompt.agent:
            session = records.session_id(prompt.tenant, prompt.agent, prompt.session)
            rest = int(bounds.rest * 1000)
            await self._link.run(
                "extend_chain", _chain(prompt), session, run, bounds.loop_limit, rest
            )

    async def remember(self, prompt: Prompt, delivery: str, run: str | None) -> None:
        """A sender's retry stays a duplicate after the window of a `dedupe` template is over."""
        key = f"{self._link.prefix}seen:{key_of(prompt, delivery)}"
        await self._link.call("SET", key, run or "?", "NX", "EX", IDEMPOTENCY_SECONDS)


def key_of(prompt: Prompt, key: str | None) -> str:
    return records.digest(prompt.tenant, prompt.key_scope, key) if key else ""


def _chain(prompt: Prompt) -> str:
    return records.digest(prompt.origin, prompt.tenant, prompt.session)
