"""What built-in tools can show a model, and how much of it."""

import base64
import io
import os
from typing import BinaryIO

from wakeloop.messages import Media
from wakeloop.tools.base import ToolError

MB = 2**20
MAX_BYTES = 10 * MB
MEDIA_TYPES = {
    ".gif": "image/gif",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".pdf": "application/pdf",
    ".png": "image/png",
    ".webp": "image/webp",
}


class TooLarge(ToolError):
    """The content is past a limit."""


def as_media(media_type: str, content: bytes) -> list[Media]:
    return [Media(media_type, base64.b64encode(content).decode())]


def check_size(size: int, subject: str, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise TooLarge(f"{subject} is larger than this tool's limit of {limit // MB} MB.")


def read_whole(file: BinaryIO, path: str) -> bytes:
    check_size(os.fstat(file.fileno()).st_size, path)
    return file.read(MAX_BYTES)


def as_text(file: BinaryIO, path: str, limit: int) -> io.TextIOWrapper:
    """Any line ending reads as a newline."""
    check_size(os.fstat(file.fileno()).st_size, path, limit)
    if b"\0" in os.pread(file.fileno(), 8192, 0):
        raise ToolError(f"{path} is not UTF-8 text. It may be binary, or UTF-16.")
    return io.TextIOWrapper(file, "utf-8-sig", "replace")
