"""Reads a request's jobs: JSON Lines, an array, or an object with `jobs`."""

import asyncio
import io
import re
from typing import Any

from fastapi import HTTPException, Request

from wakeloop.errors import InvalidInput
from wakeloop.text import parse_json
from wakeloop_triggers.api.wire import read_bytes
from wakeloop_triggers.jobs.json_lines import Lines, read_lines, starts_document

MAX_LINES_IN_A_BODY = 100_000
_WHOLE_BATCH = re.compile(r'\s*\{[^\r\n]{0,4000}?"jobs"\s*:\s*\[')


async def read_jobs(request: Request, first: int) -> tuple[dict[str, Any], Lines]:
    """What the body says of the batch, and its jobs. The content type is often wrong."""
    text = (await read_bytes(request)).decode("utf-8-sig", "surrogateescape")
    if "\0" in text[:100]:
        raise InvalidInput("The body is not UTF-8 text.")
    declared = "ndjson" in request.headers.get("content-type", "") and not starts_document(text)
    document = None if declared else await asyncio.to_thread(_document, text)
    if document is None:
        _check_count(max(text.count("\n"), text.count("\r")))
        return {}, read_lines(io.StringIO(text, newline=None), first)
    if not isinstance(jobs := document.pop("jobs"), list):
        raise InvalidInput("jobs: this should be an array.")
    _check_count(len(jobs))
    return document, enumerate(jobs, first)


def _document(text: str) -> dict[str, Any] | None:
    """An object with `jobs`, or None for JSON Lines."""
    try:
        value = parse_json(text)
    except InvalidInput:
        if starts_document(text) or _WHOLE_BATCH.match(text):
            raise
        return None
    if isinstance(value, dict) and value.keys() & {"jobs", "open"}:
        return {"jobs": []} | value
    if isinstance(value, list):
        return {"jobs": value}
    return {"jobs": [value]} if starts_document(text) else None


def _check_count(lines: int) -> None:
    if lines > MAX_LINES_IN_A_BODY:
        advice = "Send the batch in parts, with `open`."
        raise HTTPException(413, f"The body has more than {MAX_LINES_IN_A_BODY:,} lines. {advice}")
