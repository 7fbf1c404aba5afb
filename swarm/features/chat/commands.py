"""`swarm pair`."""

from typing import Annotated, Any

import typer

from swarm.cli.common import call, clock_time, note, say, say_json, say_table
from swarm.cli.options import AsJson
from swarm.core.errors import Refused


def pair(
    code: Annotated[str | None, typer.Argument(help="The code that the bot gave the user.")] = None,
    revoke: Annotated[str | None, typer.Option(metavar="BRIDGE:USER", help="Shut a paired user out again.")] = None,
    as_json: AsJson = False,
) -> None:
    """Let in the chat user who holds a code. With no code, list who has paired and who is waiting."""
    if code is not None and revoke is not None:
        raise Refused("Give a code or --revoke, not both.")
    if code is None and revoke is None:
        _list(call("chat.pairings"), as_json)
        return
    user = call("chat.pair", code=code) if revoke is None else call("chat.unpair", user=revoke)
    if as_json:
        say_json(user)
    else:
        name = f" ({user['name']})" if user["name"] else ""
        say(f"{'Paired' if revoke is None else 'Revoked'} {user['user']}{name}.")


def _list(users: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        say_json(users)
    elif users:
        say_table(("USER", "NAME", "STATE"), ((user["user"], user["name"], _state(user)) for user in users))
    else:
        note("Nobody has paired or is waiting to. A user gets a code by writing to the bot in private.")


def _state(user: dict[str, Any]) -> str:
    when = clock_time(user["paired"] or user["expires"])
    return f"paired {when}" if user["paired"] else f"has a code until {when}"
