"""Stores prompts. Once `submit` has returned, the run will happen."""

import secrets
import time
from dataclasses import dataclass

import msgspec

from wakeloop.errors import Conflict, StoreUnavailable
from wakeloop.intake.prompt import Prompt
from wakeloop.runs import RunError
from wakeloop.store import records
from wakeloop.store.link import Argument, Link
from wakeloop.text import clip

_RANKS = {"high": 1, "normal": 2, "low": 3}  # Rank 0 is for rescued and resumed runs.
_AUDITED_CHARACTERS = 20_000
_CHECK_SECONDS, _CHECK_BYTES, _BYTES_BESIDE_A_PROMPT = 0.1, 64_000, 3000


@dataclass(frozen=True)
class Receipt:
    run: str
    duplicate: bool


class Submission:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._check_after, self._unchecked_bytes = 0.0, 0

    async def submit(
        self, prompt: Prompt, agent: str, queue: str, owner: str | None = None
    ) -> Receipt:
        """`owner` is the process that will carry out a local run."""
        run = secrets.token_hex(12)
        session, tenant, encoded = prompt.session or run, prompt.tenant, prompt.encode()
        subject = {"agent": agent, "session": session, "tenant": tenant}
        about = subject | {"origin": prompt.origin, "metadata": prompt.metadata}
        fields: dict[str, Argument | None] = {
            "prompt": encoded,
            "about": msgspec.json.encode(about),
            "subject": records.audit_fields({"run": run} | subject),
            "agent": agent,
            "queue": queue,
            "priority": _RANKS[prompt.priority],
            "owner": owner,
            "parent": prompt.parent,
            "wake": prompt.wake,
            "batch": prompt.batch,
            "gate": prompt.origin if prompt.concurrency else None,
            "width": prompt.concurrency,
        }
        findable = subject | {"batch": prompt.batch}
        key = prompt.idempotency_key
        verdict, *found = await self._link.run(
            "submit",
            run,
            records.session_id(tenant, agent, session),
            records.digest(tenant, prompt.key_scope, key) if key else "",
            prompt.digest() if key else "",
            int(prompt.key_seconds * 1000),
            _due(prompt),
            prompt.on_busy,
            msgspec.json.encode(RunError("trigger", prompt.failure)) if prompt.failure else "",
            "," + _audit_details(prompt),
            " ".join(["runs", *(records.index(k, v) for k, v in findable.items() if v)]),
            self._memory_check(len(encoded)),
            *(item for k, v in fields.items() if v is not None for item in (k, v)),
        )
        if verdict == b"full":
            self._check_after = 0
            raise StoreUnavailable("Redis is over 90% of its maxmemory, and takes no new prompts.")
        if verdict == b"busy":
            raise Conflict(f"Session {session!r} has an unfinished run, and on_busy is 'reject'.")
        if verdict == b"conflict":
            raise Conflict(f"Idempotency key {key!r} was used for another request.")
        return Receipt(found[0].decode(), verdict == b"duplicate")

    def _memory_check(self, size: int) -> Argument:
        """Asking Redis for its memory costs as much as a submit, so a burst asks now and then."""
        self._unchecked_bytes += size + _BYTES_BESIDE_A_PROMPT
        if time.monotonic() < self._check_after and self._unchecked_bytes < _CHECK_BYTES:
            return ""
        self._check_after, self._unchecked_bytes = time.monotonic() + _CHECK_SECONDS, 0
        return size


def _due(prompt: Prompt) -> int:
    if prompt.delay:
        return int((time.time() + prompt.delay) * 1000)
    return int(prompt.due.timestamp() * 1000) if prompt.due else 0


def _audit_details(prompt: Prompt) -> str:
    details = {
        "origin": prompt.origin,
        "caller": prompt.caller,
        "idempotency_key": prompt.idempotency_key,
        "parent": prompt.parent,
        "prompt": clip(prompt.prompt, _AUDITED_CHARACTERS),
    }
    return records.audit_fields({key: value for key, value in details.items() if value})
