"""`swarm fork`."""

from typing import Annotated

import typer

from swarm.cli.common import call, note, say, say_json
from swarm.cli.options import AsJson, RunId


def fork(
    run: RunId,
    iteration: Annotated[int | None, typer.Option(min=1, help="From 1. By default the latest.")] = None,
    id: Annotated[str | None, typer.Option(help="The new run's id. Asking again with it makes no second run.")] = None,
    model: Annotated[str | None, typer.Option(help="A name under `models`, in place of the agent's.")] = None,
    message: Annotated[str | None, typer.Option(help="Added to what the iteration saw.")] = None,
    as_json: AsJson = False,
) -> None:
    """Submit a run that starts from what an iteration saw, under today's configuration, and print its id.

    No earlier call runs again, and the original is untouched. Files and memory are not rewound.
    """
    result = call("forks.fork", id=run, iteration=iteration, new_id=id, model=model, message=message)
    if as_json:
        say_json(result)
    else:
        say(result["id"])
    note(result["note"])
    for obstacle in call("obstacles", id=result["id"]):
        note(obstacle)
