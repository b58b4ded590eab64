"""The client's logic, which the blocking client shares."""

import secrets
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any, Self

import msgspec

from wakeloop.batches import BatchPage, numbered
from wakeloop.client.connection import Connection, encode
from wakeloop.client.handles import AsyncRemoteBatch, AsyncRemoteRun, path_of
from wakeloop.client.transports import Suspending
from wakeloop.errors import InvalidInput, suggest
from wakeloop.runs import Approval, Run, RunPage

_RUN_FILTERS = {"session", "status", "agent", "tenant", "batch", "q", "id_prefix"}


class _Approvals(msgspec.Struct):
    items: list[Approval]


class AsyncClient:
    """The defaults are $WAKELOOP_URL and $WAKELOOP_TOKEN.

    Through an outage, a call that is safe to repeat keeps trying for `patience` seconds.
    """

    _transport = Suspending

    def __init__(
        self, url: str | None = None, token: str | None = None, *, patience: float = 30
    ) -> None:
        self._connection = Connection(url, token, patience, self._transport())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._connection.transport.close()

    async def submit(self, /, prompt: str, **options: Any) -> AsyncRemoteRun:
        """The options are the fields of `Job`. A key is made if none is given, to retry safely."""
        key = options.get("idempotency_key") or secrets.token_hex(16)
        body = encode(options | {"prompt": prompt, "idempotency_key": key})
        return self.run((await self._connection.call("POST", "/v1/runs", Run, body=body)).id)

    def run(self, run: str) -> AsyncRemoteRun:
        return AsyncRemoteRun(run, self._connection)

    async def runs(
        self, /, *, cursor: str | None = None, size: int = 50, **by: str | None
    ) -> RunPage:
        """Newest first, by session, status, agent, tenant or batch. `cursor` is a page's `next`."""
        if unknown := min(by.keys() - _RUN_FILTERS, default=None):  # It would match every run.
            raise InvalidInput(f"Runs have no filter {unknown!r}. {suggest(unknown, _RUN_FILTERS)}")
        query = by | {"cursor": cursor, "limit": size}
        page: RunPage = await self._connection.call("GET", "/v1/runs", RunPage, query=query)
        return page

    async def retry(self, run: str) -> AsyncRemoteRun:
        """Submit an ended run's prompt again, as a new run in the same session."""
        path = f"{path_of('runs', run)}/retry"
        return self.run((await self._connection.call("POST", path, Run, repeatable=False)).id)

    async def approvals(self) -> list[Approval]:
        found: _Approvals = await self._connection.call("GET", "/v1/approvals", _Approvals)
        return found.items

    async def approve(self, approval: str) -> Approval:
        """Raises `Conflict` for a second or late answer."""
        return await self._answer(approval, approve=True)

    async def reject(self, approval: str, reason: str | None = None) -> Approval:
        return await self._answer(approval, approve=False, reason=reason)

    async def submit_batch(
        self,
        prompts: Iterable[Any],
        key: str | None = None,
        deliver: Sequence[str] = (),
        tenant: str | None = None,
        *,
        name: str | None = None,
        cap: float | None = None,
    ) -> AsyncRemoteBatch:
        """Any number of texts or jobs. A repeated key completes the batch and doubles nothing."""
        lines = numbered(prompts)
        batch = await self.open_batch(key=key, deliver=deliver, tenant=tenant, name=name, cap=cap)
        await batch.add(lines)
        await batch.close()
        return batch

    async def open_batch(self, /, **about: Any) -> AsyncRemoteBatch:
        """A batch to `add` to and then `close`. It takes key, name, tenant, deliver and cap."""
        key = about.get("key") or secrets.token_hex(16)
        body = encode(about | {"key": key, "open": True, "jobs": []})
        return self.batch((await self._connection.call("POST", "/v1/batches", body=body))["id"])

    def batch(self, batch: str) -> AsyncRemoteBatch:
        return AsyncRemoteBatch(batch, self._connection)

    async def batches(
        self, *, tenant: str | None = None, cursor: str | None = None, size: int = 50
    ) -> BatchPage:
        query = {"tenant": tenant, "cursor": cursor, "limit": size}
        page: BatchPage = await self._connection.call("GET", "/v1/batches", BatchPage, query=query)
        return page

    async def request(self, method: str, path: str, /, body: Any = None, **query: Any) -> Any:
        """Call any other JSON route. Only a GET is repeated once it may have arrived."""
        return await self._connection.call(
            method,
            path,
            body=None if body is None else encode(body),
            query=query,
            repeatable=method.upper() == "GET",
        )

    def lines(self, path: str, /, **query: Any) -> AsyncIterator[bytes]:
        """Read a route that answers with JSON Lines."""
        return self._connection.lines(path, query, {})

    async def _answer(self, approval: str, **answer: Any) -> Approval:
        answered: Approval = await self._connection.call(
            "POST", path_of("approvals", approval), Approval, body=encode(answer), repeatable=False
        )
        return answered
