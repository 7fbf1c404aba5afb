"""Operations on skills."""

import asyncio
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from pydantic import Base64Bytes

from swarm.config.memory import Skills
from swarm.core.errors import Conflict, NotFound, Refused, suggest
from swarm.core.task import Count, new_id
from swarm.core.text import Json
from swarm.core.threads import in_own_thread
from swarm.daemon.intake import choose_agent
from swarm.daemon.ops import areas, ask, op
from swarm.daemon.ops.context import OpContext
from swarm.features.memory import disk
from swarm.features.memory.disk import LIVE, PENDING
from swarm.features.memory.notes import Notes
from swarm.features.memory.operations import files_in
from swarm.features.memory.revisions import Action, Change
from swarm.features.skills import comparing, folders, library, queries
from swarm.features.skills.library import Installed, Library
from swarm.features.skills.skill import MOST_FILES, slug
from swarm.features.skills.versions import MAIN, Version


@op("list")
async def listing(context: OpContext, user: str | None = None) -> Json:
    """One user's own skills, or else everybody's and then each user's."""
    libraries = [(user, each) for each in await _libraries(context, user)]
    for other in () if user else _users_with_skills(context):
        libraries += [(other, each) for each in await _libraries(context, other)]
    skills = [_about(context, skill) | {"user": whose} for whose, each in libraries for skill in each.skills.values()]
    warnings = [warning for _, each in libraries for warning in each.warnings]
    warnings += await _clashes(context, *(name for _, each in libraries for name in each.skills))
    return {"skills": skills, "warnings": warnings}


@op("offered")
async def offered(context: OpContext, agent: str, user: str | None = None) -> dict[str, str]:
    """The skills that a user can have an agent start: by name, what each is for."""
    skills = (each.skill for each in (await _offered(context, agent, user)).skills.values())
    return {skill.name: skill.description for skill in skills if skill.user_may_start}


@op("load")
async def load(context: OpContext, name: str, agent: str, user: str | None = None, words: str = "") -> str | None:
    """The instructions of one of those, as the `skills` tool gives them.

    `None` if that tool has to load it, as only a run can copy a skill's files to its back end.
    """
    found = await asyncio.to_thread(library.reread, (await _offered(context, agent, user)).get(name))
    is_local = context.config.agents[choose_agent(context.agents, agent)].backend.kind == "local"
    if not is_local and await asyncio.to_thread(lambda: any(found.files())):
        return None
    return await asyncio.to_thread(found.load, str(found.path.parent), words)


@op("show")
async def show(
    context: OpContext, name: str, user: str | None = None, file: str | None = None, reviewer: str | None = None
) -> Json:
    """A skill's SKILL.md or another file: of the version that awaits review, if there is one.

    From then on, the `reviewer` can approve only that version.
    """
    live, pending = await _libraries(context, user)
    found = Library(live.skills | pending.skills).get(name)
    is_held = found.skill.name in pending.skills
    version = await (_held_version(context, found, live, user) if is_held else _version_in_use(context, found))
    files = {**version.in_use, **version.files}
    if (content := files.get(wanted := file or MAIN)) is None:
        raise NotFound(f"The skill {found.skill.name} has no file {wanted[:200]!r}. {suggest(wanted, files)}")
    if not library.is_text(content):
        raise Refused(f"{file} is not a text file. It is in {found.path.parent}.")
    if is_held and reviewer and not file:
        await context.store.write(queries.note_shown, folders.stored(context, found.path), reviewer, version.digest)
    elif is_held:
        await _require_as_shown(context, found, version, reviewer)
    shown = {"text": Notes(content).text, "files": [each for each in version.files if each != MAIN]}
    warnings = await _clashes(context, found.skill.name)
    return _about(context, found) | shown | {"listing": version.listing(), "warnings": warnings}


@op("review")
async def review(
    context: OpContext,
    name: str,
    user: str | None = None,
    pending: bool = True,
    file: str | None = None,
    digest: str | None = None,
) -> Json:
    """All `files` of the pending version and what it changes in them, or else those of the version in use.

    It is for a reviewer who may have several versions before them, and so gives `approve` the `digest` of one.
    A `file` that was left out can be asked for with that digest.
    """
    live, waiting = await _libraries(context, user)
    found = _awaiting(waiting, name) if pending else live.get(name)
    version = await (_held_version(context, found, live, user) if pending else _version_in_use(context, found))
    _require_digest(found, version, digest)
    return _about(context, found) | {
        "digest": version.digest,
        "files": await in_own_thread(comparing.compare, version, file),
        "is_outdated": pending and _is_outdated(found, version, _place_of(context, found, live, user)),
        "warnings": await _clashes(context, found.skill.name),
    }


