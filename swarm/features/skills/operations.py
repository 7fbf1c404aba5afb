"""Operations on skills."""

import asyncio
import re
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from pydantic import Base64Bytes

from swarm.config.memory import Skills
from swarm.core.errors import Conflict, NotFound, Refused, TooLarge
from swarm.core.task import Count, new_id
from swarm.core.text import Json
from swarm.daemon.intake import choose_agent
from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.features.memory import disk
from swarm.features.memory.disk import LIVE, PENDING
from swarm.features.memory.files import GuardedFile
from swarm.features.memory.notes import Notes
from swarm.features.memory.operations import files_in
from swarm.features.memory.revisions import Action, Change
from swarm.features.skills import library
from swarm.features.skills.library import Installed, Library
from swarm.features.skills.skill import MOST_FILES, parse, slug


@op("list")
async def listing(context: OpContext, user: str | None = None) -> Json:
    """One user's own skills, or else everybody's and then each user's."""
    libraries = [(user, each) for each in await _libraries(context, user)]
    for other in () if user else _users_with_skills(context):
        libraries += [(other, each) for each in await _libraries(context, other)]
    skills = [_about(context, skill) | {"user": whose} for whose, each in libraries for skill in each.skills.values()]
    return {"skills": skills, "warnings": [warning for _, each in libraries for warning in each.warnings]}


@op("offered")
async def offered(context: OpContext, agent: str, user: str | None = None) -> dict[str, str]:
    """The skills that a user can have an agent start: by name, what each is for."""
    skills = (each.skill for each in (await _offered(context, agent, user)).skills.values())
    return {skill.name: skill.description for skill in skills if skill.user_may_start}


@op("load")
async def load(context: OpContext, name: str, agent: str, user: str | None = None, words: str = "") -> str:
    """The instructions of one of those. Only a run can put a skill's files where its commands find them."""
    found = await asyncio.to_thread(library.reread, (await _offered(context, agent, user)).get(name))
    has_files = await asyncio.to_thread(lambda: any(found.files()))
    body = re.sub(r"\$ARGUMENTS\b(?!\[)", lambda _: words, found.skill.body)
    return body + "\n\n[swarm] It has files. Load it with the `skills` tool to use them." * has_files


@op("show")
async def show(context: OpContext, name: str, user: str | None = None) -> Json:
    """A skill's SKILL.md: the version that awaits review, if there is one."""
    found = await _find(context, name, user)
    files = await asyncio.to_thread(lambda: list(islice(found.files(), MOST_FILES)))
    return _about(context, found) | {"text": Notes(found.content).text, "files": files}


@op("install")
async def install(
    context: OpContext, folder: str, files: dict[str, Base64Bytes], force: bool = False, user: str | None = None
) -> Json:
    """Put a skill up for review. `folder` names one that gives no name. SKILL.md comes last, so it appears whole."""
    if unfit := [name for name in files if not all(part and disk.is_content(part) for part in name.split("/"))]:
        raise Refused(f"A skill cannot have a file named {unfit[0][:200]!r}.")
    if (content := files.pop("SKILL.md", None)) is None or len(files) > MOST_FILES:
        raise Refused(f"A skill has a SKILL.md, and up to {MOST_FILES:,} other files.")
    name = (await asyncio.to_thread(lambda: parse(Notes(content).text, folder))).name
    live, pending = await _libraries(context, user)
    active, held = live.skills.get(name), pending.skills.get(name)
    if await asyncio.to_thread(_has, held or active, content, files):
        return {"name": name, "status": "pending" if held else "active", "changed": False, "replaces": None}
    if held and not force:
        raise Conflict(f"Another version of {name} awaits review. Settle that first; --force replaces it.")
    if held:
        await _discard(context, held, "remove")
    top, change = library.kept_in(context.home, PENDING, user) / name, Change(new_id(), "install")
    left_over = disk.names(context.home, str(top.relative_to(context.home.path)))  # by an install that was cut short
    wanted = {context.home.path / each: None for each in left_over} | {top / each: data for each, data in files.items()}
    for number, (path, data) in enumerate(wanted.items()):
        await _file(context, path).change(change.companion(number), partial(_replace_with, data))
    await _file(context, top / "SKILL.md").change(change, partial(_replace_with, content))
    return {"name": name, "status": "pending", "changed": True, "replaces": active and str(active.path)}


