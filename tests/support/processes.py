"""Real processes for tests, and waiting on conditions."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil


def eventually(condition, timeout=40):
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        time.sleep(0.03)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def serving(command, port, **options):
    """Run a server until the block ends."""
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            eventually(lambda: process.poll() is not None or is_listening(port))
            assert process.poll() is None, f"{command[0]} exited with {process.returncode}"
            yield process
        finally:
            process.kill()
