"""`swarm skills`."""

import logging
import shlex
from base64 import b64encode
from typing import TYPE_CHECKING, Annotated

import typer

from swarm.cli.common import call, note, say, say_json, say_table
from swarm.cli.options import AsJson, group
from swarm.core.errors import NotFound, Refused
from swarm.core.text import Json, counted, excerpt
from swarm.features.memory.commands import Limit, say_changes

if TYPE_CHECKING:
    from swarm.features.skills.library import Installed
    from swarm.features.skills.sources import Source

_SHOWN_FILES = 20
_REVIEWER = "cli"

skills = group("List, install, approve and remove skills.")
SkillName = Annotated[str, typer.Argument(help="The skill's name.")]
User = Annotated[str | None, typer.Option(help="Among this user's own skills, under `isolation: user`.")]


@skills.command("list")
def listing(user: User = None, as_json: AsJson = False) -> None:
    """List the skills that are in use, and those that await review."""
    found = call("skills.list", user=user)
    _warn(found["warnings"])
    if as_json:
        say_json(found["skills"])
    else:
        rows = ((each["name"], _status(each), excerpt(each["description"])) for each in found["skills"])
        say_table(("NAME", "STATUS", "DESCRIPTION"), rows)


@skills.command()
def show(
    name: SkillName,
    file: Annotated[str | None, typer.Argument(help="Another of its files, in place of SKILL.md.")] = None,
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """List a skill's files and print one: of the version that awaits review, if there is one."""
    found = call("skills.show", name=name, user=user, file=file, reviewer=_REVIEWER)
    if as_json:
        say_json(found)
        return
    if not file:
        note("\n  ".join([f"{found['path']} ({found['status']})", *found["listing"]]))
        _warn(found["warnings"])
    say(found["text"].removesuffix("\n"))


@skills.command()
def install(
    source: Annotated[str, typer.Argument(help="A folder, a SKILL.md, a zip or tar file, or a git URL.")],
    only: Annotated[list[str] | None, typer.Option("--skill", help="Only this skill. May be repeated.")] = None,
    ref: Annotated[str | None, typer.Option(help="A repository's branch or tag.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what it holds.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace a version that awaits review.")] = False,
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Show the skills that a source holds, and put them up for review. Nothing in it is run."""
    from swarm.features.skills import sources

    reports = []
    logging.getLogger("swarm.features.skills.library").setLevel(logging.ERROR)  # its warnings are printed below
    with sources.opened(source, ref) as opened:
        found = opened.skills(only or ())
        _warn(found.warnings)
        if not found.skills:
            raise NotFound("It holds no skill that can be read. A skill is a folder with a SKILL.md.")
        for each in found.skills.values():
            reports.append(report := _install(opened, each, None if dry_run else {"force": force, "user": user}))
            if not as_json:
                say(_described(report))
            _warn(report.get("warnings", []))
    if as_json:
        say_json({"commit": opened.commit, "skills": reports, "warnings": found.warnings})
    elif opened.commit:
        note(f"From commit {opened.commit}.")
    if waiting := [each["name"] for each in reports if each["status"] == "pending"]:
        which = shlex.join([waiting[0] if len(waiting) == 1 else "NAME", *(["--user", user] if user else [])])
        note(f"Read it with `swarm skills show {which}`. No agent has it before `swarm skills approve {which}`.")
    if any(each["error"] for each in reports):
        raise typer.Exit(1)


@skills.command()
def approve(
    names: Annotated[list[str], typer.Argument(help="One or more skills' names.")],
    force: Annotated[bool, typer.Option("--force", help="Replace a newer version.")] = False,
    user: User = None,
) -> None:
    """Put skills that await review into use. One that has changed since `show` or `install` is refused."""
    for name in names:
        approved = call("skills.approve", name=name, force=force, user=user, reviewer=_REVIEWER)
        note(f"Approved: {approved['path']}")
        _warn(approved["warnings"])


@skills.command()
def remove(name: SkillName, user: User = None) -> None:
    """Reject the version that awaits review or, if there is none, remove the skill."""
    removed = call("skills.remove", name=name, user=user, reviewer=_REVIEWER)
    note(f"Removed {removed['path']}. `swarm skills log` has the revision to revert.")
    if removed["left"]:
        note("Its folder stays: it holds hidden files, links or files over 2 MB, which could not be brought back.")


@skills.command()
def log(name: SkillName, limit: Limit = 50, user: User = None, as_json: AsJson = False) -> None:
    """List a skill's changes, newest first. `swarm memory revert` undoes one."""
    say_changes(call("skills.log", name=name, limit=limit, user=user), as_json)


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        note(f"warning: {warning}")


def _status(skill: Json) -> str:
    status = skill["status"] + ", manual" * skill["manual"]
    return f"{status} for --user {skill['user']}" if skill["user"] else str(status)


def _install(source: "Source", found: "Installed", options: Json | None) -> Json:
    """A report on one skill, whose trouble costs no other. Without `options`, it is only looked at."""
    report: Json = {"name": found.skill.name, "description": found.skill.description, "status": None, "error": None}
    try:
        contents = source.contents(found)
        report |= {"files": list(contents.files), "bytes": contents.size}
        report |= {"scripts": contents.scripts, "left_out": contents.left_out}
        if options is not None:
            files = {name: b64encode(data).decode() for name, data in contents.files.items()}
            report |= call("skills.install", folder=found.skill.name, files=files, reviewer=_REVIEWER, **options)
    except Refused as error:
        report["error"] = str(error)
    except OSError as error:
        report["error"] = f"Cannot read {error.filename}: {error.strerror}."
    return report


def _described(report: Json) -> str:
    lines = [f"{report['name']}: {excerpt(report['description'], 300)}"]
    if "files" in report:
        lines.append(
            f"{counted(len(report['files']), 'file')}, {counted(report['bytes'], 'byte')}: {_some(report['files'])}"
        )
        lines += [f"Scripts: {_some(report['scripts'])}"] if report["scripts"] else []
        left_out = [f"{name} ({reason})" for name, reason in report["left_out"].items()]
        lines += [f"Left out: {_some(left_out)}"] if left_out else []
    if report["error"]:
        lines.append(f"Not installed. {report['error']}")
    elif report["status"] == "active":
        lines.append("Is in use already.")
    elif report["status"]:
        lines.append("Awaits review" + (f", to replace {report['replaces']}." if report["replaces"] else "."))
        lines += [f"Approving it removes: {_some(report['removes'])}"] if report.get("removes") else []
    return "\n  ".join(lines)


def _some(names: list[str]) -> str:
    shown = ", ".join(name if name.isprintable() else ascii(name) for name in names[:_SHOWN_FILES])
    return shown + (f" and {len(names) - _SHOWN_FILES:,} more" if names[_SHOWN_FILES:] else "")
