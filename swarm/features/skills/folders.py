"""The folders of skills in the state folder: reading, replacing and removing their files, all on record."""

import asyncio
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from swarm.core.errors import Conflict, Refused, TooLarge
from swarm.core.task import new_id
from swarm.daemon.ops.context import OpContext
from swarm.features.memory import disk
from swarm.features.memory.disk import LIVE, PENDING
from swarm.features.memory.files import GuardedFile
from swarm.features.memory.operations import files_in
from swarm.features.memory.revisions import Action, Change
from swarm.features.skills import library
from swarm.features.skills.library import Installed
from swarm.features.skills.skill import MOST_FILES
from swarm.features.skills.versions import MAIN, Version


async def replaced(context: OpContext, active: Installed | None, user: str | None) -> dict[str, bytes]:
    """The files that an approval may change or remove. What a link points to is not swarm's to remove."""
    if not (active and active.path.is_relative_to(library.kept_in(context.home, LIVE, user))):
        return {}
    if not active.path.resolve().is_relative_to((context.home.path / LIVE).resolve()):
        return {MAIN: active.content}
    return await asyncio.to_thread(contents, context, active)


def contents(context: OpContext, found: Installed) -> dict[str, bytes]:
    """The files that can be put on record, and so be approved."""
    top, files = found.path.parent, {MAIN: found.content}
    is_kept = any(top.is_relative_to(context.home.path / kind) for kind in (LIVE, PENDING))
    for path in _other_files(context, found) if is_kept else map(top.joinpath, islice(found.files(), MOST_FILES)):
        with suppress(TooLarge):
            if (data := disk.read(path)) is not None:
                files[str(path.relative_to(top))] = data
    return files


async def apply(context: OpContext, version: Version, main: Path) -> None:
    """Write what was reviewed, whatever is pending by now. Reverting the first revision undoes all of it."""
    change = Change(new_id(), "approve")
    for number, (name, data) in enumerate(version.changes.items()):

        def edit(present: bytes | None, name: str = name, data: bytes | None = data) -> bytes | None:
            if name in version.in_use and present not in (version.in_use[name], data):
                raise Conflict(f"{main.parent / name} has just changed, and stays.")
            return data

        target = guarded(context, main if name == MAIN else main.parent / name)
        await target.change(change.companion(number) if number else change, edit)
        disk.prune(context.home, target.name)


async def discard(context: OpContext, found: Installed, action: Action) -> None:
    """Remove a skill's files. What cannot be put on record, and so could not be brought back, stays."""

    def drop(present: bytes | None) -> None:
        if present not in (None, found.content):
            raise Conflict(f"{found.path} has just changed, and stays. Look at it again.")

    main, change = guarded(context, found.path), Change(new_id(), action)
    if found.path.parent.is_symlink() and not has_no_folder(context, found):
        found.path.parent.unlink()  # what it points to is not swarm's
    others = [guarded(context, path) for path in _other_files(context, found)]
    await main.change(change, drop)
    for number, other in enumerate(others):
        with suppress(TooLarge):
            await other.change(change.companion(number), partial(replace_with, None))
    for file in (*others, main):
        disk.prune(context.home, file.name)


def has_no_folder(context: OpContext, found: Installed) -> bool:
    """Whether its SKILL.md has no folder of its own, and so lies beside all the other skills."""
    return (above := found.path.parent.parent) == context.home.path or above.name == disk.OF_USERS


def stored(context: OpContext, path: Path) -> str:
    """The name that a file's revisions have."""
    return str(path.relative_to(context.home.path))


def guarded(context: OpContext, path: Path) -> GuardedFile:
    if not any(path.is_relative_to(context.home.path / folder) for folder in (LIVE, PENDING)):
        raise Refused(f"{path} is in one of skills.folders, which swarm only reads. Change it there.")
    return GuardedFile(files_in(context), stored(context, path))


def replace_with(content: bytes | None, present: bytes | None) -> bytes | None:
    return content


def _other_files(context: OpContext, found: Installed) -> list[Path]:
    if has_no_folder(context, found):
        return []
    names = disk.names(context.home, stored(context, found.path.parent))
    return [path for name in sorted(names) if (path := context.home.path / name) != found.path]
