"""Python functions, MCP servers and built-ins, all as one kind of tool."""
