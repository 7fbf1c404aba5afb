"""`swarm search`."""

from typing import Annotated

import typer

from swarm.cli.common import call, note, say, say_json
from swarm.cli.options import AsJson
from swarm.core.text import valid
from swarm.memory.search import as_text


def search(
    query: Annotated[list[str], typer.Argument(help="Any words. Put -- before one that starts with a hyphen.")],
    agent: Annotated[str | None, typer.Option(help="Only this agent's transcripts.")] = None,
    since: Annotated[str | None, typer.Option(help="From this ISO date or time.")] = None,
    until: Annotated[str | None, typer.Option(help="Up to and including this ISO date, or up to this time.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=200, help="The most hits.")] = 10,
    around: Annotated[int, typer.Option(min=0, max=10, help="Messages to show on each side of a hit.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Search every transcript, best hits first."""
    words = valid(" ".join(query))
    hits = call("memory.search", query=words, agent=agent, since=since, until=until, limit=limit, around=around)
    if as_json:
        say_json(hits)
    elif hits:
        say(as_text(hits))
    else:
        note("Nothing matches.")
