"""The command lines and environments that settings give to child processes."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from wakeloop.redaction import keep_secret

_SECRET_NAME = re.compile(
    r"token|secret|passw|credential|cookie|signature|authorization"
    r"|(key|auth|pass|pwd|dsn|(?<![a-z])pat)(?![a-z])",
    re.IGNORECASE,
)
_SECRET_PART = re.compile(r"^(?:bearer|basic|token) +(\S+)|://[^/:@]*:([^/@]+)@", re.IGNORECASE)
_RANDOM_WORD = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{20,}")


def keep_credentials(pairs: Iterable[tuple[str, str]]) -> None:
    """Have those values redacted whose name or shape says that they are credentials."""
    for name, value in pairs:
        if _SECRET_NAME.search(name) or _RANDOM_WORD.fullmatch(value):
            keep_secret(value)
        if part := _SECRET_PART.search(value):
            keep_secret(part[1] or part[2])


def _check_environment(table: dict[str, str]) -> dict[str, str]:
    keep_credentials(table.items())
    for name, value in table.items():
        if not name or "=" in name or "\0" in name + value:
            raise ValueError("a variable needs a name without '=', and cannot hold NUL.")
    return table


def _refuse_one_string(command: Any) -> Any:
    if isinstance(command, str):
        raise ValueError('must be a list of words, such as ["program", "--option"].')
    return command


Command = Annotated[list[str], BeforeValidator(_refuse_one_string)]
Environment = Annotated[dict[str, str], AfterValidator(_check_environment)]
