"""`wakeloop up --reload`: holds the port, and replaces the server behind it after an edit.

Each version is a process of its own (version.py), as Python cannot forget a module. The new one
is serving before the old one is told to stop, and the two share the store like any replicas.
"""

import asyncio
import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import watchfiles

from wakeloop_triggers.cli.common import note

_NOT_THE_USERS = "site-packages", "node_modules", "__pycache__"


class Version:
    """Its standard input is a socket: it writes a line once it serves, and stops at the end."""

    def __init__(self, process: asyncio.subprocess.Process, lifeline: socket.socket) -> None:
        self.process, self._lifeline = process, lifeline
        self.ended = asyncio.create_task(process.wait())
        self.ended.add_done_callback(lambda _: self.stop())  # Its children may hold the socket.
        self.files: set[Path] = set()
        """The further files that it read at its start."""

    async def serves(self) -> bool:
        said = b""
        while not said.endswith(b"\n"):
            if not (more := await asyncio.get_running_loop().sock_recv(self._lifeline, 2**16)):
                return False
            said += more
        self.files = {Path(os.fsdecode(name)) for name in said[:-1].split(b"\0")}
        return True

    def stop(self) -> None:
        with suppress(OSError):  # It has ended.
            self._lifeline.shutdown(socket.SHUT_RDWR)


class Reloader:
    """It never loads the project itself, so that its environment keeps no old `.env`."""

    def __init__(self, config: Path | None, listener: socket.socket, arguments: list[str]) -> None:
        named = config or os.environ.get("WAKELOOP_CONFIG")
        self._file = Path(named or "wakeloop.toml").absolute()
        self._folder = self._file.parent.resolve()
        self._listener, self._arguments = listener, [str(config or ""), *arguments]
        self._versions: list[Version] = []
        self._current: Version | None = None
        self._stopping, self._edited = asyncio.Event(), asyncio.Event()
        self._exit_code = 0

    async def run(self) -> int:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)
        watching = asyncio.create_task(self._watch())
        try:
            self._rely_on(first := await self._start())
            if await first.serves():
                note(f"Watching {self._folder} for edits.")
            while await self._edited.wait() and not self._stopping.is_set():
                self._edited.clear()
                await self._replace()
        finally:
            self._stop()
            await asyncio.gather(watching, *(version.ended for version in self._versions))
        return self._exit_code

    async def _replace(self) -> None:
        new = await self._start()
        if await new.serves() and (old := self._current):
            self._rely_on(new)
            old.stop()
            note("Reloaded.")
        elif not self._stopping.is_set():
            note("Not reloaded. The last version that worked goes on.")

    def _rely_on(self, version: Version) -> None:
        self._current = version
        version.ended.add_done_callback(lambda _: self._on_exit(version))

    async def _start(self) -> Version:
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        port = self._listener.fileno()
        command = [sys.executable, "-P", "-m", "wakeloop_triggers.cli.version", str(port)]
        with theirs:  # In its own session, so that Ctrl-C reaches it only through this process.
            process = await asyncio.create_subprocess_exec(
                *command,
                *self._arguments,
                stdin=theirs.fileno(),
                pass_fds=[port],
                start_new_session=True,
            )
        self._versions = [each for each in self._versions if not each.ended.done()]
        self._versions.append(version := Version(process, ours))
        if self._stopping.is_set():
            version.stop()
        return version

    async def _watch(self) -> None:
        try:
            async for _ in watchfiles.awatch(
                self._folder,
                watch_filter=lambda _, path: self._matters(Path(path)),
                stop_event=self._stopping,
                ignore_permission_denied=True,
            ):
                self._edited.set()
        except OSError as error:
            note(f"Edits are not followed, as {self._folder} cannot be watched: {error}")

    def _matters(self, path: Path) -> bool:
        inside = os.path.relpath(path, self._folder)
        if inside in (self._file.name, ".env") or (self._current and path in self._current.files):
            return True
        hidden = any(part[0] == "." or part in _NOT_THE_USERS for part in Path(inside).parts)
        return path.suffix == ".py" and not hidden

    def _on_exit(self, version: Version) -> None:
        if version is self._current and not self._stopping.is_set():
            code = version.ended.result()
            self._exit_code = code if code >= 0 else 1
            self._stop()

    def _on_signal(self) -> None:
        """A second one makes the workers give up their open steps."""
        for version in self._versions if self._stopping.is_set() else ():
            with suppress(ProcessLookupError):
                version.process.terminate()
        self._stop()

    def _stop(self) -> None:
        self._stopping.set()
        self._edited.set()
        for version in self._versions:
            version.stop()
