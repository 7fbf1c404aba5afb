"""`web_fetch` and `web_search`. They work from the daemon's process, whatever the agent's back end."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from swarm.agent.act import RunContext
from swarm.agent.files import wanted_by
from swarm.config.root import Config
from swarm.core.errors import ToolError
from swarm.daemon.wiring import Wiring
from swarm.tools.context import Context
from swarm.tools.reading import Choice
from swarm.tools.registry import Output, Tool, Toolbox, tool


@tool(effect="read_only", toolset="web")
async def web_fetch(
    context: RunContext, url: str, pages: Choice = "", sheet: Choice = "", as_images: bool = False
) -> Output:
    """Fetch a web page as text, main content first; or a text file, PDF, DOCX, XLSX or image. It runs no scripts.

    Args:
        pages: Of a PDF or TIFF, such as 2-5
    """
    from swarm.features.web.fetch import fetch

    return await fetch(url, context.run.agent.web, wanted_by(context.run, pages, sheet, as_images))


@tool(effect="read_only", toolset="web")
async def web_search(
    context: Context, query: Annotated[str, Field(min_length=1)], count: Annotated[int, Field(ge=1, le=20)] = 5
) -> str:
    """Search the web. Gives titles, addresses and snippets."""
    from swarm.features.web.search import search

    if not (service := context.run.config.web_search):
        raise ToolError("No search service is configured under `web_search`.")
    return await search(query, count, service, context.run.agent.web)


def tools(config: Config) -> list[Tool]:
    fetch = web_fetch.hiding("as_images")  # a page that needs it says so
    offered = [fetch, web_search] if config.web_search else [fetch]
    return [replace(each, untrusted=("web",)) for each in offered]


def check(config: Config, toolbox: Toolbox) -> None:
    for name, agent in config.agents.items():
        if "web_search" in (agent.tools or ()) and "web_search" not in toolbox.names:
            message = "web_search needs a service: add `web_search: {provider: searxng, url: ...}` at the top level"
            raise config.document.error(("agents", name, "tools"), message)


WIRING = Wiring(tools=tools, check=check)
