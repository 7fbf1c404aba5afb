"""`swarm memory` and `swarm search`."""

import os
import shlex
import subprocess
import tempfile
from base64 import b64decode, b64encode
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from swarm.cli.common import call, clock_time, configured_zone, note, say, say_json
from swarm.cli.options import AgentName, AsJson, group
from swarm.core.errors import SwarmError
from swarm.core.text import Json, valid
from swarm.features.memory.search import as_text

memory = group("Show, edit and trace memory files.")


class Which(StrEnum):
    memory = "memory"
    user = "user"
    soul = "soul"
    heartbeat = "heartbeat"


File = Annotated[Which | None, typer.Option(case_sensitive=False, help="MEMORY.md, USER.md, SOUL.md or HEARTBEAT.md.")]
User = Annotated[str | None, typer.Option(help="The file of this user, or account. By default the owner's.")]
Limit = Annotated[int, typer.Option(min=1, help="The most changes.")]


@memory.command()
def show(agent: AgentName = None, file: File = None, user: User = None, as_json: AsJson = False) -> None:
    """Print a memory file."""
    found = call("memory.show", agent=agent, file=_which(file, user), user=user)
    if as_json:
        say_json({"path": found["path"], "text": found["text"]})
    elif found["text"]:
        say(found["text"].removesuffix("\n"))
    else:
        note(f"{found['path']} is empty.")


@memory.command()
def edit(agent: AgentName = None, file: File = None, user: User = None) -> None:
    """Edit a memory file in $VISUAL or $EDITOR. What agents write meanwhile is kept."""
    which = {"agent": agent, "file": _which(file, user), "user": user}
    found = call("memory.show", **which)
    with tempfile.NamedTemporaryFile(prefix="swarm-", suffix=".md", delete=False) as stream:
        stream.write(b64decode(found["content"]))
    copy = Path(stream.name)
    try:
        _run_editor(copy)
        changed = call("memory.save", base=found["content"], content=b64encode(copy.read_bytes()).decode(), **which)
    except SwarmError as error:
        raise type(error)(f"{error}\nNothing was saved. Your version is in {copy}.") from None
    copy.unlink()
    note(f"Saved {found['path']}." if changed else "Nothing changed.")


@memory.command()
def log(
    text: Annotated[str, typer.Argument(help="Only the changes that hold this text.")] = "",
    agent: AgentName = None,
    file: File = None,
    user: User = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List a memory file's changes, newest first, each with its time and run."""
    say_changes(
        call("memory.log", agent=agent, file=_which(file, user), user=user, limit=limit, containing=text), as_json
    )


@memory.command()
def revert(revision: Annotated[int, typer.Argument(min=1, help="A number from the log.")]) -> None:
    """Undo one change to a memory file or a skill, and keep the later ones."""
    done = call("memory.revert", id=revision)
    note(f"Undid revision {revision} in {done['path']}." if done["changed"] else "That is undone already.")


def say_changes(changes: list[Json], as_json: bool) -> None:
    if as_json:
        say_json(changes)
        return
    for change in changes:
        who = f"run {change['run']}" if change["run"] else "by hand"
        say(f"{change['id']}  {clock_time(change['at'])}  {change['action']}  {who}")
        for line in change["diff"].splitlines():
            say(f"    {line[:1]} {line[1:]}")
    if not changes:
        note("No change is on record.")


def _run_editor(path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        subprocess.run([*shlex.split(editor), path], check=True)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        raise SwarmError(f"The editor {editor!r} failed: {error}. Name another in VISUAL or EDITOR.") from None


def search(
    query: Annotated[list[str], typer.Argument(help="Any words. Put -- before one that starts with a hyphen.")],
    agent: Annotated[str | None, typer.Option(help="Only this agent's transcripts.")] = None,
    since: Annotated[str | None, typer.Option(help="From this ISO date or time.")] = None,
    until: Annotated[str | None, typer.Option(help="Up to and including this ISO date, or up to this time.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=200, help="The most hits.")] = 10,
    around: Annotated[int, typer.Option(min=0, max=10, help="Messages to show on each side of a hit.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Search every transcript, best hits first."""
    words = valid(" ".join(query))
    hits = call("memory.search", query=words, agent=agent, since=since, until=until, limit=limit, around=around)
    if as_json:
        say_json(hits)
    elif hits:
        say(as_text(hits, configured_zone()))
    else:
        note("Nothing matches.")


def _which(file: Which | None, user: str | None) -> str:
    return (file or (Which.user if user else Which.memory)).value
