"""`swarm users`."""

import sys
from typing import Annotated

import typer

from swarm.cli.common import call, note, say, say_json, say_table
from swarm.cli.options import AsJson, group
from swarm.core.text import Json
from swarm.core.timetable import iso

users = group("List, export and forget users.")
UserName = Annotated[str, typer.Argument(help="The user, or one of their accounts.")]


@users.command("list")
def listing(as_json: AsJson = False) -> None:
    """List the users in the configuration, and all who have runs."""
    found = call("users.list")
    if as_json:
        say_json(found)
    else:
        say_table(("USER", "ACCOUNTS", "RUNS", "TOKENS", "COST", "LATEST"), map(_row, found))


@users.command()
def export(user: UserName, as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True) -> None:
    """Print a user's runs, conversations, memory files, skills, jobs, grants and usage, as JSON."""
    held = call("users.export", user=user)
    runs: list[Json] = []
    while page := call("users.runs", user=user, after=runs[-1]["seq"] if runs else 0):
        runs += page
    say_json(held | {"runs": runs})
    for folder in held["workspaces"]:
        note(f"Their working files are not in this. Copy them from {folder}.")


@users.command()
def forget(
    user: UserName,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask, even on a terminal.")] = False,
    compact: Annotated[bool, typer.Option(help="Rewrite a SQLite store, which pauses its runs meanwhile.")] = True,
    as_json: AsJson = False,
) -> None:
    """Cancel a user's work, remove all that is stored of them, and say what may be left."""
    if not yes and sys.stdin.isatty():
        typer.confirm(f"Remove all that is stored of {user}? This cannot be undone.", abort=True, err=True)
    done = call("users.forget", user=user, compact=compact)
    if as_json:
        say_json(done)
        return
    say(f"Forgot {done['user']}: {done['runs']} runs, {done['jobs']} jobs and {len(done['folders'])} folders.")
    say("\n- ".join(["Not removed:", *done["kept"]]))


def _row(user: Json) -> list[object]:
    name, cost = user["user"] + " (owner)" * user["owner"], user["cost"] and f"{user['cost']:.4f}"
    latest = user["latest"] and iso(user["latest"], None)
    return [name, ", ".join(user["accounts"]), user["runs"], user["tokens"], cost, latest]
