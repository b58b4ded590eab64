"""A real `wakeloop` process on a terminal of its own."""

import os
import pty
import re
import termios
import threading
from contextlib import suppress

from support.processes import eventually


class Terminal:
    """80 columns by 24 lines. `raw` is all that was written to it."""

    def __init__(self, project, *arguments):
        self._keyboard, screen = pty.openpty()
        termios.tcsetwinsize(screen, (24, 80))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), screen)
        env = {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"}
        self.process, self._bytes = project.start(*arguments, env=env, **streams), b""
        os.close(screen)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def raw(self):
        return self._bytes.decode(errors="replace")

    @property
    def text(self):
        """Without colours."""
        return re.sub(r"\x1b\[[\d;]*m", "", self.raw).replace("\r\n", "\n")

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def expect(self, words):
        eventually(lambda: words in self.text or not self._reader.is_alive(), timeout=90)
        assert words in self.text, self.text

    def finish(self, code=0):
        assert self.process.wait(90) == code, self.text
        self._reader.join(90)
        return self.text

    def _read(self):
        with suppress(OSError), os.fdopen(self._keyboard, "rb", buffering=0) as screen:
            while chunk := screen.read(2**16):
                self._bytes += chunk
