"""/healthz and /readyz. They need no token, and say nothing about the work."""

from fastapi import FastAPI, Request, Response

from wakeloop.errors import StoreUnavailable
from wakeloop_triggers.api.wire import documented, refusal, reply
from wakeloop_triggers.service import Service


class Health(Service):
    def add_routes(self, http: FastAPI) -> None:
        http.get("/healthz", tags=["health"], **documented(dict[str, str]))(self.is_alive)
        http.get("/readyz", tags=["health"], **documented(dict[str, str]))(self.is_ready)

    async def is_alive(self) -> Response:
        """The process answers."""
        return reply({"status": "ok"})

    async def is_ready(self, request: Request) -> Response:
        """Redis answers, and under `wakeloop up` the worker is consuming."""
        supervisor = request.app.state.supervisor
        try:
            await self.app.store.check_format()
            if supervisor and not await supervisor.is_ready():
                return refusal(503, "The worker is not consuming yet.")
        except StoreUnavailable:
            return refusal(503, "Redis cannot be reached.")
        return reply({"status": "ok"})
