"""An MCP server built on the SDK. It speaks stdio, or HTTP if it is given a port."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from starlette.responses import Response

server = MCPServer("sample")


@server.tool()
def echo(text: str) -> str:
    """Say it back."""
    return text


@server.tool()
async def count(context: Context) -> str:
    for done in (1, 2):
        await context.report_progress(done, 2, f"step {done}")
    await wait_for("seen")
    return "counted"


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(lambda: "new", name="added")
    await context.notify_tools_changed()
    return "grown"


@server.tool()
async def wait_for(name: str) -> str:
    Path(f"awaiting-{name}").touch()
    while not Path(name).exists():
        await asyncio.sleep(0.02)
    return str(os.getpid())


@server.tool()
def start_children(detach: bool = True) -> str:
    sleep = ["sleep", "600"]
    children = [subprocess.Popen(sleep, start_new_session=apart) for apart in (False, detach)]
    return json.dumps([os.getpid(), *(child.pid for child in children)])


@server.tool()
def die() -> str:
    with Path("deaths").open("a") as file:
        file.write("x")
    os._exit(3)


def with_token(app):
    async def guarded(scope, receive, send):
        if scope["type"] == "http" and (b"authorization", b"Bearer open") not in scope["headers"]:
            return await Response(status_code=401)(scope, receive, send)
        return await app(scope, receive, send)

    return guarded


if __name__ == "__main__":
    if sys.argv[1:]:
        app = with_token(server.streamable_http_app())
        uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
    else:
        server.run()
