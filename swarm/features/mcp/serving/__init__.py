"""swarm as an MCP server. `methods` answers requests, which `routes` and `stdio` carry."""
