import sys
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from wakeloop.errors import InvalidInput, NotFound
from wakeloop_triggers.cli.common import Config, Json, cli, harmless, note, print_json, print_text
from wakeloop_triggers.cli.connecting import with_client
from wakeloop_triggers.cli.options import AgentName, Limit, SessionKey, Tenant, Url

if TYPE_CHECKING:
    from wakeloop.client import AsyncClient

_NOTHING = "No runs are stored under that name. See `wakeloop sessions`."

sessions = App(name="sessions", help="List, export and delete sessions.")
cli.command(sessions)


@sessions.default
def list_sessions(
    *,
    tenant: Tenant = None,
    limit: Limit = 20,
    as_json: Json = False,
    url: Url = None,
    config: Config = None,
) -> None:
    """List sessions, those used last first."""
    from wakeloop_triggers.cli.queries import latest_sessions
    from wakeloop_triggers.cli.tables import print_table
    from wakeloop_triggers.cli.wording import age

    found = with_client(url, config, lambda client: latest_sessions(client, limit, tenant))
    if as_json:
        print_json(found)
    elif found:
        header = ["SESSION", "AGENT", "TENANT", "RUNS", "AGE", "STATUS", "LAST PROMPT"]
        rows = [
            [s.session, s.agent, s.tenant or "-", s.runs, age(r.created_at), r.status, r.title]
            for s, r in ((s, s.latest) for s in found)
        ]
        if not any(s.tenant for s in found):
            header, rows = header[:2] + header[3:], [row[:2] + row[3:] for row in rows]
        print_table(header, rows, cut={"SESSION": 6, "AGENT": 2, "TENANT": 2, "LAST PROMPT": 3})
    else:
        note("No run has been given a session key yet.")


@sessions.command
def export(
    session: SessionKey = None,
    /,
    *,
    agent: AgentName = None,
    tenant: Tenant = None,
    url: Url = None,
    config: Config = None,
) -> None:
    """Print a session's runs and their events, or all of a tenant's, as JSON Lines."""
    if "" in (session, agent, tenant) or not (session or tenant):
        raise InvalidInput("Name a session, or a --tenant. No name may be empty.")

    async def download(client: "AsyncClient") -> None:
        query, line = {"session": session, "agent": agent, "tenant": tenant}, None
        async for line in client.lines("/v1/sessions/export", **query):
            shown = harmless(line.decode()).encode() if sys.stdout.isatty() else line
            sys.stdout.buffer.write(shown + b"\n")
        sys.stdout.buffer.flush()
        if line is None:
            raise NotFound(_NOTHING)

    with_client(url, config, download)


@sessions.command
def delete(
    session: SessionKey = None,
    /,
    *,
    agent: AgentName = None,
    tenant: Tenant = None,
    everything: Annotated[bool, Parameter(name="--all")] = False,
    yes: Annotated[bool, Parameter(name=("--yes", "-y"), help="Do not ask first.")] = False,
    as_json: Json = False,
    url: Url = None,
    config: Config = None,
) -> int:
    """Delete a session, or with --tenant and --all, all of a tenant's data.

    Args:
        everything: Delete all that is stored of the tenant.
    """
    from wakeloop_triggers.cli.wording import counted

    # A forgotten key, or an unset shell variable, must never widen what is deleted.
    if everything and tenant and session is None and agent is None:
        what, path, query = f"all of tenant {tenant!r}", "/v1/tenants", {}
    elif session and not everything and "" not in (agent, tenant):
        what = f"session {session!r}" + (f" of tenant {tenant!r}" if tenant else "")
        path, query = "/v1/sessions", {"session": session, "agent": agent}
    else:
        raise InvalidInput(
            "Name a session, or give only --tenant NAME --all. No name may be empty."
        )
    if not yes and not _agrees(f"Delete {what}? This cannot be undone."):
        note("Nothing was deleted.")
        return 1
    outcome = with_client(
        url, config, lambda client: client.request("DELETE", path, tenant=tenant, **query)
    )
    if session and not outcome["runs"]:
        raise NotFound(_NOTHING)
    words = f"deleted: {what}, with {counted(outcome['runs'], 'run')}"
    print_json(outcome) if as_json else print_text(words)
    return 0


def _agrees(question: str) -> bool:
    if not sys.stdin.isatty():
        raise InvalidInput("There is no terminal to ask on. Add --yes to delete without asking.")
    note(f"{question} [y/N] ", end="")
    return sys.stdin.readline().strip().lower() in ("y", "yes")
