"""What the agent must say about each ticket. A reply that does not fit is sent back to it."""

from typing import Literal

from pydantic import BaseModel, Field


class Classification(BaseModel):
    topic: Literal["billing", "bug", "account", "feature", "other"]
    urgent: bool
    summary: str = Field(max_length=120, description="One sentence, in English.")
