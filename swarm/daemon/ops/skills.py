"""Operations on skills."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

from swarm.config.memory import Skills
from swarm.core.errors import Conflict, NotFound, Refused
from swarm.core.task import Count, new_id
from swarm.daemon.desk import Desk
from swarm.daemon.ops import op
from swarm.daemon.ops.memory import guarded_file
from swarm.memory import library
from swarm.memory.guarded import GuardedFile
from swarm.memory.library import LIVE, PENDING, Library, Shelved
from swarm.memory.notes import Notes
from swarm.memory.skill import slug
from swarm.store.revisions import Action, Change

Json = dict[str, Any]


@op("list")
async def listing(desk: Desk) -> Json:
    live, pending = await _libraries(desk)
    skills = [_about(desk, each) for each in (*live.skills.values(), *pending.skills.values())]
    return {"skills": skills, "warnings": live.warnings + pending.warnings}


@op("show")
async def show(desk: Desk, name: str) -> Json:
    """A skill's SKILL.md: the version that awaits review, if there is one."""
    found = await _find(desk, name)
    return _about(desk, found) | {"text": Notes(found.content).text}


@op("approve")
async def approve(desk: Desk, name: str, force: bool = False) -> Json:
    live, pending = await _libraries(desk)
    if (held := pending.skills.get(name)) is None:
        raise NotFound(f"No skill named {name[:200]!r} awaits review. Waiting: {', '.join(pending.skills) or 'none'}.")
    path = desk.home.path / LIVE / name / "SKILL.md"
    if name in live.skills and live.skills[name].path.is_relative_to(desk.home.path / LIVE):
        path = live.skills[name].path

    def install(present: bytes | None) -> bytes:
        if present not in (None, held.content) and not force and path.stat().st_mtime > held.path.stat().st_mtime:
            raise Conflict(f"{path} has changed since this version was written. Compare them; --force replaces it.")
        return held.content

    await _file(desk, path).change(Change(new_id(), "approve"), install)
    await _discard(desk, held, "approve")
    return {"name": name, "path": str(path)}


@op("remove")
async def remove(desk: Desk, name: str) -> Json:
    """Reject the version that awaits review or, if there is none, remove the one in use."""
    found = await _find(desk, name)
    await _discard(desk, found, "remove")
    return _about(desk, found)


@op("log")
async def log(desk: Desk, name: str, limit: Count = 50) -> list[Json]:
    live, _ = await _libraries(desk)
    paths = {desk.home.path / folder / slug(name) / "SKILL.md" for folder in (LIVE, PENDING)}
    paths |= {live.skills[name].path} if name in live.skills else set()
    changes: list[Json] = [change for path in paths for change in await _file(desk, path).log(limit)]
    return sorted(changes, key=lambda change: -change["id"])[:limit]


async def _discard(desk: Desk, found: Shelved, action: Action) -> None:
    def drop(present: bytes | None) -> None:
        if present not in (None, found.content):
            raise Conflict(f"{found.path} has just changed, and stays. Look at it again.")

    await _file(desk, found.path).change(Change(new_id(), action), drop)
    with suppress(OSError):  # other files of the skill are on no record, so they stay
        found.path.parent.rmdir()


def _file(desk: Desk, path: Path) -> GuardedFile:
    if not any(path.is_relative_to(desk.home.path / folder) for folder in (LIVE, PENDING)):
        raise Refused(f"{path} is in one of skills.folders, which swarm only reads. Change it there.")
    return guarded_file(desk, str(path.relative_to(desk.home.path)))


def _about(desk: Desk, found: Shelved) -> Json:
    status = "pending" if found.path.is_relative_to(desk.home.path / PENDING) else "active"
    return {"name": found.skill.name, "description": found.skill.description, "status": status, "path": str(found.path)}


async def _find(desk: Desk, name: str) -> Shelved:
    live, pending = await _libraries(desk)
    return Library(live.skills | pending.skills).get(name)


async def _libraries(desk: Desk) -> tuple[Library, Library]:
    """The skills that any agent is offered, and those that await review."""
    folders = dict.fromkeys(folder for agent in desk.agents for folder in _settings(desk, agent).folders)
    live = await asyncio.to_thread(library.offered, desk.home, folders)
    return live, await asyncio.to_thread(library.scan, [desk.home.path / PENDING])


def _settings(desk: Desk, agent: str) -> Skills:
    if desk.node:
        return desk.node.config.agents[agent].skills
    beside = {"folder": desk.document.path and desk.document.path.parent}
    return Skills.model_validate(desk.document.expanded("agents", agent, "skills"), context=beside)
