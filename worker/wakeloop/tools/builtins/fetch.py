"""The tool that gets a URL, and stays off private networks."""

import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from yarl import URL

from wakeloop.config.builtins import FetchSettings
from wakeloop.errors import describe
from wakeloop.messages import Media
from wakeloop.tools.base import Tool, ToolError
from wakeloop.tools.builtins.addresses import may_connect
from wakeloop.tools.builtins.contents import MAX_BYTES, MB, MEDIA_TYPES, as_media, check_size
from wakeloop.tools.functions import function_tool

MAX_REDIRECTS = 10
MAX_TEXT_BYTES = 2 * MB
_REDIRECTS = (301, 302, 303, 307, 308)


def fetch_tool(settings: FetchSettings) -> Tool:
    async def fetch(url: str) -> str | list[Media]:
        """GET an http or https URL. Returns its text, image or PDF."""
        try:
            return await _follow(URL(url.strip()), settings.private)
        except (aiohttp.ClientError, ValueError) as error:
            raise ToolError(f"The URL could not be fetched. {describe(error)}") from None

    return function_tool(fetch, timeout=settings.timeout, asks=True)


async def _follow(url: URL, listed: Sequence[str]) -> str | list[Media]:
    for hop in range(MAX_REDIRECTS + 1):
        async with _get(url, listed) as response:
            if response.status in _REDIRECTS and "Location" in response.headers:
                url = url.join(URL(response.headers["Location"]))
                continue
            if not response.ok:
                body = (await _read(response, 2000))[:2000].decode(errors="replace")
                raise ToolError(f"HTTP {response.status} {response.reason}\n{body}".strip())
            if response.content_type in MEDIA_TYPES.values():
                content = await _read(response, MAX_BYTES)
                check_size(len(content), "The response")
                return as_media(response.content_type, content)
            return (f"[Redirected to {url}]\n" if hop else "") + await _text(response)
    raise ToolError(f"The URL redirects more than {MAX_REDIRECTS} times.")


@asynccontextmanager
async def _get(url: URL, listed: Sequence[str]) -> AsyncIterator[aiohttp.ClientResponse]:
    """One request on its own connection, so that leave for one host never passes to another."""
    if url.scheme not in ("http", "https") or not (host := url.raw_host):
        raise ToolError("Only URLs that start with http:// or https:// can be fetched.")
    refusal = PermissionError(
        f"{host} has a private address. Only the operator can allow it, in fetch.private."
    )

    def open_socket(target: Any) -> socket.socket:
        # Checked here, neither a URL's spelling nor a second DNS answer can change the address.
        family, kind, protocol, _, address = target
        if not may_connect(host, address[0], listed):
            raise refusal
        return socket.socket(family, kind, protocol)

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(socket_factory=open_socket),
        headers={"User-Agent": "Wakeloop"},
        timeout=aiohttp.ClientTimeout(),
        trust_env=False,
    ) as session:
        try:
            async with session.get(url, allow_redirects=False) as response:
                yield response
        except aiohttp.ClientConnectorError as error:
            if str(refusal) in str(error.os_error):
                raise ToolError(str(refusal)) from None
            raise


async def _read(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """Stops soon after the limit, which counts bytes after decompression."""
    content = bytearray()
    while len(content) <= limit and (chunk := await response.content.read(2**16)):
        content += chunk
    return bytes(content)


async def _text(response: aiohttp.ClientResponse) -> str:
    content = await _read(response, MAX_TEXT_BYTES)
    try:
        text = content[:MAX_TEXT_BYTES].decode(response.charset or "utf-8", "replace")
    except LookupError:
        raise ToolError(f"The response is in an unknown charset, {response.charset}.") from None
    if "\0" in text[:8192]:
        raise ToolError(f"The response ({response.content_type}) is not text, an image or a PDF.")
    ending = f"\n[Cut at {MAX_TEXT_BYTES // MB} MB.]" if content[MAX_TEXT_BYTES:] else ""
    return text.removeprefix("\ufeff") + ending or f"[HTTP {response.status}, with no content.]"