@op("install")
async def install(
    context: OpContext,
    folder: str,
    files: dict[str, Base64Bytes],
    force: bool = False,
    user: str | None = None,
    reviewer: str | None = None,
) -> Json:
    """Put a skill up for review. `folder` names one that gives no name. SKILL.md comes last, so it appears whole."""
    if unfit := [name for name in files if not all(part and disk.is_content(part) for part in name.split("/"))]:
        raise Refused(f"A skill cannot have a file named {unfit[0][:200]!r}.")
    if MAIN not in files or len(files) > MOST_FILES + 1:
        raise Refused(f"A skill has a SKILL.md, and up to {MOST_FILES:,} other files.")
    name = (await asyncio.to_thread(library.skill_in, files[MAIN], folder)).name
    live, pending = await _libraries(context, user)
    active, held = live.skills.get(name), pending.skills.get(name)
    report = {"name": name, "warnings": await _clashes(context, name)}
    if (known := held or active) and await asyncio.to_thread(folders.contents, context, known) == files:
        return report | {"status": "pending" if held else "active", "changed": False, "replaces": None}
    if held and not force:
        raise Conflict(f"Another version of {name} awaits review. Settle that first; --force replaces it.")
    if held:
        await folders.discard(context, held, "reject")
    top, change = library.kept_in(context.home, PENDING, user) / name, Change(new_id(), "install")
    left_over = disk.names(context.home, folders.stored(context, top))  # by an install that was cut short
    wanted = {context.home.path / each: None for each in left_over} | {top / each: data for each, data in files.items()}
    del wanted[top / MAIN]
    for number, (path, data) in enumerate(wanted.items()):
        await folders.guarded(context, path).change(change.companion(number), partial(folders.replace_with, data))
    await folders.guarded(context, top / MAIN).change(change, partial(folders.replace_with, files[MAIN]))
    version = Version(files, await folders.replaced(context, active, user), is_whole=True)
    if reviewer:
        await context.store.write(queries.note_shown, folders.stored(context, top / MAIN), reviewer, version.digest)
    replaces = {"replaces": active and str(active.path), "removes": version.removed}
    return report | {"status": "pending", "changed": True} | replaces


@op("approve")
async def approve(
    context: OpContext,
    name: str,
    force: bool = False,
    user: str | None = None,
    reviewer: str | None = None,
    unseen: bool = True,
    digest: str | None = None,
) -> Json:
    """Put the pending version into use, if it is the one that the `reviewer` was shown, and has this `digest`.

    `unseen` lets a reviewer approve who was shown no version at all.
    """
    live, pending = await _libraries(context, user)
    held = _awaiting(pending, name)
    version = await _held_version(context, held, live, user)
    await _require_as_shown(context, held, version, reviewer, unseen)
    _require_digest(held, version, digest)
    name, path = held.skill.name, _place_of(context, held, live, user)
    if _is_outdated(held, version, path) and not force:
        raise Conflict(f"{path} has changed since this version was written. Compare them; --force replaces it.")
    await folders.apply(context, version, path)
    await _settle(context, held, "approve", reviewer)
    return {"name": name, "path": str(path), "warnings": await _clashes(context, name)}


@op("reject")
async def reject(context: OpContext, name: str, user: str | None = None, reviewer: str | None = None) -> Json:
    """`remove`, but never of a skill that is in use."""
    _, pending = await _libraries(context, user)
    await _settle(context, held := _awaiting(pending, name), "reject", reviewer)
    return _about(context, held)


@op("remove")
async def remove(context: OpContext, name: str, user: str | None = None, reviewer: str | None = None) -> Json:
    """Reject the version that awaits review or, if there is none, remove the one in use."""
    live, pending = await _libraries(context, user)
    found = Library(live.skills | pending.skills).get(name)
    await _settle(context, found, "reject" if found.skill.name in pending.skills else "remove", reviewer)
    return _about(context, found) | {"left": not folders.has_no_folder(context, found) and found.path.parent.exists()}


@op("log")
async def log(context: OpContext, name: str, limit: Count = 50, user: str | None = None) -> list[Json]:
    """An approval is what it changed in the skill in use. That it also cleared the pending version is left out."""
    live, pending = await _libraries(context, user)
    folder = name if name in pending.skills else slug(name) or "-"
    usual, held = (library.kept_in(context.home, kind, user) / folder / MAIN for kind in (LIVE, PENDING))
    in_use = {usual, live.skills[name].path} if name in live.skills else {usual}
    files = [folders.guarded(context, path) for path in {held, *in_use}]
    logs: list[Json] = [each for file in files for each in await file.log(2 * limit)]  # up to half are approvals
    changes = [each for each in logs if each["action"] != "approve"]
    for path in in_use:
        changes += await context.store.read(queries.approvals, folders.stored(context, path.parent))
    return sorted(changes, key=lambda change: -change["id"])[:limit]


