"""Tells credentials from ordinary values, where a setting's type does not."""

import re
from collections.abc import Container, Iterable, Mapping

from wakeloop.redaction import keep_secret, make_public

_SECRET_NAME = re.compile(
    r"token|secret|passw|credential|cookie|signature|authorization"
    r"|(key|auth|pass|(?<=.)pwd|dsn|(?<![a-z])pat)(?![a-z])",
    re.IGNORECASE,
)
_SECRET_ENDING = re.compile(r"(^|_)(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_PLACE = re.compile(
    r"(^|_)(HOST|HOSTNAME|DOMAIN|DIR|FILE|PATH)$|^(PWD|GOOGLE_APPLICATION_CREDENTIALS)$",
    re.IGNORECASE,
)
_PLAIN_ENDING = re.compile(r"(^|_)(REGION|MODEL|USER|HOME|TZ|LANG|ENV)$", re.IGNORECASE)
_SECRET_PART = re.compile(r"^(?:bearer|basic|token) +(\S+)|://[^/:@]*:([^/@]+)@", re.IGNORECASE)
_PROSE = re.compile(r"[A-Za-z][a-z]*( +[A-Za-z][a-z]*)+")
# One long stretch tells a key from a name such as claude-haiku-4-5-20251001. eyJ starts a JWT.
_RANDOM_WORD = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?=.*[^-]{12})[\w+=-]{20,}|eyJ[\w-]+\.[\w.-]+")
_RANDOM_STRETCH = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z\d]{12}")
_PASSED_ON = {"command", "env", "headers", "options", "sandbox", "url"}


def keep_credentials(pairs: Iterable[tuple[str, str]]) -> None:
    """Have those values redacted whose name or shape says that they are credentials."""
    for name, value in pairs:
        _keep(value, whole=_is_named_secret(name, value) or bool(_RANDOM_WORD.fullmatch(value)))


def keep_from_environment(environment: Mapping[str, str], in_dotenv: Container[str]) -> None:
    """Most of an environment is other programs' business, so a name there must be plainer."""
    for name, value in environment.items():
        own = name in in_dotenv and _is_named_secret(name, value)
        _keep(value, whole=own or bool(_SECRET_ENDING.search(name)))


def keep_from_reference(name: str, value: str, key: str) -> None:
    """For a ${NAME} at `key`. What is passed on to another program may be anything."""
    keep_credentials([(name, value)])
    is_plain = _PLACE.search(name) or _PLAIN_ENDING.search(name)
    if _PASSED_ON.intersection(key.split(".")[2:]) and not is_plain:
        keep_secret(value)


def never_mask(value: str) -> None:
    for piece in (value, _secret_part(value)):
        make_public(piece)


def _is_named_secret(name: str, value: str) -> bool:
    """COOKIE_DOMAIN and KEY_FILE only say where a credential is, but a path may hold one."""
    is_place = _PLACE.search(name) and not _RANDOM_STRETCH.search(value)
    return bool(_SECRET_NAME.search(name)) and not is_place


def _keep(value: str, *, whole: bool) -> None:
    if whole:
        keep_secret(value)
    if whole or not _PROSE.fullmatch(value):  # "Basic subscription" is no header.
        keep_secret(_secret_part(value))


def _secret_part(value: str) -> str:
    part = _SECRET_PART.search(value)
    return part[1] or part[2] if part else ""
