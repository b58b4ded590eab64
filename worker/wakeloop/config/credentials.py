"""Tells credentials from ordinary values, where a setting's type does not."""

import re
from collections.abc import Iterable, Mapping

from wakeloop.redaction import keep_secret

_SECRET_NAME = re.compile(
    r"token|secret|passw|credential|cookie|signature|authorization"
    r"|(key|auth|pass|(?<=.)pwd|dsn|(?<![a-z])pat)(?![a-z])",
    re.IGNORECASE,
)
_SECRET_ENDING = re.compile(r"(^|_)(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_PLAIN_ENDING = re.compile(
    r"(^|_)(HOST|HOSTNAME|DOMAIN|REGION|MODEL|USER|HOME|DIR|FILE|PATH)$|^PWD$", re.IGNORECASE
)
_SECRET_PART = re.compile(r"^(?:bearer|basic|token) +(\S+)|://[^/:@]*:([^/@]+)@", re.IGNORECASE)
# One long stretch tells a key from a name such as claude-haiku-4-5-20251001.
_RANDOM_WORD = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?=.*[^-]{12})[\w+=-]{20,}")
_PASSED_ON = {"command", "env", "headers", "options", "sandbox", "url"}


def keep_credentials(pairs: Iterable[tuple[str, str]]) -> None:
    """Have those values redacted whose name or shape says that they are credentials."""
    for name, value in pairs:
        _keep(value, whole=bool(_SECRET_NAME.search(name) or _RANDOM_WORD.fullmatch(value)))


def keep_from_environment(environment: Mapping[str, str], in_dotenv: Iterable[str]) -> None:
    """Most of an environment is other programs' business, so a name there must be plainer."""
    own = set(filter(_SECRET_NAME.search, in_dotenv))
    for name, value in environment.items():
        _keep(value, whole=name in own or bool(_SECRET_ENDING.search(name)))


def keep_from_reference(name: str, value: str, key: str) -> None:
    """For a ${NAME} at `key`. What is passed on to another program may be anything."""
    keep_credentials([(name, value)])
    if _PASSED_ON.intersection(key.split(".")[2:]) and not _PLAIN_ENDING.search(name):
        keep_secret(value)


def _keep(value: str, *, whole: bool) -> None:
    if whole:
        keep_secret(value)
    if part := _SECRET_PART.search(value):
        keep_secret(part[1] or part[2])
