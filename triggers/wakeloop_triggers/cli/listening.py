"""A server's socket. It is apart from the server, so that `up --reload` can keep it open."""

import socket

from wakeloop.errors import ConfigError


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise ConfigError(f"Cannot listen on {host}:{port}: {error}. Try another --port.") from None
