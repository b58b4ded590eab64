"""With a plain key, requests skip the SDK's work for each call, and must be the same anyway."""

import os

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from wakeloop.config.models import ModelSettings
from wakeloop.messages import Message, Text
from wakeloop.models.base import ModelError, Prefix, Request
from wakeloop.models.registry import create_model

_PER_CALL = {"accept-encoding", "connection", "idempotency-key", "x-stainless-retry-count"}


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Team": "t"},
        {"Authorization": "Bearer the-gateways-own"},
        {"authorization": "Bearer the-gateways-own", "Anthropic-Version": "2023-06-01"},
    ],
)
async def test_the_direct_line_sends_what_the_sdk_would_and_a_proxy_is_honoured(headers):
    seen = []

    async def refuse(request):
        headers = {name.lower(): request.headers.getall(name) for name in request.headers}
        fixed = {k: v for k, v in headers.items() if k not in _PER_CALL and "timeout" not in k}
        seen.append((request.raw_path, fixed, await request.read()))
        return web.Response(status=502, text="<html>Bad gateway</html>")

    async def fault(url):
        model = create_model(ModelSettings(base_url=url, api_key="a-test-key", headers=headers))
        try:
            await model.reply(Request(Prefix("", []), [Message("user", [Text("Hi")])], 9), print)
        except ModelError as error:
            return error.fault, str(error)
        finally:
            await model.aclose()

    app = web.Application()
    app.router.add_post("/{rest:.*}", refuse)
    async with TestServer(app) as server:
        url = str(server.make_url("/gateway"))
        direct = await fault(url)
        os.environ.update(http_proxy=str(server.make_url("")), no_proxy="")
        through_sdk = await fault(url)

    assert direct == through_sdk
    assert direct[0] == "outage"
    assert seen[0][1:] == seen[1][1:]
    assert [path for path, *_ in seen] == ["/gateway/v1/messages", f"{url}/v1/messages"]
