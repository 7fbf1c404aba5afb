"""MCP servers. Only `wire` imports the `mcp` package, which is optional and slow to load."""
