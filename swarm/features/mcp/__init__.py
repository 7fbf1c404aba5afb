"""The tools of MCP servers, and in `serving`, agents as the tools of one."""

from swarm.core.feature import Feature

FEATURE = Feature(
    __name__,
    commands={"mcp": ("commands", "Serve agents as MCP tools, or log in to a server.")},
    routes="serving.routes",
)
