from pathlib import Path
from typing import TYPE_CHECKING

from wakeloop_triggers.cli.common import Config, Json, cli, note, print_json, print_text, to_json
from wakeloop_triggers.cli.connecting import with_client
from wakeloop_triggers.cli.options import ApprovalId, Url

if TYPE_CHECKING:
    from wakeloop.client import AsyncClient
    from wakeloop.runs import Approval


@cli.command
def approvals(*, as_json: Json = False, url: Url = None, config: Config = None) -> None:
    """List the tool calls that wait for a person."""
    from wakeloop_triggers.cli.wording import SHORT_ID, exactly, one_line, until

    found = with_client(url, config, lambda client: client.approvals())
    if as_json:
        print_json(found)
        return
    for each in found:
        tenant = f" · tenant {one_line(each.tenant)}" if each.tenant else ""
        lines = [
            f"{each.id[:SHORT_ID]}  {each.agent} wants to call {one_line(each.tool)}",
            f"run {each.run[:SHORT_ID]}{tenant} · expires in {until(each.expires_at)}",
            *exactly(each.arguments).split("\n"),
        ]
        print_text(f"\n{'':{SHORT_ID}}  ".join(lines) + "\n")
    hint = "Answer with `wakeloop approve ID` or `wakeloop reject ID`."
    note(hint if found else "Nothing waits for approval.")


@cli.command
def approve(
    approval: ApprovalId, /, *, as_json: Json = False, url: Url = None, config: Config = None
) -> None:
    """Let a waiting tool call run."""
    _answer(approval, True, None, as_json, url, config)


@cli.command
def reject(
    approval: ApprovalId,
    /,
    *,
    reason: str | None = None,
    as_json: Json = False,
    url: Url = None,
    config: Config = None,
) -> None:
    """Refuse a waiting tool call.

    Args:
        reason: What the model is told.
    """
    _answer(approval, False, reason, as_json, url, config)


def _answer(
    prefix: str, yes: bool, reason: str | None, as_json: bool, url: str | None, config: Path | None
) -> None:
    from wakeloop_triggers.cli.queries import find_approval

    async def answer(client: "AsyncClient") -> "Approval":
        approval = await find_approval(client, prefix)
        return await (client.approve(approval) if yes else client.reject(approval, reason))

    answered = with_client(url, config, answer)
    if as_json:
        print_json(answered)
    else:
        print_text(f"{answered.state}: {answered.tool} {to_json(answered.arguments)}")
