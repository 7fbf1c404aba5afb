"""Operations on skills."""

import asyncio
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from swarm.config.memory import Skills
from swarm.core.errors import Conflict, NotFound, Refused, TooLarge
from swarm.core.task import Count, new_id
from swarm.daemon.desk import Desk
from swarm.daemon.ops import op
from swarm.daemon.ops.memory import guarded_file, mirror_of
from swarm.memory import disk, library
from swarm.memory.disk import LIVE, PENDING
from swarm.memory.guarded import GuardedFile
from swarm.memory.library import Library, Shelved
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

    await _file(desk, path).change(change := Change(new_id(), "approve"), install)
    for number, other in enumerate(_other_files(desk, held)):
        with suppress(TooLarge):
            target = _file(desk, path.parent / other.relative_to(held.path.parent))
            await target.change(change.companion(number), partial(_instead, disk.read(other)))
    await _discard(desk, held, "approve")
    return {"name": name, "path": str(path)}


@op("remove")
async def remove(desk: Desk, name: str) -> Json:
    """Reject the version that awaits review or, if there is none, remove the one in use."""
    found = await _find(desk, name)
    await _discard(desk, found, "remove")
    return _about(desk, found) | {"left": not _is_loose(desk, found) and found.path.parent.exists()}


@op("log")
async def log(desk: Desk, name: str, limit: Count = 50) -> list[Json]:
    live, _ = await _libraries(desk)
    paths = {desk.home.path / folder / slug(name) / "SKILL.md" for folder in (LIVE, PENDING)}
    paths |= {live.skills[name].path} if name in live.skills else set()
    changes: list[Json] = [change for path in paths for change in await _file(desk, path).log(limit)]
    return sorted(changes, key=lambda change: -change["id"])[:limit]


async def _discard(desk: Desk, found: Shelved, action: Action) -> None:
    """Remove a skill's files. What cannot be put on record, and so could not be brought back, stays."""

    def drop(present: bytes | None) -> None:
        if present not in (None, found.content):
            raise Conflict(f"{found.path} has just changed, and stays. Look at it again.")

    main, change = _file(desk, found.path), Change(new_id(), action)
    if found.path.parent.is_symlink() and not _is_loose(desk, found):
        found.path.parent.unlink()  # what it points to is not swarm's
    others = [_file(desk, path) for path in _other_files(desk, found)]
    await main.change(change, drop)
    for number, other in enumerate(others):
        with suppress(TooLarge):
            await other.change(change.companion(number), partial(_instead, None))
    for file in (*others, main):
        disk.prune(desk.home, file.name)


def _instead(content: bytes | None, present: bytes | None) -> bytes | None:
    return content


def _other_files(desk: Desk, found: Shelved) -> list[Path]:
    if _is_loose(desk, found):
        return []
    names = disk.names(desk.home, str(found.path.parent.relative_to(desk.home.path)))
    return [path for name in sorted(names) if (path := desk.home.path / name) != found.path]


def _is_loose(desk: Desk, found: Shelved) -> bool:
    """Whether its SKILL.md has no folder of its own, and so lies beside all the other skills."""
    return found.path.parent.parent == desk.home.path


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
    if desk.store.shared:
        await mirror_of(desk).refresh(await mirror_of(desk).survey([LIVE, PENDING]))
    folders = dict.fromkeys(folder for agent in desk.agents for folder in _settings(desk, agent).folders)
    live = await asyncio.to_thread(library.offered, desk.home, folders)
    return live, await asyncio.to_thread(library.scan, [desk.home.path / PENDING])


def _settings(desk: Desk, agent: str) -> Skills:
    if desk.node:
        return desk.node.config.agents[agent].skills
    beside = {"folder": desk.document.path and desk.document.path.parent}
    return Skills.model_validate(desk.document.expanded("agents", agent, "skills"), context=beside)
