"""`swarm approvals`, `approve`, `deny`, `answer`, `grants` and `revoke`."""

import getpass
import os
from typing import Annotated, Any

import typer

from swarm.cli.common import call, clock_time, note, say, say_json
from swarm.cli.options import AsJson, BusUrl

RequestId = Annotated[str, typer.Argument(metavar="ID", help="The request's id, or that of a run with just one.")]


def approvals(
    run: Annotated[str | None, typer.Argument(help="Only this run and those below it.")] = None,
    as_json: AsJson = False,
    bus: BusUrl = None,
) -> None:
    """List the calls and questions that wait for a person, oldest first."""
    requests = call("approvals.list", bus=bus, id=run)
    if as_json:
        say_json(requests)
    elif requests:
        say("\n\n".join(map(describe, requests)))
    else:
        note("Nothing is waiting for a person.")


def approve(
    id: RequestId,
    as_json: AsJson = False,
    bus: BusUrl = None,
    grant: Annotated[
        str | None, typer.Option(metavar="session|always", help="Let the very same call run again without asking.")
    ] = None,
) -> None:
    """Let a waiting call run."""
    standing = {"grant": grant.strip().lower()} if grant else {}
    _report(call("approvals.approve", bus=bus, id=id, by=person(), **standing), as_json)


def deny(
    id: RequestId,
    reason: Annotated[str | None, typer.Option(help="What to tell the model.")] = None,
    as_json: AsJson = False,
    bus: BusUrl = None,
) -> None:
    """Refuse a waiting call, or decline a question. The run goes on without it."""
    _report(call("approvals.deny", bus=bus, id=id, by=person(), reason=reason), as_json)


def answer(
    id: RequestId, text: Annotated[str, typer.Argument(help="The answer.")], as_json: AsJson = False, bus: BusUrl = None
) -> None:
    """Answer an agent's question."""
    _report(call("approvals.answer", bus=bus, id=id, by=person(), text=text), as_json)


def grants(as_json: AsJson = False) -> None:
    """List standing approvals, oldest first."""
    from swarm.features.approvals.grants import describe as describe_grant

    found = call("approvals.grants")
    if as_json:
        say_json(found)
    elif found:
        say("\n\n".join(map(describe_grant, found)))
    else:
        note("There are no grants.")


def revoke(id: Annotated[str, typer.Argument(help="The grant's id.")], as_json: AsJson = False) -> None:
    """Take back a standing approval. Its call asks again."""
    revoked = call("approvals.revoke", id=id)
    if as_json:
        say_json(revoked)
    else:
        say(f"Revoked {revoked['id']}:\n{revoked['text']}")


def describe(request: dict[str, Any]) -> str:
    wants = "asks" if request["kind"] == "question" else "wants to call"
    expires = clock_time(request["expires"])
    return f"{request['id']}  {request['agent']} (run {request['run']}) {wants}, until {expires}:\n{request['text']}"


def person() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"


def _report(settled: dict[str, Any], as_json: bool) -> None:
    if as_json:
        say_json(settled)
    else:
        say(f"{settled['outcome'].capitalize()} {settled['id']} of run {settled['run']}:\n{settled['text']}")
