"""Stands between one process and Redis, to cut connections and to lose replies."""

import asyncio
from contextlib import suppress


class Proxy:
    def __init__(self, redis_port, random):
        self.connections = set()
        self.refusing = False
        self.loss, self.lost = 0, 0
        """The share of replies to lose, each with its connection, and how many were lost."""
        self._redis_port, self._random = redis_port, random

    async def start(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.url = f"redis://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/0"

    async def close(self):
        self._server.close()
        self.cut()
        while self.connections:
            await asyncio.sleep(0.01)

    def cut(self):
        for connection in list(self.connections):
            connection.transport.abort()

    async def _relay(self, commands, client):
        try:
            if not self.refusing:
                replies, redis = await asyncio.open_connection("127.0.0.1", self._redis_port)
                self.connections.add(client)
                await asyncio.gather(
                    self._copy(commands, redis), self._copy(replies, client, lossy=True)
                )
        except OSError:
            pass  # Redis is down, as the client now learns.
        finally:
            self.connections.discard(client)
            client.close()

    async def _copy(self, reader, writer, lossy=False):
        with suppress(OSError):
            while (data := await reader.read(2**16)) and not writer.is_closing():
                if lossy and self._random.random() < self.loss:
                    self.lost += 1
                    break
                writer.write(data)
        writer.close()
