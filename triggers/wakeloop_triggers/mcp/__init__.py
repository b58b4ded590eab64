"""Offers the agents as tools to MCP clients."""
