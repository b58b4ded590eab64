"""The chain's format. A line's hash covers the hash before it, and the line up to its own."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache

import msgspec

_HASH_FIELD = b',"hash":"'


class Head(msgspec.Struct, frozen=True):
    """A chain's last entry, and where in the archive the next one goes."""

    chain: str
    seq: int = 0
    hash: str = ""
    segment: int = 1
    offset: int = 0

    @classmethod
    def new(cls) -> "Head":
        return cls(f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}")

    @property
    def file(self) -> str:
        return f"{self.chain}.{self.segment:010}.jsonl"


def decode_head(stored: bytes) -> Head | None:
    return msgspec.json.decode(stored, type=Head) if stored else None


def _entries_of(items: Iterable[bytes]) -> Iterator[bytes]:
    """Split the store's items into entries, each with its time."""
    for item in items:
        milliseconds, *lines = item.split(b"\n")
        stamp = _stamp(milliseconds)
        for line in lines:
            yield stamp + line


@lru_cache(1)
def _stamp(milliseconds: bytes) -> bytes:
    at = datetime.fromtimestamp(int(milliseconds) / 1000, UTC).isoformat("T", "milliseconds")
    return b'"at":"%s",' % at.encode()


def extend(head: Head, items: Iterable[bytes], file_bytes: int) -> tuple[bytes, Head]:
    """The lines that follow `head`, and the head after them. Equal input gives equal bytes."""
    seq, last, lines = head.seq, head.hash, []
    for entry in _entries_of(items):
        seq += 1
        body = b'{"seq":%d,%s' % (seq, entry)
        last = link(last, body)
        lines.append(b'%s%s%s"}\n' % (body, _HASH_FIELD, last.encode()))
    data = b"".join(lines)
    if (offset := head.offset + len(data)) > file_bytes:
        return data, Head(head.chain, seq, last, head.segment + 1)
    return data, Head(head.chain, seq, last, head.segment, offset)


def link(previous: str, body: bytes) -> str:
    return hashlib.sha256(previous.encode() + body).hexdigest()


def follows(previous: str, line: bytes) -> str | None:
    """The line's hash, if it is the one that should come after `previous`."""
    body, _, rest = line.rpartition(_HASH_FIELD)
    expected = link(previous, body)
    return expected if rest.rstrip(b"\r\n") == b'%s"}' % expected.encode() else None
