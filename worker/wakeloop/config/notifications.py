"""A `[notifications.NAME]` table."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from wakeloop.config.triggers import EventSettings
from wakeloop.config.values import Duration, LocalPath, Secret
from wakeloop.errors import suggest

# For each source: the keys that it needs, and the others that it takes.
_KEYS = {
    "redis-stream": ("stream", "url group"),
    "folder": ("path", "pattern recursive settle poll max_mb"),
    "imap": ("host user password", "port tls ca_file mailbox existing automatic poll max_mb"),
}
_OWN_SOURCES_KEYS = "", "options"


class NotificationSettings(EventSettings):
    """docs/notifications.md says what each key does."""

    source: str
    options: dict[str, Any] = {}
    poll: Duration = 30
    max_mb: float = Field(20, gt=0, le=25)

    stream: str = ""
    url: Secret | None = None
    group: str | None = None

    path: LocalPath | None = None
    pattern: str = "*"
    recursive: bool = False
    settle: Duration = 2

    host: str = ""
    port: int | None = Field(None, ge=1, le=65535)
    tls: Literal["implicit", "starttls", "none"] = "implicit"
    ca_file: LocalPath | None = None
    user: str = ""
    password: Secret | None = None
    mailbox: str = "INBOX"
    existing: Literal["skip", "unread", "all"] = "skip"
    automatic: bool = False

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.source not in _KEYS and ":" not in self.source:
            hint = f"{suggest(self.source, _KEYS)} Name your own as module:function."
            raise ValueError(f"there is no source {self.source!r}. {hint}")
        needed, optional = (keys.split() for keys in _KEYS.get(self.source, _OWN_SOURCES_KEYS))
        if missing := [key for key in needed if not getattr(self, key)]:
            raise ValueError(f"source {self.source!r} needs {' and '.join(missing)}.")
        taken = {"source", *needed, *optional, *EventSettings.model_fields}
        if stray := self.model_fields_set - taken:
            own = ", ".join(needed + optional)
            raise ValueError(f"source {self.source!r} takes no {min(stray)}. Its keys are: {own}.")
        return self

    @property
    def max_bytes(self) -> int:
        return int(self.max_mb * 2**20)
