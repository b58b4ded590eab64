"""Estimates tokens for what the provider has not yet counted."""

from collections.abc import Iterable

import msgspec

from wakeloop.agent.history import History
from wakeloop.messages import Block, Media, Message, ToolResult
from wakeloop.models.base import Prefix

BYTES_PER_TOKEN = 3  # Prose takes four or more. Erring high costs less than a refused request.
_IMAGE_TOKENS = 2000
_PDF_BYTES_PER_TOKEN = 30


def of_prefix(prefix: Prefix) -> int:
    """Errs low: a prefix cannot be compacted, so too high a guess would refuse a run that fits."""
    return len(prefix.encoded) // 4


def of_messages(messages: Iterable[Message]) -> int:
    return sum(10 + sum(map(_of_block, message.blocks)) for message in messages)


def of_request(prefix: Prefix, history: History) -> int:
    if history.measured is None or history.prefix != prefix.fingerprint:
        return of_prefix(prefix) + of_messages(history.messages)
    counted, covered = history.measured
    return counted + of_messages(history.messages[covered:])


def _of_block(block: Block) -> int:
    if isinstance(block, ToolResult):
        return 30 + sum(map(_of_block, block.content))
    if not isinstance(block, Media):
        return len(msgspec.json.encode(block)) // BYTES_PER_TOKEN
    if block.media_type.startswith("image/"):
        return _IMAGE_TOKENS
    return max(_IMAGE_TOKENS, len(block.data) // _PDF_BYTES_PER_TOKEN)
