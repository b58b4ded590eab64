"""The tools of MCP servers, over stdio or streamable HTTP."""

from wakeloop.tools.mcp.server import McpServer

__all__ = ["McpServer"]
