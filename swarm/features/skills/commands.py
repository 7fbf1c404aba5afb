"""`swarm skills`."""

from typing import Annotated

import typer

from swarm.cli.common import call, note, say, say_json, say_table
from swarm.cli.options import AsJson, group
from swarm.core.text import excerpt
from swarm.features.memory.commands import Limit, say_changes

skills = group("List, show, approve and remove skills.")
SkillName = Annotated[str, typer.Argument(help="The skill's name.")]


@skills.command("list")
def listing(as_json: AsJson = False) -> None:
    """List the skills that are in use, and those that await review."""
    found = call("skills.list")
    for warning in found["warnings"]:
        note(f"warning: {warning}")
    if as_json:
        say_json(found["skills"])
    else:
        rows = ((each["name"], each["status"], excerpt(each["description"])) for each in found["skills"])
        say_table(("NAME", "STATUS", "DESCRIPTION"), rows)


@skills.command()
def show(name: SkillName, as_json: AsJson = False) -> None:
    """Print a SKILL.md: the version that awaits review, if there is one."""
    found = call("skills.show", name=name)
    if as_json:
        say_json(found)
    else:
        note(f"{found['path']} ({found['status']})")
        say(found["text"].removesuffix("\n"))


@skills.command()
def approve(
    name: SkillName, force: Annotated[bool, typer.Option("--force", help="Replace a newer version.")] = False
) -> None:
    """Put a skill that awaits review into use."""
    note(f"Approved: {call('skills.approve', name=name, force=force)['path']}")


@skills.command()
def remove(name: SkillName) -> None:
    """Reject the version that awaits review or, if there is none, remove the skill."""
    removed = call("skills.remove", name=name)
    note(f"Removed {removed['path']}. `swarm skills log` has the revision to revert.")
    if removed["left"]:
        note("Its folder stays: it holds hidden files, links or files over 2 MB, which could not be brought back.")


@skills.command()
def log(name: SkillName, limit: Limit = 50, as_json: AsJson = False) -> None:
    """List a skill's changes, newest first. `swarm memory revert` undoes one."""
    say_changes(call("skills.log", name=name, limit=limit), as_json)
