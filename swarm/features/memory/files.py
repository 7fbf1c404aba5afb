"""Files that many processes and people change, each change exactly once and on record."""

import logging
from dataclasses import dataclass
from pathlib import Path

from swarm.config.home import Home
from swarm.config.memory import Memory
from swarm.core.errors import Refused, TooLarge
from swarm.core.task import new_id
from swarm.features.memory import disk, notes, revisions
from swarm.features.memory.disk import Edit
from swarm.features.memory.local import LocalFiles
from swarm.features.memory.mirror import Mirror
from swarm.features.memory.revisions import Change
from swarm.store.base import Store

log = logging.getLogger(__name__)


Files = LocalFiles | Mirror
"""The memory files and skills, on one host or on several. Names are relative to the state folder."""


def files_of(store: Store, home: Home, settings: Memory) -> Files:
    return (Mirror if store.shared else LocalFiles)(store, home, settings.lock_seconds)


@dataclass(frozen=True, slots=True)
class GuardedFile:
    files: Files
    name: str

    @property
    def path(self) -> Path:
        return self.files.home.path / self.name

    async def change(self, change: Change, edit: Edit) -> bool:
        return await self.files.change(self.name, change, edit)

    async def record_manual_edits(self) -> None:
        """Record any change that was made outside swarm as a revision."""
        await self.change(Change(new_id(), "found"), lambda content: content)

    async def log(self, limit: int, containing: str = "") -> list[dict[str, object]]:
        """The file's changes, including any that were just made outside swarm."""
        if self.path.parent.is_dir():
            await self.record_manual_edits()
        return await self.files.store.read(revisions.log, self.name, limit, containing)

    async def revert(self, revision: revisions.Revision) -> bool:
        """Undo one change, and keep those that came after it."""
        before = await self.files.store.read(revisions.content, self.name, revision.id)
        return await self.change(Change(new_id(), "revert"), lambda now: notes.merge(revision.content, before, now))


def workspace_file(store: Store, home: Home, settings: Memory, path: Path) -> GuardedFile:
    """SOUL.md or HEARTBEAT.md. It is on record by its absolute path, and is not mirrored, as no workspace is."""
    if path.resolve() != path:  # an agent can make links in its workspace, and must reach nothing through them
        raise Refused(f"{path} is a link, so it is left to be edited by hand.")
    return GuardedFile(LocalFiles(store, home, settings.lock_seconds), str(path))


async def record_all(store: Store, home: Home) -> None:
    """Bring the revisions up to date with every file, so that a copy of the store is all that another host needs."""
    for folder in disk.FOLDERS:
        for name in sorted({*await store.read(revisions.paths, folder), *disk.names(home, folder)}):
            try:
                await GuardedFile(files_of(store, home, Memory()), name).record_manual_edits()
            except TooLarge as error:
                log.warning("Other hosts will not get this file. %s", error)
