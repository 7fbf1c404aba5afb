"""`swarm export`."""

import asyncio
from datetime import datetime
from typing import Annotated, Any

import typer

from swarm.cli.common import call, configured_zone, note, say_json
from swarm.client import Client
from swarm.core.errors import NotFound, Refused


def export(
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Only the session of this run.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's sessions.")] = None,
    session: Annotated[str | None, typer.Option(help="Only sessions of this name.")] = None,
    since: Annotated[str | None, typer.Option(help="Only sessions in use since this ISO date or time.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Changes nothing: the output is always JSON Lines.")] = False,
) -> None:
    """Print sessions as JSON Lines, oldest first: one a line, with its runs and all its messages."""
    if id is not None:
        if agent or session:
            raise Refused("A run's id already names a session. Leave out --agent and --session.")
        id = call("show", id=id)["id"]
    if asyncio.run(_print(run=id, agent=agent, session=session, since=None if since is None else _time(since))):
        return
    if session and not since:
        raise NotFound(f"There is no session {session[:200]!r}. `swarm show ID` names a run's session.")
    note("There is no session to export.")


async def _print(**filters: Any) -> int:
    count = 0
    async with Client() as client:
        async for session in client.stream("observe.export", **filters):
            say_json(session)
            if unreadable := session.get("unreadable"):
                note(f"warning: {unreadable} of the entries of session {session['session']} cannot be read.")
            count += 1
    return count


def _time(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text.strip())
        return moment.replace(tzinfo=moment.tzinfo or configured_zone()).timestamp()
    except (ValueError, OverflowError):
        raise Refused(f"--since: {text[:50]!r} is not a date. Write 2026-01-31 or 2026-01-31T09:00.") from None
