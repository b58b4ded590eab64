"""Wakeloop over HTTP, for other systems. It imports neither pydantic, Redis nor Celery."""

from wakeloop.client.asynchronous import AsyncClient
from wakeloop.client.blocking import Client
from wakeloop.client.connection import AccessDenied, ServerUnavailable

__all__ = ["AccessDenied", "AsyncClient", "Client", "ServerUnavailable"]
