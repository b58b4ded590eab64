"""Reads a streamed reply. Every token passes through here, so it does little per event."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable
from typing import TYPE_CHECKING, Any

import msgspec

from wakeloop.errors import describe
from wakeloop.messages import Usage
from wakeloop.models.base import ModelError, Reply
from wakeloop.models.faults import failure

if TYPE_CHECKING:
    import httpx2

Json = dict[str, Any]

_DATA = re.compile(rb"^data: ?(.*)", re.MULTILINE)
_decode = msgspec.json.Decoder().decode


class Reader(ABC):
    """Builds one reply from a provider's events."""

    usage = Usage()
    """What has been billed so far."""

    complete = False
    """Whether the provider has said that the reply is over."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._on_text = on_text

    @abstractmethod
    def take(self, event: Json) -> str | None:
        """Return the event's text, "" for other progress, or None for a mere keep-alive."""

    @abstractmethod
    def reply(self) -> Reply:
        """The reply, once it is complete."""

    def feed(self, events: Iterable[Json]) -> None:
        """Events that arrived together are reported together."""
        try:
            texts = [text for event in events if (text := self.take(event)) is not None]
            arrived = join(texts)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise malformed(error) from None
        if texts:
            self._on_text(arrived)

    async def read(self, response: "httpx2.Response") -> None:
        try:
            await self.read_chunks(response.aiter_bytes())
        finally:
            await response.aclose()

    async def read_chunks(self, chunks: AsyncIterator[bytes]) -> None:
        """Take server-sent events up to the end of the body, so the connection can be reused."""
        rest = b""
        async for chunk in chunks:
            *frames, rest = (rest + chunk).replace(b"\r\n", b"\n").split(b"\n\n")
            self.feed(_events(frames))
        if rest:
            self.feed(_events([rest]))


def malformed(error: Exception) -> ModelError:
    return failure("outage", f"the stream is malformed: {describe(error)}")


def join(pieces: list[str]) -> str:
    """A server may cut text inside a surrogate pair. Halves that stay alone become U+FFFD."""
    text = "".join(pieces)
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _events(frames: list[bytes]) -> Iterable[Json]:
    for frame in frames:
        data = b"\n".join(_DATA.findall(frame))
        if data and not data.startswith(b"[DONE]"):
            try:
                event = _decode(data)
            except ValueError:  # msgspec refuses half a surrogate pair.
                event = json.loads(data.decode(errors="replace"), strict=False)
            yield event
