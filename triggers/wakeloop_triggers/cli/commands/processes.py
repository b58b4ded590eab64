from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from wakeloop_triggers.cli.common import Config, cli, note

Host = Annotated[str, Parameter(help="The address to listen on.")]
Port = Annotated[int, Parameter(help="The port to listen on.")]
Concurrency = Annotated[
    int, Parameter(help="How many runs at once.", validator=validators.Number(gte=1, lte=50_000))
]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"], Parameter(help="The least that is logged.")
]


@cli.command
def up(
    *,
    host: Host = "127.0.0.1",
    port: Port = 8420,
    concurrency: Concurrency = 100,
    log_level: LogLevel = "info",
    config: Config = None,
) -> None:
    """Run everything on this machine: the server, and a worker."""
    _serve(config, host, port, concurrency, log_level)


@cli.command
def serve(
    *,
    host: Host = "127.0.0.1",
    port: Port = 8420,
    log_level: LogLevel = "info",
    config: Config = None,
) -> None:
    """Run HTTP, schedules and notifications, with no worker."""
    _serve(config, host, port, None, log_level)


@cli.command
def worker(
    *,
    concurrency: Concurrency = 100,
    queue: tuple[str, ...] = (),
    health_port: int | None = None,
    health_host: str = "127.0.0.1",
    log_level: LogLevel = "info",
    config: Config = None,
) -> None:
    """Run a Celery worker.

    Args:
        queue: Take only the agents routed to this queue. May be repeated.
        health_port: Answer /healthz and /readyz on this port.
        health_host: The address to answer them on.
    """
    from wakeloop.config.loading import load_settings
    from wakeloop.runtime.worker import Worker, run_process

    settings = load_settings(config)
    _observe(log_level)
    health = (health_host, health_port) if health_port else None
    run_process(Worker(settings).consume(concurrency, queue, health=health))


@cli.command
def check(*, config: Config = None) -> None:
    """Validate the configuration. It needs no server and no key."""
    from wakeloop.app import Wakeloop
    from wakeloop.messages import Usage
    from wakeloop_triggers.server import SERVICES

    app = Wakeloop.load(config)
    for service in SERVICES:
        service(app)
    for name, agent in app.roster.agents.items():
        if agent.model.cost(Usage()) is None:
            note(f"Agent {name!r}: no price is known for its model, so limits.tokens bounds it.")
    print(f"{app.settings.file or 'With no wakeloop.toml, the default configuration'} is valid.")


def _serve(config: Path | None, host: str, port: int, slots: int | None, log_level: str) -> None:
    import uvloop

    from wakeloop.app import Wakeloop
    from wakeloop_triggers.server import Server

    app = Wakeloop.load(config)
    _observe(log_level)
    if slots:
        _ = app.roster  # A mistake should stop `up`, not restart its worker for ever.
    server = Server(app, host, port, slots)
    note(f"Wakeloop is listening on {server.url}")
    uvloop.run(server.serve_until_signalled())


def _observe(log_level: str) -> None:
    import os

    from wakeloop.post.logs import configure_logging
    from wakeloop.post.telemetry import configure_telemetry

    os.environ["WAKELOOP_LOG_LEVEL"] = log_level  # For the workers that this process starts.
    configure_logging(log_level)
    configure_telemetry()
