"""A scripted loopback server for each provider's protocol, written from its SDK and docs.

A test scripts an `Answer` in no dialect. The server renders it as the provider would, and
refuses the histories that the provider is documented to refuse.
"""

import asyncio
from collections import deque
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.test_utils import TestServer

from support.dialects import DIALECTS

KEY = "sk-made-up-for-tests"


@dataclass
class Answer:
    """`calls` are (name, JSON text). `stop` is in Anthropic's words, or else sent as it is.

    `ending` is "whole", "unanswered" (the connection closes at once), or what follows the
    first text: "cut", "drop", "garbage", "hang", or the HTTP status of an error event.
    """

    text: list[str] = field(default_factory=lambda: ["Done."])
    calls: list[tuple[str, str]] = field(default_factory=list)
    signature: str | None = None
    stop: str | None = None
    ending: str | int = "whole"


@dataclass
class Failure:
    status: int
    body: object
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Raw:
    """The chunks of a stream, each written by itself."""

    chunks: list[bytes]
    ending: str = "whole"


@dataclass
class Seen:
    path: str
    headers: dict[str, str]
    raw: bytes
    body: dict


class ProviderServer:
    def __init__(self, prefix):
        self.prefix, self.dialect = prefix, DIALECTS[prefix]
        self.url = None
        self.script = deque()
        self.requests = []
        self.lookups = 0
        self.model_info = Failure(404, {"error": {"message": "Not found"}})
        self.gate = None
        """A barrier at which each request waits."""
        self.hung_up = asyncio.Event()

    def settings(self, **changes):
        return {
            "name": f"{self.prefix}:{self.dialect.model}",
            "base_url": self.url,
            "api_key": KEY,
            **changes,
            "options": self.dialect.options | changes.get("options", {}),
        }

    @property
    def last(self):
        return self.requests[-1]

    async def look_up(self, _):
        self.lookups += 1
        info = self.model_info
        return _failure(info) if isinstance(info, Failure) else web.json_response(info)

    async def generate(self, request):
        seen = Seen(request.path, request.headers, await request.read(), await request.json())
        self.requests.append(seen)
        if seen.path != self.dialect.path:
            return _failure(Failure(404, f"no route {seen.path}"))
        if broken := self.dialect.violation(seen.body):
            return _failure(Failure(400, self.dialect.error(400, broken)))
        if self.gate:
            await self.gate.wait()
        answer = self.script.popleft() if self.script else Answer()
        if isinstance(answer, Failure):
            return _failure(answer)
        ending = answer.ending
        if ending == "unanswered":
            request.transport.close()
            return web.Response()
        response = web.StreamResponse(headers={"content-type": self.dialect.content_type})
        await response.prepare(request)
        for chunk in answer.chunks if isinstance(answer, Raw) else self._chunks(answer):
            await response.write(chunk)
            await asyncio.sleep(0)
        if ending == "drop":
            request.transport.close()
        elif ending == "hang":
            try:
                await asyncio.Future()
            finally:
                self.hung_up.set()
        return response

    def _chunks(self, answer):
        dialect = self.dialect
        chunks = [dialect.frame(event) for event in dialect.events(answer)]
        if answer.ending == "whole":
            return chunks + dialect.goodbye
        chunks = chunks[: dialect.events_to_first_text]
        if answer.ending == "garbage":
            return [*chunks, b'data: {"type": [}] not JSON at all\n\n']
        if isinstance(answer.ending, int):
            return [*chunks, dialect.error_frame(answer.ending, "It broke midway")]
        return chunks


def _failure(failure):
    if isinstance(failure.body, str | bytes):
        return web.Response(body=failure.body, status=failure.status, headers=failure.headers)
    return web.json_response(failure.body, status=failure.status, headers=failure.headers)


@asynccontextmanager
async def provider_server(prefix):
    provider = ProviderServer(prefix)
    app = web.Application()
    app.add_routes([web.post("/{_:.*}", provider.generate), web.get("/{_:.*}", provider.look_up)])
    async with TestServer(app, host="127.0.0.1") as server:
        provider.url = f"http://127.0.0.1:{server.port}{provider.dialect.root}"
        yield provider
