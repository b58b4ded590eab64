from collections.abc import Iterator
from typing import Any

from wakeloop_triggers.cli.common import Config, Json, cli, print_json, print_text
from wakeloop_triggers.cli.connecting import with_client
from wakeloop_triggers.cli.options import Url


@cli.command
def status(*, as_json: Json = False, url: Url = None, config: Config = None) -> None:
    """Show workers, queues, and whatever needs attention."""
    from wakeloop_triggers.cli.tables import print_table
    from wakeloop_triggers.cli.wording import span

    fleet = with_client(url, config, lambda client: client.request("GET", "/v1/status"))
    if as_json:
        print_json(fleet)
        return
    if concerns := [f"! {concern}" for concern in _concerns(fleet)]:
        print_text("\n".join([*concerns, ""]))
    counts = [f"{count:,} {name}" for name, count in fleet["runs"].items() if count]
    print_text(f"Runs: {', '.join(counts) or 'none'}\n")
    queues = [
        (
            q["name"],
            f"{q['depth']:,}",
            span(q["oldest_seconds"]) if q["depth"] else "-",
            q["workers"],
        )
        for q in fleet["queues"]
    ]
    print_table(("QUEUE", "READY", "OLDEST", "WORKERS"), queues, cut={"QUEUE": 1})
    if workers := [_worker(worker) for worker in fleet["workers"]]:
        print()
        header = "WORKER", "PID", "STATE", "BUSY", "QUEUES"
        print_table(header, workers, cut={"WORKER": 2, "QUEUES": 1})


def _worker(worker: dict[str, Any]) -> tuple[object, ...]:
    state = "consuming" if worker["consuming"] else "not consuming"
    busy = f"{worker['open_runs']}/{worker['slots']}"
    return worker["name"], worker["pid"], state, busy, ",".join(worker["queues"])


def _concerns(fleet: dict[str, Any]) -> Iterator[str]:
    from wakeloop_triggers.cli.wording import counted, one_line

    if not fleet["workers"]:
        yield "No worker is running. `wakeloop up` starts one."
    for queue in fleet["queues"]:
        if fleet["workers"] and queue["depth"] and not queue["workers"]:
            yield f"No worker takes queue {queue['name']}: {counted(queue['depth'], 'run')} ready."
    if approvals := fleet["open_approvals"]:
        yield f"{counted(approvals, 'approval')} open. See `wakeloop approvals`."
    for hold in fleet["holds"]:
        yield f"{counted(hold['runs'], 'run')} held: {one_line(hold['reason'])}"
    if failed := fleet["failed_deliveries"]:
        yield f"{counted(failed, 'message')} could not be delivered. The console lists them."
