"""A file that many processes and people change, each change exactly once and on record.

A change holds the lock, writes a draft beside the file, records its intent, renames the draft, and settles the
intent. If it dies on the way, the next holder of the lock can tell what happened, whoever has edited the file since:
the draft is gone if and only if the rename took place.

Where hosts share the store, the file is only a mirror, and a change goes to the store instead.
"""

import asyncio
import logging
from dataclasses import dataclass
from pathlib import Path

from swarm.config.home import Home
from swarm.core.errors import TooLarge, Unavailable
from swarm.core.task import new_id
from swarm.memory import disk, notes
from swarm.memory.disk import Edit
from swarm.memory.mirror import Mirror
from swarm.store import revisions
from swarm.store.base import Store
from swarm.store.revisions import Change

log = logging.getLogger(__name__)

_ATTEMPTS = 5


@dataclass(frozen=True, slots=True)
class GuardedFile:
    store: Store
    home: Home
    name: str  # relative to the state folder
    lock_seconds: float

    @property
    def path(self) -> Path:
        return self.home.path / self.name

    async def change(self, change: Change, edit: Edit) -> bool:
        """Apply an edit to the file as it is now, unless its key has been applied. False if it changes nothing."""
        if self.store.shared:
            return await Mirror(self.store, self.home, self.lock_seconds).change(self.name, change, edit)
        try:
            async with disk.locked(disk.lock_of(self.home, self.name), self.lock_seconds):
                for _ in range(_ATTEMPTS):
                    await self._settle()
                    if await self.store.read(revisions.applied, change.key):
                        return True
                    old = await self._read_and_record()
                    if (new := await asyncio.to_thread(edit, old)) == old:
                        return False
                    if await self._swap(change, old, new):
                        return True
                await self._settle()
        except OSError as error:
            raise Unavailable(f"Cannot write {self.path}: {error.strerror}.") from None
        raise Unavailable(f"{self.name} keeps being changed by a program that does not take its lock. Try again.")

    async def notice(self) -> None:
        """Put on record what people did to the file since swarm last looked."""
        await self.change(Change(new_id(), "found"), lambda content: content)

    async def log(self, limit: int, containing: str = "") -> list[dict[str, object]]:
        """The file's changes, up to what people did to it since swarm last looked."""
        if self.path.parent.is_dir():
            await self.notice()
        return await self.store.read(revisions.log, self.name, limit, containing)

    async def revert(self, revision: revisions.Revision) -> bool:
        """Undo one change, and keep those that came after it."""
        before = await self.store.read(revisions.content, self.name, revision.id)
        return await self.change(Change(new_id(), "revert"), lambda now: notes.carry(revision.content, before, now))

    async def _settle(self) -> None:
        for intent in await self.store.read(revisions.intents, self.name):
            draft = disk.draft_of(self.path, intent.key)
            happened = not (self.path if intent.content is None else draft).exists()
            await self.store.insist(revisions.settle, intent.key, happened=happened)
            draft.unlink(missing_ok=True)

    async def _read_and_record(self) -> bytes | None:
        """The file's content, which is on record before anything replaces it."""
        content, known = disk.read(self.path), await self.store.read(revisions.content, self.name)
        if content != known:
            await self._record(Change(new_id(), "found"), known, content, settled=True)
        return content

    async def _record(self, change: Change, old: bytes | None, new: bytes | None, *, settled: bool) -> None:
        diff = await asyncio.to_thread(notes.summary, self.name, old, new)
        await self.store.insist(revisions.record, self.name, change, diff, new, settled=settled)

    async def _swap(self, change: Change, old: bytes | None, new: bytes | None) -> bool:
        """False if an editor, which takes no lock, saved the file in the meantime."""
        target, draft = self.path.resolve(), disk.draft_of(self.path, change.key)
        if new is not None:
            disk.check_size(self.path, len(new))
            await asyncio.to_thread(disk.write_draft, draft, new, target)
        await self._record(change, old, new, settled=False)
        # No await from here to the rename: a cancelled caller must not leave it to happen after the lock has gone.
        if disk.read(self.path) != old:
            return False
        if new is None:
            self.path.unlink()
        else:
            draft.replace(target)
        await asyncio.to_thread(disk.sync_folder, target.parent)
        await self.store.insist(revisions.settle, change.key, happened=True)
        return True


async def record_all(store: Store, home: Home, lock_seconds: float) -> None:
    """Bring the revisions up to date with every file, so that a copy of the store is all that another host needs."""
    for folder in disk.FOLDERS:
        for name in sorted({*await store.read(revisions.paths, folder), *disk.names(home, folder)}):
            try:
                await GuardedFile(store, home, name, lock_seconds).notice()
            except TooLarge as error:
                log.warning("Other hosts will not get this file. %s", error)
