"""`swarm signal`."""

import json
import sys
from typing import Annotated

import typer

from swarm.cli.common import call, note, say, say_json
from swarm.cli.options import AsJson, BusUrl, RunId
from swarm.core.errors import Refused


def signal(
    run: RunId,
    name: Annotated[str, typer.Argument(help="The name that the run waits for.")],
    data: Annotated[str, typer.Argument(metavar="[JSON]", help="Its data, or - to read standard input.")] = "null",
    id: Annotated[str | None, typer.Option(help="The signal's own id. A known one counts once.")] = None,
    as_json: AsJson = False,
    bus: BusUrl = None,
) -> None:
    """Send a signal to a run. One that comes before the run waits for it is kept."""
    try:
        value = json.loads(sys.stdin.buffer.read() if data == "-" else data, parse_constant=_no_constant)
    except (ValueError, RecursionError) as error:
        raise Refused(f"""The data is not JSON: {error}. Write it like '{{"ok": true}}' or '"text"'.""") from None
    result = call("waits.signal", bus=bus, id=run, name=name, data=value, signal_id=id)
    if as_json:
        say_json(result)
    else:
        say(f"{result['id']} {result['status']}")
        if result["duplicate"]:
            note(f"This is a duplicate: the run has had a signal with the id {id!r}. Nothing changed.")
        elif name in result["unread_signals"]:
            note(f"The run does not wait for {name} now. The signal is kept until it does.")


def _no_constant(word: str) -> None:
    raise ValueError(f"it has no {word}")
