"""Adds a delivery to a Redis stream, on our own server or on another."""

from contextlib import AsyncExitStack

from wakeloop.post.delivery.entries import Destination
from wakeloop.post.delivery.message import Message, Undelivered
from wakeloop.store.address import Address
from wakeloop.store.link import Link
from wakeloop.store.outbox import append_to_stream
from wakeloop.store.store import Store


async def send(destination: Destination, message: Message, store: Store) -> None:
    settings, link, stream = destination.settings, store.link, destination.address
    if stream.startswith(link.prefix):
        raise Undelivered(f"Keys that start with {link.prefix!r} are Wakeloop's own.", final=True)
    async with AsyncExitStack() as stack:
        if settings.url:
            link = Link(Address(settings.url.get_secret_value(), store.address.namespace))
            stack.push_async_callback(link.aclose)
        await append_to_stream(link, stream, settings.max_length, message.id, message.encode())
