"""`swarm tail`."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

import typer

from swarm.cli.common import configured_zone, note, say, say_json
from swarm.cli.options import AsJson, BusUrl
from swarm.cli.progress import describe
from swarm.client import Client, Disconnected
from swarm.core.errors import Unavailable
from swarm.core.text import Json, excerpt

_RETRY_SECONDS = 1.0


def tail(
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Only this run, and all in its tree.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's runs.")] = None,
    as_json: AsJson = False,
    bus: BusUrl = None,
) -> None:
    """Follow runs' events until Ctrl-C. With --json, each is one line."""

    async def show_all(client: Client) -> None:
        async for event in client.stream("bus.tail"):
            if event["type"] == "following":
                note("Following. Ctrl-C ends it.")
            elif id in (None, event["id"], event["root"]) and agent in (None, event["agent"]):
                (say_json if as_json else _say_event)(event)

    async def follow() -> None:
        async with Client(bus=bus) as client:
            with suppress(Disconnected):
                await show_all(client)
            note("The daemon went away. Waiting for it.")
            while True:
                await asyncio.sleep(_RETRY_SECONDS)
                with suppress(Unavailable):
                    await show_all(client)

    with suppress(KeyboardInterrupt):
        asyncio.run(follow())


def _say_event(event: Json) -> None:
    if event["type"] == "ended":
        text: str | None = f"○ {event['status']}" + (f": {event['reason']}" if event["reason"] else "")
    elif event["type"] == "reply" and not event["calls"]:
        text = f"  {excerpt(event['text'], 200)}"
    else:
        text = describe(event | {"depth": 0})
    for line in (text or "").splitlines():
        say(f"{datetime.now(UTC).astimezone(configured_zone()):%H:%M:%S %Z} {event['id']} {line}")
