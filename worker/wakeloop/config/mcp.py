"""An `[mcp.NAME]` table: a server whose tools agents can list."""

from wakeloop.config.values import Section


class McpSettings(Section):
    command: list[str] | None = None
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
