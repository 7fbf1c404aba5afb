"""`web_fetch` and `web_search`. They work from the daemon's process, whatever the agent's back end."""

from typing import Annotated

from pydantic import Field

from swarm.core.errors import ToolError
from swarm.tools.context import Context
from swarm.tools.registry import tool


@tool(effect="read_only", toolset="web")
async def web_fetch(context: Context, url: str) -> str:
    """Fetch a web page or a text file over HTTP, as readable text."""
    from swarm.tools.web.fetch import fetch

    return await fetch(url, context.run.agent.web)


@tool(effect="read_only", toolset="web")
async def web_search(
    context: Context, query: Annotated[str, Field(min_length=1)], count: Annotated[int, Field(ge=1, le=20)] = 5
) -> str:
    """Search the web. Gives titles, addresses and snippets."""
    from swarm.tools.web.search import search

    if not (service := context.run.config.web_search):
        raise ToolError("No search service is configured under `web_search`.")
    return await search(query, count, service, context.run.agent.web)
