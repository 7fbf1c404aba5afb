"""`swarm cancel`, `swarm resume` and `swarm steer`."""

from typing import Annotated

import typer

from swarm.cli.common import call, note, say, say_json, start_time
from swarm.cli.options import AsJson, Attach, BusUrl, Iterations, RunId
from swarm.client.files import attached
from swarm.core.errors import Refused
from swarm.core.text import Json, counted

OneRun = Annotated[str | None, typer.Argument(metavar="[ID]", help="The run's id. Or give filters.")]
OfAgent = Annotated[list[str] | None, typer.Option("--agent", help="Only this agent's. May be repeated.")]
OfUser = Annotated[
    list[str] | None, typer.Option("--user", help="Only this user's, under all their accounts. May be repeated.")
]
Every = Annotated[bool, typer.Option("--all", help="All top-level runs that pass the other filters, if any.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the ids that the filters select, and change nothing.")]


def cancel(
    id: OneRun = None,
    agent: OfAgent = None,
    user: OfUser = None,
    cause: Annotated[list[str] | None, typer.Option(help="Only those that wait for this, such as model.")] = None,
    since: Annotated[str | None, typer.Option(help="Only those submitted since: 2h, or an ISO time.")] = None,
    every: Every = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    bus: BusUrl = None,
) -> None:
    """Stop a run and all below it. Its session stays usable."""
    if filters := _filters(id, agent, user, cause, since, every, dry_run):
        _say_many(call("bulk.cancel", bus=bus, **filters), "cancelled", dry_run, as_json)
    else:
        _say_status(call("cancel", bus=bus, id=id), as_json)


def resume(
    id: OneRun = None,
    iterations: Iterations = None,
    agent: OfAgent = None,
    user: OfUser = None,
    cause: Annotated[list[str] | None, typer.Option(help="Only those that ended with this cause.")] = None,
    since: Annotated[str | None, typer.Option(help="Only those that ended since: 2h, or an ISO time.")] = None,
    every: Every = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    bus: BusUrl = None,
) -> None:
    """Continue an exhausted or failed top-level run with a fresh allowance."""
    if filters := _filters(id, agent, user, cause, since, every, dry_run):
        _say_many(call("bulk.resume", bus=bus, iterations=iterations, **filters), "resumed", dry_run, as_json)
    else:
        _say_status(call("resume", bus=bus, id=id, iterations=iterations), as_json)


def steer(
    id: RunId,
    text: Annotated[str, typer.Argument(help="The message.")],
    attach: Attach = None,
    as_json: AsJson = False,
    bus: BusUrl = None,
) -> None:
    """Put a message before a run's next turn. One that comes too late is refused."""
    _say_status(call("steer", bus=bus, id=id, text=text, **attached(attach)), as_json)


def _filters(
    id: str | None,
    agent: list[str] | None,
    user: list[str] | None,
    cause: list[str] | None,
    since: str | None,
    every: bool,
    dry_run: bool,
) -> Json | None:
    """None if one run is meant."""
    filtered = every or agent or user or cause or since is not None
    if id is not None and (filtered or dry_run):
        raise Refused("Give an id, or else filters. --dry-run goes with filters.")
    if id is None and not filtered:
        raise Refused("Give a run's id, or --agent, --user, --cause, --since or --all.")
    if not filtered:
        return None
    start = None if since is None else start_time(since)
    return {"agents": agent or [], "users": user or [], "causes": cause or [], "since": start, "dry_run": dry_run}


def _say_status(result: Json, as_json: bool) -> None:
    if as_json:
        say_json(result)
    else:
        say(f"{result['id']} {result['status']}")


def _say_many(done: Json, verb: str, dry_run: bool, as_json: bool) -> None:
    if as_json:
        say_json(done)
        return
    if done["runs"]:
        say("\n".join(done["runs"]))
    for why in done["skipped"].values():
        note(f"Skipped: {why}")
    if done["hint"]:
        note(done["hint"])
    note(f"{counted(len(done['runs']), 'run')} {'would be ' if dry_run else ''}{verb}.")
