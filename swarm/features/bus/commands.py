"""`swarm dead`."""

from typing import Annotated, Any

import typer

from swarm.cli.common import call, clock_time, note, say, say_json, say_table
from swarm.cli.options import AsJson, group
from swarm.core.errors import ConfigError, Refused
from swarm.core.text import Json, excerpt

Letters = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="As `swarm dead list` shows them.")]
Every = Annotated[bool, typer.Option("--all", help="Every dead letter.")]

dead = group("List, retry and drop messages that were refused as tasks.")


@dead.command("list")
def list_letters(as_json: AsJson = False) -> None:
    """List the dead letters, newest first."""
    letters = call("bus.dead")
    if as_json:
        say_json(letters)
    else:
        say_table(("ID", "AGENT", "ARRIVED", "PAYLOAD", "REASON"), map(_row, letters))


@dead.command()
def retry(
    ids: Letters = None,
    every: Every = False,
    agent: Annotated[str | None, typer.Option(help="Give them to this agent instead.")] = None,
    as_json: AsJson = False,
) -> None:
    """Submit dead letters again, and print their runs' ids. One that is refused again stays."""
    _each("bus.retry", ids, every, as_json, agent=agent)


@dead.command()
def drop(ids: Letters = None, every: Every = False, as_json: AsJson = False) -> None:
    """Delete dead letters."""
    _each("bus.drop", ids, every, as_json)


def _each(op: str, ids: list[str] | None, every: bool, as_json: bool, **fields: Any) -> None:
    if bool(ids) == every:
        raise ConfigError("Name the dead letters, or give --all.")
    chosen, done = ids or [letter["id"] for letter in reversed(call("bus.dead"))], []
    for id in chosen:
        try:
            done.append(call(op, id=id, **fields))
        except Refused as error:
            note(f"{id}: {error}")
    if as_json:
        say_json(done)
    elif done:
        say("\n".join(each.get("id", each["dead_letter"]) for each in done))
    raise typer.Exit(0 if len(done) == len(chosen) else 2)


def _row(letter: Json) -> tuple[object, ...]:
    arrived = clock_time(letter["created"])
    return letter["id"], letter["agent"], arrived, excerpt(letter["payload"], 30), letter["reason"]
