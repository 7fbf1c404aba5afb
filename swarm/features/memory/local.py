"""Memory and skills on one host, where the files are the truth.

A change holds the lock, writes a draft beside the file, records its intent, renames the draft, and settles the
intent. If it dies on the way, the next holder of the lock can tell what happened, whoever has edited the file since:
the draft is gone if and only if the rename took place.
"""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial

from swarm.config.home import Home
from swarm.core.errors import Unavailable
from swarm.core.task import new_id
from swarm.features.memory import disk, notes, revisions
from swarm.features.memory.disk import Edit
from swarm.features.memory.revisions import Change
from swarm.store.base import Store

_ATTEMPTS = 5


@dataclass(frozen=True, slots=True)
class LocalFiles:
    store: Store
    home: Home
    lock_seconds: float

    async def change(self, name: str, change: Change, edit: Edit) -> bool:
        """Apply an edit to a file as it is now, unless its key has been applied. False if it changes nothing."""
        path = self.home.path / name
        try:
            async with disk.locked(disk.lock_of(self.home, name), self.lock_seconds):
                for _ in range(_ATTEMPTS):
                    await self._settle(name)
                    if await self.store.read(revisions.applied, change.key):
                        return True
                    old = await self._read_and_record(name)
                    if (new := await asyncio.to_thread(edit, old)) == old:
                        return False
                    if await self._swap(name, change, old, new):
                        return True
                await self._settle(name)
        except OSError as error:
            raise Unavailable(f"Cannot write {path}: {error.strerror}.") from None
        raise Unavailable(f"{name} keeps being changed by a program that does not take its lock. Try again.")

    async def content(self, name: str) -> bytes | None:
        return disk.read(self.home.path / name)

    async def refresh(self, names: Collection[str] = (), *, folders: Iterable[str] = ()) -> None:
        """These files are never behind."""

    async def _settle(self, name: str) -> None:
        path = self.home.path / name
        for intent in await self.store.read(revisions.intents, name):
            draft = disk.draft_of(path, intent.key)
            happened = not (path if intent.content is None else draft).exists()
            await self.store.write(partial(revisions.settle, happened=happened), intent.key, retry=True)
            draft.unlink(missing_ok=True)

    async def _read_and_record(self, name: str) -> bytes | None:
        """The file's content, which is on record before anything replaces it."""
        content, known = await self.content(name), await self.store.read(revisions.content, name)
        if content != known:
            await self._record(name, Change(new_id(), "found"), known, content, settled=True)
        return content

    async def _record(self, name: str, change: Change, old: bytes | None, new: bytes | None, *, settled: bool) -> None:
        diff = await asyncio.to_thread(notes.summary, name, old, new)
        await self.store.write(partial(revisions.record, settled=settled), name, change, diff, new, retry=True)

    async def _swap(self, name: str, change: Change, old: bytes | None, new: bytes | None) -> bool:
        """False if an editor, which takes no lock, saved the file in the meantime."""
        path = self.home.path / name
        target, draft = path.resolve(), disk.draft_of(path, change.key)
        if name.startswith("/") and not (target == path and draft.parent == path.parent):
            raise Unavailable(f"{path} has become a link, and was left as it is.")
        if new is not None:
            disk.check_size(path, len(new))
            await asyncio.to_thread(disk.write_draft, draft, new, target)
        await self._record(name, change, old, new, settled=False)
        # No await from here to the rename: a cancelled caller must not leave it to happen after the lock has gone.
        if disk.read(path) != old:
            return False
        if new is None:
            path.unlink()
        else:
            draft.replace(target)
        await asyncio.to_thread(disk.sync_folder, target.parent)
        await self.store.write(partial(revisions.settle, happened=True), change.key, retry=True)
        return True
