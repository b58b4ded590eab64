"""Helpers for tests of the MCP client."""

import json
import sys
from contextlib import aclosing
from pathlib import Path

from support.tool_calls import call
from wakeloop.config.mcp import McpSettings
from wakeloop.messages import text_of
from wakeloop.tools.mcp import McpServer

SDK_SERVER = [sys.executable, str(Path(__file__).with_name("mcp_sdk_server.py"))]
RAW_SERVER = [sys.executable, str(Path(__file__).with_name("mcp_raw_server.py"))]


def connected(folder, **settings):
    return aclosing(McpServer("s", McpSettings(**settings), folder))


def offer(folder, *names, **schemas):
    """Set the tools that the raw server lists."""
    schemas = {name: {"type": "object"} for name in names} | schemas
    tools = [{"name": name, "inputSchema": schema} for name, schema in schemas.items()]
    (folder / "tools.json").write_text(json.dumps(tools))


async def find(server, name):
    return {tool.name: tool for tool in await server.tools()}[f"s__{name}"]


async def ask(server, tool, **arguments):
    return text_of(await call(await find(server, tool), arguments))
