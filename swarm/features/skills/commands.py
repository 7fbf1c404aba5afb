"""`swarm skills`."""

from typing import Annotated

import typer

from swarm.cli.common import call, note, say, say_json, say_table
from swarm.cli.options import AsJson, group
from swarm.core.text import Json, excerpt
from swarm.features.memory.commands import Limit, say_changes

skills = group("List, show, approve and remove skills.")
SkillName = Annotated[str, typer.Argument(help="The skill's name.")]
User = Annotated[str | None, typer.Option(help="Among this user's own skills, under `isolation: user`.")]


@skills.command("list")
def listing(user: User = None, as_json: AsJson = False) -> None:
    """List the skills that are in use, and those that await review."""
    found = call("skills.list", user=user)
    for warning in found["warnings"]:
        note(f"warning: {warning}")
    if as_json:
        say_json(found["skills"])
    else:
        rows = ((each["name"], _status(each), excerpt(each["description"])) for each in found["skills"])
        say_table(("NAME", "STATUS", "DESCRIPTION"), rows)


@skills.command()
def show(name: SkillName, user: User = None, as_json: AsJson = False) -> None:
    """Print a SKILL.md: the version that awaits review, if there is one."""
    found = call("skills.show", name=name, user=user)
    if as_json:
        say_json(found)
    else:
        note(f"{found['path']} ({found['status']})")
        say(found["text"].removesuffix("\n"))


@skills.command()
def approve(
    name: SkillName,
    force: Annotated[bool, typer.Option("--force", help="Replace a newer version.")] = False,
    user: User = None,
) -> None:
    """Put a skill that awaits review into use."""
    note(f"Approved: {call('skills.approve', name=name, force=force, user=user)['path']}")


@skills.command()
def remove(name: SkillName, user: User = None) -> None:
    """Reject the version that awaits review or, if there is none, remove the skill."""
    removed = call("skills.remove", name=name, user=user)
    note(f"Removed {removed['path']}. `swarm skills log` has the revision to revert.")
    if removed["left"]:
        note("Its folder stays: it holds hidden files, links or files over 2 MB, which could not be brought back.")


@skills.command()
def log(name: SkillName, limit: Limit = 50, user: User = None, as_json: AsJson = False) -> None:
    """List a skill's changes, newest first. `swarm memory revert` undoes one."""
    say_changes(call("skills.log", name=name, limit=limit, user=user), as_json)


def _status(skill: Json) -> str:
    return f"{skill['status']} for --user {skill['user']}" if skill["user"] else str(skill["status"])
