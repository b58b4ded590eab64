"""The fetch tool. Only the loopback server that these tests start is ever asked for."""

import gzip

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from pydantic import ValidationError

from support.tool_calls import Builtins
from wakeloop.config.builtins import FetchSettings
from wakeloop.messages import Media
from wakeloop.tools.base import ToolError
from wakeloop.tools.builtins.addresses import may_connect

PAGES = {
    "/": {"text": "hello"},
    "/latin": {"body": b"caf\xe9", "content_type": "text/plain", "charset": "latin-1"},
    "/image": {"body": b"\0\0\0", "content_type": "image/png"},
    "/binary": {"body": b"\0\0\0"},
    "/missing": {"status": 404, "text": "Try elsewhere."},
    "/loop": {"status": 302, "headers": {"Location": "/loop"}},
}


@pytest.fixture
async def site():
    async def answer(request):
        server.requests.append(request)
        if request.path == "/go":
            return web.Response(status=302, headers={"Location": request.query["to"]})
        if request.path == "/bomb":
            headers = {"Content-Encoding": "gzip", "Content-Type": request.query["type"]}
            return web.Response(body=gzip.compress(b"a" * 12 * 2**20, 1), headers=headers)
        return web.Response(**PAGES[request.path])

    async with RawTestServer(answer, host="127.0.0.1") as server:
        server.requests = []
        yield server


@pytest.fixture
def get(site, tmp_path):
    def get(path, host="127.0.0.1", private=("127.0.0.1",)):
        tools = Builtins(tmp_path, fetch={"private": private})
        return tools.fetch(url=f"http://{host}:{site.port}{path}")

    return get


async def test_text_images_and_redirects_come_through(get, site):
    assert await get("/latin") == "café"
    assert await get("/image") == [Media("image/png", "AAAA")]
    assert await get("/go?to=/") == f"[Redirected to http://127.0.0.1:{site.port}/]\nhello"
    assert await get("/bomb?type=text/plain") == "a" * 2 * 2**20 + "\n[Cut at 2 MB.]"


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("/missing", "HTTP 404 Not Found\nTry elsewhere."),
        ("/binary", "not text"),
        ("/loop", "more than 10 times"),
        ("/bomb?type=application/pdf", "limit of 10 MB"),
        ("/go?to=gopher:x", "Only URLs that start with http"),
    ],
)
async def test_failures_say_why(get, path, reason):
    with pytest.raises(ToolError, match=reason):
        await get(path)


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433", "127.1", "0x7f.0.0.1"]
)
async def test_no_spelling_reaches_an_unlisted_private_address(get, site, host):
    with pytest.raises(ToolError, match=r"private address|not a canonical"):
        await get("/", host, private=[])
    assert not site.requests


async def test_a_listed_host_cannot_redirect_to_an_unlisted_one(get, site):
    with pytest.raises(ToolError, match=r"127\.0\.0\.1 has a private address"):
        await get(f"/go?to=http://127.0.0.1:{site.port}/", "localhost", private=["LocalHost"])
    assert [request.path for request in site.requests] == ["/go"]


async def test_proxies_and_netrc_in_the_environment_are_ignored(get, site, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{site.port}")
    monkeypatch.setenv("no_proxy", "")
    assert await get("/") == "hello"
    assert site.requests[0].raw_path == "/"  # A proxy would be sent the whole URL.
    assert "Authorization" not in site.requests[0].headers


def test_only_global_addresses_are_public():
    private = """0.0.0.0 10.1.2.3 100.64.0.1 127.9.9.9 169.254.169.254 172.16.0.1 192.0.0.192
        192.168.1.1 198.18.0.1 224.0.0.1 255.255.255.255 168.63.129.16 :: ::1 ::10.0.0.1
        ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1 fc00::1 fe80::1%lo
        fec0::1 ff0e::1"""
    public = ["8.8.8.8", "::ffff:8.8.8.8", "64:ff9b::8.8.8.8", "2606:4700::1111"]
    assert [a for a in [*private.split(), *public] if may_connect("host", a, [])] == public


def test_listing_allows_only_what_is_listed():
    listed = FetchSettings(private=["10.1.0.0/16", "fd00::1", "Wiki.Internal"]).private
    assert may_connect("any", "10.1.2.3", listed)
    assert may_connect("any", "fd00::1", listed)
    assert may_connect("wiki.internal.", "192.168.0.1", listed)
    assert not may_connect("any", "10.2.0.1", listed)
    assert not may_connect("not.wiki.internal", "192.168.0.1", listed)


@pytest.mark.parametrize("entry", ["http://wiki", "wiki:8080", "10.0.0.0/33", "10.1", "*", ""])
def test_a_wrong_entry_shows_the_right_form(entry):
    with pytest.raises(ValidationError, match="not a host or a network"):
        FetchSettings(private=[entry])
