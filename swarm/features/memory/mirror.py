"""Memory and skills where hosts share the store. The revisions are the truth, and each host's files mirror them.

A change is one revision on top of the one that it read, so it is atomic and applied once if its host dies. The state
folder notes the revision that its files have reached. A file with the content it had then, or at any time since, is
merely behind. Any other was edited by hand: it is shared if the store has no such file, and moved aside if it has.
"""

import asyncio
import logging
import os
import shutil
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakValueDictionary

from swarm.config.home import Home
from swarm.core.errors import SwarmError, TooLarge
from swarm.core.task import new_id
from swarm.features.memory import disk, notes, revisions
from swarm.features.memory.revisions import Change, Head
from swarm.store.base import Store, StoreUnavailable

log = logging.getLogger(__name__)

CONFLICTS = "set-aside"
LOOK_SECONDS = 10.0
_QUEUES: WeakValueDictionary[tuple[Store, str], asyncio.Lock] = WeakValueDictionary()


@dataclass(frozen=True, slots=True)
class Mirror:
    store: Store
    home: Home
    lock_seconds: float

    async def change(self, name: str, change: Change, edit: disk.Edit) -> bool:
        """Apply an edit to the latest revision, unless its key has been applied. False if it changes nothing."""
        async with self._queue(name):
            await self.content(name)
            while head := await self.store.read(revisions.head_unless_applied, name, change.key):
                if (new := await asyncio.to_thread(edit, head.content)) == head.content:
                    return False
                if await self._commit(name, head, change, new):
                    break
        with suppress(StoreUnavailable):  # the change is made, and its caller must not think otherwise
            await self.refresh()
        return True

    async def content(self, name: str) -> bytes | None:
        """A file as all hosts have it. One that is only on this host is shared first."""
        content = await self.store.read(revisions.content, name)
        if content is None and os.path.lexists(self.home.path / name):
            await self.refresh([name])
            content = await self.store.read(revisions.content, name)
        return content

    async def refresh(self, names: Collection[str] = (), *, folders: Iterable[str] = ()) -> None:
        """Write out the new revisions, and look whether people have touched these files. Trouble on disk is logged."""
        touched = {*names, *await self.list_files(folders)}
        try:
            if touched or (await self.store.read(revisions.after, self._reached()))[1]:
                async with self._queue(""), disk.locked(self.home.path / "mirror.lock", self.lock_seconds):
                    await self._catch_up(touched)
        except StoreUnavailable:
            raise
        except (OSError, SwarmError) as error:
            log.warning("This host's memory files and skills may be behind the store's: %s", error)

    async def list_files(self, folders: Iterable[str]) -> set[str]:
        """The files in these folders, whether on this host or in the store."""
        found: set[str] = set()
        for folder in folders:
            found.update(await self.store.read(revisions.paths, folder))
            found.update(await asyncio.to_thread(list, disk.names(self.home, folder)))
        return found

    def _queue(self, name: str) -> asyncio.Lock:
        """A process's runs take turns, so that only hosts race. No limit applies: an outage pauses the queue."""
        return _QUEUES.setdefault((self.store, name), asyncio.Lock())

    def _reached(self) -> str:
        """The key of the last revision written out. An id could mean another revision in a restored database."""
        return (disk.read(self.home.path / "mirror.reached") or b"").decode(errors="replace")

    async def _commit(self, name: str, parent: Head, change: Change, content: bytes | None) -> bool:
        disk.check_size(self.home.path / name, len(content or b""))
        summary = await asyncio.to_thread(notes.summary, name, parent.content, content)
        return await self.store.write(revisions.follow, name, parent.id, change, summary, content)

    async def _catch_up(self, touched: Collection[str]) -> None:
        reached, changed = await self.store.read(revisions.after, self._reached())
        whole = True
        for name in dict.fromkeys([*changed, *sorted(touched)]):
            try:
                while not await self._align(name, reached):
                    continue
            except StoreUnavailable:
                raise
            except (OSError, SwarmError) as error:
                log.warning("%s is not in step with the other hosts: %s", name, error)
                whole = whole and name not in changed
        if changed and whole:
            (draft := self.home.path / "mirror.draft").write_text([*changed.values()][-1])
            draft.replace(self.home.path / "mirror.reached")

    async def _align(self, name: str, reached: int) -> bool:
        """Make one file and the store agree. False if either changed meanwhile."""
        path = self.home.path / name
        head = await self.store.read(revisions.head, name)
        try:
            found = await asyncio.to_thread(disk.read, path)
        except TooLarge:
            if head.content is None:
                raise
            self._move_aside(name)
            return False
        if found == head.content:
            return True
        is_erased = head.action == "erase" and head.id > reached
        if found is None or is_erased or await self.store.read(revisions.had_content, name, found, reached):
            if found is None and head.id <= reached:
                log.warning("%s was deleted by hand, and is put back: it mirrors the store.", path)
            return await self._replace(name, found, head)
        if head.content is None and head.id <= reached:
            return await self._commit(name, head, Change(new_id(), "found"), found)
        self._move_aside(name)
        return await self._replace(name, None, head)

    async def _replace(self, name: str, found: bytes | None, head: Head) -> bool:
        path = self.home.path / name
        target, draft = path.resolve(), disk.draft_of(path, "mirror")
        async with disk.locked(disk.lock_of(self.home, name), self.lock_seconds):
            if head.content is not None:
                await asyncio.to_thread(disk.write_draft, draft, head.content, target)
                os.utime(draft, (head.at, head.at))  # `skills approve` asks which of two files is newer
            if disk.read(path) != found:
                draft.unlink(missing_ok=True)
                return False
            if head.content is None:
                path.unlink(missing_ok=True)
                disk.prune(self.home, name)
            else:
                draft.replace(target)
                await asyncio.to_thread(disk.sync_folder, target.parent)
        return True

    def _move_aside(self, name: str) -> None:
        path = self.home.path / name
        kept = self.home.path / CONFLICTS / f"{name}.{time.strftime('%F-%H%M%S')}.{new_id()}"
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, kept)
        how = "with `swarm memory edit`" if name.startswith(f"{disk.MEMORY}/") else f"through {disk.PENDING}/"
        log.warning("%s was edited by hand, but only mirrors the store. It is now %s. Change it %s.", path, kept, how)


async def keep(mirror: Mirror) -> None:
    """The daemon's service: follow the store at once, and look for people's edits from time to time."""
    looked = time.monotonic()
    seen: dict[str, int | None] = {}
    with mirror.store.wakeup("revision") as changed:
        while True:
            with suppress(StoreUnavailable):
                await mirror.refresh()
                if time.monotonic() >= looked + LOOK_SECONDS:
                    looked = time.monotonic()
                    stamps = await asyncio.to_thread(_stamps, mirror.home, await mirror.list_files(disk.FOLDERS))
                    await mirror.refresh([name for name, stamp in stamps.items() if seen.get(name, 0) != stamp])
                    seen = stamps
            await changed.wait(LOOK_SECONDS)


def _stamps(home: Home, names: Iterable[str]) -> dict[str, int | None]:
    """When each file last changed. One that may still be being written is left for the next look."""
    stamps: dict[str, int | None] = {}
    for name in names:
        try:
            status = (home.path / name).stat()
        except OSError:
            stamps[name] = None
        else:
            if abs(time.time() - status.st_ctime) > LOOK_SECONDS / 5:
                stamps[name] = status.st_ctime_ns
    return stamps
