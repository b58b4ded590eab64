"""A server's socket. It is apart from the server, so that `up --reload` can keep it open."""

import errno
import socket

from wakeloop.errors import ConfigError


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OverflowError:
        problem = "a port is a number up to 65535. Try another --port."
    except OSError as error:
        option = "--port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "--host"
        problem = f"{(error.strerror or str(error)).partition(' (')[0]}. Try another {option}."
    raise ConfigError(f"Cannot listen on {host}:{port}: {problem}")
