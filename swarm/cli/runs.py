"""Commands that look at runs and their usage."""

import asyncio
import itertools
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from swarm.cli.common import (
    EXIT_CODES,
    TIMED_OUT,
    call,
    clock_time,
    note,
    say,
    say_json,
    say_result,
    say_table,
    start_time,
    waiting_text,
)
from swarm.cli.options import AsJson, BusUrl, RunId
from swarm.cli.saving import save_files
from swarm.client import Client
from swarm.core.backoff import backoff
from swarm.core.errors import SwarmError
from swarm.core.text import Json, excerpt


def wait(
    id: RunId,
    timeout: Annotated[float | None, typer.Option(min=0, help="Seconds to wait.")] = None,
    as_json: AsJson = False,
    bus: BusUrl = None,
) -> None:
    """Print a run's result when it ends. Exits 0 completed, 1 failed, 3 exhausted, 4 cancelled, 5 timed out."""
    try:
        result = asyncio.run(_outcome(id, timeout, bus))
    except TimeoutError as error:
        note(str(error))
        raise typer.Exit(TIMED_OUT) from None
    say_result(result, as_json)
    raise typer.Exit(EXIT_CODES.get(result["status"], TIMED_OUT))


def show(
    id: RunId,
    save: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Put the files that it sent here.")] = None,
    as_json: AsJson = False,
    bus: BusUrl = None,
) -> None:
    """Print a run's result as it stands."""
    result = call("show", bus=bus, id=id)
    if as_json:
        say_json(result)
    else:
        _say_fields(result)
    if save is not None:
        asyncio.run(save_files(result, save, bus))


def _say_fields(result: Json) -> None:
    fields = result | result["usage"] | {"children": " ".join(result["children"]) or None}
    fields["waiting_for"] = (waiting := result.get("waiting_for")) and waiting_text(waiting)
    fields["files"] = ", ".join(f"{file['name']} ({file['size']:,} bytes)" for file in result.get("files", ())) or None
    fields["unread_signals"] = " ".join(result.get("unread_signals", ())) or None
    names = ("id", "agent", "user", "session", "parent", "status", "waiting_for", "reason", "iterations", "children")
    shown = [name for name in (*names, *result["usage"], "files", "unread_signals") if fields.get(name) is not None]
    say("\n".join(f"{name + ':':<14} {fields[name]}" for name in shown))
    if result["output"]:
        say(f"\n{result['output']}")


def runs(
    limit: Annotated[int | None, typer.Option(min=1, help="How many. By default 50, or all with --json.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's.")] = None,
    status: Annotated[str | None, typer.Option(help="Only those with this status.")] = None,
    since: Annotated[str | None, typer.Option(help="Only those made since then: a time, today, 90m or 2d.")] = None,
    as_json: AsJson = False,
    user: Annotated[str | None, typer.Option(help="Only this user's, under all their accounts.")] = None,
) -> None:
    """List runs, newest first."""
    fields: Json = {"agent": agent, "status": status} | ({"user": user} if user else {})
    fields |= {"since": start_time(since)} if since else {}
    if as_json and limit is None:
        found = page = call("runs", limit=5000, **fields)
        while len(page) == 5000:
            found = found + (page := call("runs", limit=5000, before=page[-1]["id"], **fields))
        say_json(found)
    elif as_json:
        say_json(call("runs", limit=limit, **fields))
    else:
        header = ("ID", "AGENT", "STATUS", "ITERATIONS", "COST", "CREATED", "PROMPT", "OUTCOME")
        say_table(header, map(_run_row, call("runs", limit=limit or 50, prompts=True, **fields)))


def usage(
    days: Annotated[int, typer.Option(min=1, help="How many UTC days, up to today.")] = 30,
    by_user: Annotated[bool, typer.Option("--by-user", help="By user, in place of source.")] = False,
    user: Annotated[str | None, typer.Option(help="Only this user's, under all their accounts.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show iterations, tokens, cache share and cost by day, agent and source. Each schedule is a source."""
    rows = call("usage", days=days, by_user=by_user, user=user)
    for row in rows:
        row["cache_share"] = row["cached_tokens"] / (row["input_tokens"] or 1)
    if as_json:
        say_json(rows)
        return
    by = "user" if by_user or user else "source"
    headings = ("DAY", "AGENT", by.upper(), "ITERATIONS", "INPUT", "CACHED", "OUTPUT", "COST")
    say_table(headings, (_usage_row(row, by) for row in rows))


async def _outcome(id: str, timeout: float | None, bus: str | None) -> Json:
    """Wait for a run, and meanwhile name each obstacle once."""
    async with Client(bus=bus) as client:
        waiting = asyncio.create_task(client.outcome(id, timeout))
        told: set[str] = set()
        pauses = (backoff(look, first=2, longest=10) for look in itertools.count(1))
        while not (await asyncio.wait([waiting], timeout=next(pauses)))[0]:
            with suppress(SwarmError):  # an error that matters ends the wait itself
                for obstacle in await client.call("obstacles", id=id):
                    if obstacle not in told:
                        told.add(obstacle)
                        note(obstacle)
        return waiting.result()


def _run_row(run: Json) -> tuple[object, ...]:
    cost = None if run["usage"]["cost"] is None else f"{run['usage']['cost']:.4f}"
    outcome = f"waits for {why['detail']}" if (why := run.get("waiting_for")) else run["reason"] or run["output"]
    texts = excerpt(run["prompt"], 40), excerpt(outcome or "", 50)
    return run["id"], run["agent"], run["status"], run["iterations"], cost, clock_time(run["created"]), *texts


def _usage_row(row: Json, by: str) -> list[object]:
    plain = [row[name] for name in ("day", "agent", by, "iterations", "input_tokens")]
    return [*plain, f"{row['cache_share']:.0%}", row["output_tokens"], row["cost"] and f"{row['cost']:.4f}"]
