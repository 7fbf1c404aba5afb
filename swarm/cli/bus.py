"""`swarm tail` and `swarm dead`."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated, Any

import typer

from swarm.cli.common import call, note, say, say_json, say_table
from swarm.cli.options import AsJson, BusUrl, group
from swarm.cli.progress import describe
from swarm.client import Client, Disconnected
from swarm.core.errors import ConfigError, Refused, Unavailable
from swarm.core.text import excerpt

Letters = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="As `swarm dead list` shows them.")]
Every = Annotated[bool, typer.Option("--all", help="Every dead letter.")]
_RETRY_SECONDS = 1.0


def tail(
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Only this run, and all in its tree.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's runs.")] = None,
    as_json: AsJson = False,
    bus: BusUrl = None,
) -> None:
    """Follow runs' events until Ctrl-C. With --json, each is one line."""

    def show(event: dict[str, Any]) -> None:
        if event["type"] == "following":
            note("Following. Ctrl-C ends it.")
        elif id in (None, event["id"], event["root"]) and agent in (None, event["agent"]):
            (say_json if as_json else _say_event)(event)

    async def follow() -> None:
        async with Client(bus=bus) as client:
            with suppress(Disconnected):
                async for event in client.stream("bus.tail"):
                    show(event)
            note("The daemon went away. Waiting for it.")
            while True:
                await asyncio.sleep(_RETRY_SECONDS)
                with suppress(Unavailable):
                    async for event in client.stream("bus.tail"):
                        show(event)

    with suppress(KeyboardInterrupt):
        asyncio.run(follow())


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


def _row(letter: dict[str, Any]) -> tuple[object, ...]:
    arrived = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(letter["created"]))
    return letter["id"], letter["agent"], arrived, excerpt(letter["payload"], 30), letter["reason"]


def _say_event(event: dict[str, Any]) -> None:
    if event["type"] == "ended":
        text: str | None = f"○ {event['status']}" + (f": {event['reason']}" if event["reason"] else "")
    elif event["type"] == "reply" and not event["calls"]:
        text = f"  {excerpt(event['text'], 200)}"
    else:
        text = describe(event | {"depth": 0})
    for line in (text or "").splitlines():
        say(f"{time.strftime('%H:%M:%S')} {event['id']} {line}")
