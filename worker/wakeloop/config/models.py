"""Which model an agent talks to, and how."""

from typing import Any

from pydantic import PositiveInt, model_validator

from wakeloop.config.values import Duration, Secret, Section

DEFAULT_MODEL = "claude-sonnet-5-6"


class ModelSettings(Section):
    """Written as a bare name, or as a table. `options` go to the provider as they are."""

    name: str = DEFAULT_MODEL
    base_url: str | None = None
    api_key: Secret | None = None
    max_tokens: PositiveInt | None = None
    window: PositiveInt | None = None
    effort: str | None = None
    silence: Duration = 300
    options: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value
