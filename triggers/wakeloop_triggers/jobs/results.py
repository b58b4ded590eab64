"""A batch's results as JSON Lines, which are exact, or as CSV, which is for spreadsheets."""

import csv
import io
import re
from collections.abc import AsyncIterable, AsyncIterator
from typing import Any, Literal

import msgspec

from wakeloop.batches import LineResult

Format = Literal["jsonl", "csv"]
MEDIA_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv"}
_COLUMNS = "line", "status", "run", "output", "error", "cost", "metadata"
_CHUNK_BYTES = 32_000
# A spreadsheet that expects another separator also starts cells after ; a tab or a line break.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[ "\xa0]*[-=+@\uff0b\uff0d\uff1d\uff20])""")


async def written(results: AsyncIterable[LineResult], form: Format) -> AsyncIterator[bytes]:
    # Excel reads a file as UTF-8 only if it starts with a BOM.
    chunk = bytearray(f"\ufeff{','.join(_COLUMNS)}\r\n".encode() if form == "csv" else b"")
    async for result in results:
        chunk += _csv_row(result) if form == "csv" else msgspec.json.encode(result) + b"\n"
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)


def _csv_row(result: LineResult) -> bytes:
    shown: dict[str, Any] = {
        "error": result.error and result.error.message,
        "metadata": result.metadata or None,
    }
    shown["cost"] = result.cost and round(result.cost, 10)  # Sums of floats end in noise.
    row = io.StringIO()
    csv.writer(row).writerow(_cell(shown.get(name, getattr(result, name))) for name in _COLUMNS)
    return row.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, dict | list | bool):
        value = msgspec.json.encode(value).decode()
    return _FORMULA.sub(r"\1'", value) if isinstance(value, str) else value