@op("approve")
async def approve(context: OpContext, name: str, force: bool = False, user: str | None = None) -> Json:
    live, pending = await _libraries(context, user)
    if (held := pending.skills.get(name)) is None:
        raise NotFound(f"No skill named {name[:200]!r} awaits review. Waiting: {', '.join(pending.skills) or 'none'}.")
    path = library.kept_in(context.home, LIVE, user) / name / "SKILL.md"
    if name in live.skills and live.skills[name].path.is_relative_to(context.home.path / LIVE):
        path = live.skills[name].path

    def replace(present: bytes | None) -> bytes:
        if present not in (None, held.content) and not force and path.stat().st_mtime > held.path.stat().st_mtime:
            raise Conflict(f"{path} has changed since this version was written. Compare them; --force replaces it.")
        return held.content

    await _file(context, path).change(change := Change(new_id(), "approve"), replace)
    for number, other in enumerate(_other_files(context, held)):
        with suppress(TooLarge):
            target = _file(context, path.parent / other.relative_to(held.path.parent))
            await target.change(change.companion(number), partial(_replace_with, disk.read(other)))
    await _discard(context, held, "approve")
    return {"name": name, "path": str(path)}


@op("remove")
async def remove(context: OpContext, name: str, user: str | None = None) -> Json:
    """Reject the version that awaits review or, if there is none, remove the one in use."""
    found = await _find(context, name, user)
    await _discard(context, found, "remove")
    return _about(context, found) | {"left": not _has_no_folder(context, found) and found.path.parent.exists()}


@op("log")
async def log(context: OpContext, name: str, limit: Count = 50, user: str | None = None) -> list[Json]:
    live, _ = await _libraries(context, user)
    paths = {library.kept_in(context.home, folder, user) / slug(name) / "SKILL.md" for folder in (LIVE, PENDING)}
    paths |= {live.skills[name].path} if name in live.skills else set()
    changes: list[Json] = [change for path in paths for change in await _file(context, path).log(limit)]
    return sorted(changes, key=lambda change: -change["id"])[:limit]


async def _discard(context: OpContext, found: Installed, action: Action) -> None:
    """Remove a skill's files. What cannot be put on record, and so could not be brought back, stays."""

    def drop(present: bytes | None) -> None:
        if present not in (None, found.content):
            raise Conflict(f"{found.path} has just changed, and stays. Look at it again.")

    main, change = _file(context, found.path), Change(new_id(), action)
    if found.path.parent.is_symlink() and not _has_no_folder(context, found):
        found.path.parent.unlink()  # what it points to is not swarm's
    others = [_file(context, path) for path in _other_files(context, found)]
    await main.change(change, drop)
    for number, other in enumerate(others):
        with suppress(TooLarge):
            await other.change(change.companion(number), partial(_replace_with, None))
    for file in (*others, main):
        disk.prune(context.home, file.name)


def _has(known: Installed | None, content: bytes, files: dict[str, bytes]) -> bool:
    with suppress(TooLarge):
        if known and known.content == content:
            return all(disk.read(known.path.parent / name) == files[name] for name in files)
    return False


def _replace_with(content: bytes | None, present: bytes | None) -> bytes | None:
    return content


def _other_files(context: OpContext, found: Installed) -> list[Path]:
    if _has_no_folder(context, found):
        return []
    names = disk.names(context.home, str(found.path.parent.relative_to(context.home.path)))
    return [path for name in sorted(names) if (path := context.home.path / name) != found.path]


def _has_no_folder(context: OpContext, found: Installed) -> bool:
    """Whether its SKILL.md has no folder of its own, and so lies beside all the other skills."""
    return found.path.parent.parent == context.home.path


def _file(context: OpContext, path: Path) -> GuardedFile:
    if not any(path.is_relative_to(context.home.path / folder) for folder in (LIVE, PENDING)):
        raise Refused(f"{path} is in one of skills.folders, which swarm only reads. Change it there.")
    return GuardedFile(files_in(context), str(path.relative_to(context.home.path)))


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


async def _find(context: OpContext, name: str, user: str | None) -> Installed:
    live, pending = await _libraries(context, user)
    return Library(live.skills | pending.skills).get(name)


async def _libraries(context: OpContext, user: str | None) -> tuple[Library, Library]:
    """The skills that any agent is offered, or else one user's own, and those that await review."""
    await files_in(context).refresh(folders=[LIVE, PENDING])
    further = dict.fromkeys(folder for agent in context.agents for folder in _settings(context, agent).folders)
    live, pending = (library.kept_in(context.home, kind, user) for kind in (LIVE, PENDING))
    in_use = await asyncio.to_thread(library.scan, [live] if user else [live, *further])
    return in_use, await asyncio.to_thread(library.scan, [pending], nested=False)  # they are reviewed as one


def _users_with_skills(context: OpContext) -> list[str]:
    folders = (folder for kind in (LIVE, PENDING) for folder in (context.home.path / kind / disk.OF_USERS).glob("*/"))
    return sorted({unquote(folder.name) for folder in folders})


def _settings(context: OpContext, agent: str) -> Skills:
    if context.node:
        return context.node.config.agents[agent].skills
    beside = {"folder": context.document.path and context.document.path.parent}
    return Skills.model_validate(context.document.expanded("agents", agent, "skills"), context=beside)
