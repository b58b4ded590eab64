"""Child processes that take their descendants with them, even if this process is killed."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from typing import IO, Any

import psutil

from wakeloop.tools.base import ToolError
from wakeloop.tools.threads import in_thread

# Reads a process group's id, then waits for the end of a pipe that only this process holds.
_WATCHER = 'read group && { read _; kill -s KILL -- "-$group"; }'
_GONE = (ProcessLookupError, PermissionError, psutil.Error)


@asynccontextmanager
async def running(
    command: Sequence[str], folder: Path, env: Mapping[str, str], grace: float = 0, **streams: Any
) -> AsyncIterator[Popen[bytes]]:
    """Run a command in a session of its own, and kill all that it started when the block ends.

    With `grace`, it gets that many seconds to leave after its input ends, and again after SIGTERM.
    """
    with ExitStack() as starting:
        watcher = starting.enter_context(_spawn(["/bin/sh", "-c", _WATCHER], stdin=PIPE, env={}))
        child = _spawn(command, cwd=folder, env=env, **streams)
        assert watcher.stdin
        watcher.stdin.write(b"%d\n" % child.pid)
        starting.pop_all()
    try:
        yield child
    finally:
        await in_thread(lambda: _end(child, watcher, grace))


@asynccontextmanager
async def reading(
    pipe: IO[bytes] | None, limit: int = 2**16
) -> AsyncIterator[asyncio.StreamReader]:
    reader = asyncio.StreamReader(limit)
    protocol = asyncio.StreamReaderProtocol(reader)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, pipe)
    try:
        yield reader
    finally:
        transport.close()


def _spawn(command: Sequence[str], **options: Any) -> Popen[bytes]:
    # asyncio's subprocesses count as running while any descendant holds their pipes, and uvloop's
    # are given sockets, on which `> /dev/stderr` fails.
    options = {"stdin": DEVNULL, "stdout": DEVNULL, "stderr": DEVNULL, **options}
    try:
        return Popen(command, bufsize=0, start_new_session=True, **options)
    except OSError as error:
        raise ToolError(f"Cannot start {command[0]!r}: {error.strerror}.") from None


def _end(child: Popen[bytes], watcher: Popen[bytes], grace: float) -> None:
    family = _family(child.pid)  # Once the child has gone, those who left its session are lost.
    if child.stdin:
        child.stdin.close()
    if grace:
        for _ in ("end of input", "SIGTERM"):
            with suppress(TimeoutExpired):
                child.wait(grace)
            child.terminate()
        family |= _family(child.pid)
    _kill(child.pid, family)
    with watcher:
        watcher.kill()
    with suppress(TimeoutExpired):
        child.wait(5)


def _kill(leader: int, family: set[psutil.Process]) -> None:
    with suppress(*_GONE):
        os.killpg(leader, signal.SIGKILL)
    killed: set[psutil.Process] = set()
    for _ in range(10):  # A member of another group may have forked since it was found.
        for process in family:
            with suppress(*_GONE):
                process.kill()
        killed |= family
        if not (family := _family(leader) - killed):
            return


def _family(leader: int) -> set[psutil.Process]:
    """The members of a session and their descendants, whatever their process group."""
    found: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(*_GONE):
            if os.getsid(pid) == leader and (member := psutil.Process(pid)) not in found:
                found |= {member, *member.children(recursive=True)}
    return found
