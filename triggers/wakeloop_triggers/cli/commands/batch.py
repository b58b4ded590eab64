import sys
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter, validators

from wakeloop_triggers.cli.common import Config, Json, cli, harmless, note, print_json
from wakeloop_triggers.cli.options import Url

Wait = Annotated[bool, Parameter(help="Wait for the end, and exit 1 unless every job succeeded.")]

batch = App(name="batch", help="Look at, cancel and retry batches of jobs.")
cli.command(batch)


@batch.command(name="list")
def list_batches(
    *,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 20,
    as_json: Json = False,
    url: Url = None,
    config: Config = None,
) -> None:
    """The newest batches."""
    from wakeloop_triggers.jobs import terminal

    page = terminal.connected(url, config, lambda wakeloop: wakeloop.batches(size=limit))
    if as_json:
        print_json(page.items)
        return
    if not page.items:
        note("There are no batches yet.")
    for found in page.items:
        terminal.show(found, as_json=False)


@batch.command
def status(
    id: str, /, *, wait: Wait = False, as_json: Json = False, url: Url = None, config: Config = None
) -> int:
    """A batch's counts."""
    return _act("get", id, wait, as_json, url, config)


@batch.command
def cancel(id: str, /, *, as_json: Json = False, url: Url = None, config: Config = None) -> int:
    """Cancel a batch's unfinished runs."""
    return _act("cancel", id, False, as_json, url, config)


@batch.command
def retry(
    id: str, /, *, wait: Wait = False, as_json: Json = False, url: Url = None, config: Config = None
) -> int:
    """Submit a batch's failed jobs again."""
    return _act("retry", id, wait, as_json, url, config)


@batch.command
def results(
    id: str, /, *, format: Literal["jsonl", "csv"] = "jsonl", url: Url = None, config: Config = None
) -> None:
    """Print every line's result, in the order of the input."""
    from wakeloop_triggers.jobs import terminal
    from wakeloop_triggers.jobs.results import written

    async def download(wakeloop: Any) -> None:
        found = wakeloop.batch(id)
        if not (now := await found.get()).ended:
            note(f"The batch has not ended: {now.counts.pending:,} jobs are pending.")
        async for chunk in written(found.results(), format):
            shown = harmless(chunk.decode()).encode() if sys.stdout.isatty() else chunk
            sys.stdout.buffer.write(shown)
        sys.stdout.buffer.flush()

    terminal.connected(url, config, download)


def _act(action: str, id: str, wait: bool, as_json: bool, url: Url, config: Config) -> int:
    from wakeloop_triggers.jobs import terminal

    async def act(wakeloop: Any) -> int:
        found = wakeloop.batch(id)
        by = {} if action == "get" else terminal.signed(found, "by")
        now = await getattr(found, action)(**by)
        now = await terminal.follow(wakeloop, found) if wait else now
        terminal.show(now, as_json)
        return terminal.exit_code(now) if wait else 0

    return terminal.connected(url, config, act)
