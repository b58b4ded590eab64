"""An agent's `workspace`, `shell` and `fetch` tables."""

from wakeloop.config.values import LocalPath, Section


class WorkspaceSettings(Section):
    path: LocalPath | None = None
    prepare: str | None = None


class ShellSettings(Section):
    env: dict[str, str] = {}
    sandbox: list[str] = []


class FetchSettings(Section):
    private: list[str] = []
