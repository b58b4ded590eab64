"""One version of the project under `wakeloop up --reload`. reloading.py starts it.

Arguments: the listening socket's descriptor, the configuration file or "", the host, the
number of slots, and a log level.
"""

import asyncio
import os
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

import uvloop

from wakeloop_triggers.cli import exit_with
from wakeloop_triggers.cli.serving import make_server
from wakeloop_triggers.server import Server


def main(descriptor: str, config: str, host: str, slots: str, log_level: str) -> None:
    listener = socket.socket(fileno=int(descriptor))
    listener.set_inheritable(False)
    file = Path(config) if config else None
    uvloop.run(_serve(make_server(file, host, listener, int(slots), log_level)))


async def _serve(server: Server) -> None:
    loop, settings, lifeline = asyncio.get_running_loop(), server.app.settings, sys.stdin.fileno()

    def stop_at_its_end() -> None:
        with suppress(OSError):
            os.read(lifeline, 1)
        loop.call_soon_threadsafe(server.stop)

    def report() -> None:
        schemas = (agent.output for agent in settings.agents.values() if agent.output)
        names = (os.fsencode((settings.folder / name).resolve()) for name in schemas)
        with suppress(BrokenPipeError):
            os.write(lifeline, b"\0".join(names) + b"\n")

    threading.Thread(target=stop_at_its_end, daemon=True).start()
    await server.serve_until_signalled(report)


if __name__ == "__main__":
    exit_with(lambda: main(*sys.argv[1:]))