def _awaiting(pending: Library, name: str) -> Installed:
    if (held := pending.skills.get(name) or pending.skills.get(name.lower())) is None:
        waiting = ", ".join(pending.skills) or "none"
        raise NotFound(f"The skill {name[:200]!r} does not wait for review. Waiting: {waiting}.")
    return held


async def _settle(context: OpContext, found: Installed, action: Action, reviewer: str | None) -> None:
    await folders.discard(context, found, action)
    await context.store.write(queries.forget_shown, folders.stored(context, found.path), reviewer)


async def _held_version(context: OpContext, held: Installed, live: Library, user: str | None) -> Version:
    files = await asyncio.to_thread(folders.contents, context, held)
    is_whole = await context.store.read(queries.was_installed, folders.stored(context, held.path))
    return Version(files, await folders.replaced(context, live.skills.get(held.skill.name), user), is_whole)


async def _version_in_use(context: OpContext, active: Installed) -> Version:
    return Version(await asyncio.to_thread(folders.contents, context, active), {}, is_whole=True)


def _place_of(context: OpContext, held: Installed, live: Library, user: str | None) -> Path:
    return library.place_for(context.home, held.skill.name, live.skills.get(held.skill.name), user)


def _is_outdated(held: Installed, version: Version, place: Path) -> bool:
    """Whether it would replace instructions that were written after it."""
    return MAIN in version.changes and place.exists() and place.stat().st_mtime > held.path.stat().st_mtime


async def _require_as_shown(
    context: OpContext, held: Installed, version: Version, reviewer: str | None, unseen: bool = True
) -> None:
    digest = (await context.store.read(queries.shown, folders.stored(context, held.path))).get(reviewer or "")
    if digest is None and not unseen:
        raise Conflict(f"You have not been shown the skill {held.skill.name} yet.")
    _require_digest(held, version, digest)


def _require_digest(held: Installed, version: Version, digest: str | None) -> None:
    if digest not in (None, version.digest):
        raise Conflict(f"The skill {held.skill.name} has changed since you were shown it. Look at it again.")


async def _clashes(context: OpContext, *names: str) -> list[str]:
    """Warnings of the skills that `/NAME` cannot start."""
    taken = set(await ask(context, "chat.commands") if "chat" in areas(context) else ()).intersection(names)
    return [f"/{name} is a chat command, so that skill is started with /skills start {name}." for name in sorted(taken)]


def _about(context: OpContext, found: Installed) -> Json:
    status = "pending" if found.path.is_relative_to(context.home.path / PENDING) else "active"
    about = {"name": found.skill.name, "description": found.skill.description, "status": status}
    return about | {"path": str(found.path), "manual": not found.skill.model_may_start}


async def _offered(context: OpContext, agent: str, user: str | None) -> Library:
    settings = context.config.agents[choose_agent(context.agents, agent)]
    if not (settings.tools is None or "skills" in settings.tools or library.is_asked_for(settings.skills)):
        return Library()
    await files_in(context).refresh()
    return await asyncio.to_thread(library.recent, library.folders_for(context.config, context.home, agent, user))


async def _libraries(context: OpContext, user: str | None) -> tuple[Library, Library]:
    """The skills that any agent is offered, or else one user's own, and those that await review."""
    await files_in(context).refresh(folders=[LIVE, PENDING])
    further = dict.fromkeys(folder for agent in context.agents for folder in _settings(context, agent).folders)
    live, pending = (library.kept_in(context.home, kind, user) for kind in (LIVE, PENDING))
    in_use = await asyncio.to_thread(library.scan, [live] if user else [live, *further])
    return in_use, await asyncio.to_thread(library.scan, [pending], nested=False)  # they are reviewed as one


def _users_with_skills(context: OpContext) -> list[str]:
    found = (folder for kind in (LIVE, PENDING) for folder in (context.home.path / kind / disk.OF_USERS).glob("*/"))
    return sorted({unquote(folder.name) for folder in found})


def _settings(context: OpContext, agent: str) -> Skills:
    if context.node:
        return context.node.config.agents[agent].skills
    beside = {"folder": context.document.path and context.document.path.parent}
    return Skills.model_validate(context.document.expanded("agents", agent, "skills"), context=beside)
