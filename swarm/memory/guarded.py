"""A file that many processes and people change, each change exactly once and on record.

A change holds the lock, writes a draft beside the file, records its intent, renames the draft, and settles the
intent. If it dies on the way, the next holder of the lock can tell what happened, whoever has edited the file since:
the draft is gone if and only if the rename took place.
"""

import asyncio
import fcntl
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from swarm.config.home import Home
from swarm.core.backoff import backoff
from swarm.core.errors import Refused, TooLarge, Unavailable
from swarm.core.task import new_id
from swarm.memory import notes
from swarm.store import revisions
from swarm.store.base import Store
from swarm.store.revisions import Change

MAX_FILE_BYTES = 2 * 1024 * 1024
_ATTEMPTS = 5
_ORPHAN_SECONDS = 3600  # by then, no intent for a draft can still be on its way to the store

Edit = Callable[[bytes | None], bytes | None]
"""From a file's content to its next. `None` is no file."""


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
        try:
            async with _locked(self._lock, self.lock_seconds):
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

    async def log(self, limit: int, containing: str = "") -> list[dict[str, object]]:
        """The file's changes, up to what people did to it since swarm last looked."""
        if self.path.parent.is_dir():
            await self.change(Change(new_id(), "found"), lambda content: content)
        return await self.store.read(revisions.log, self.name, limit, containing)

    async def revert(self, revision: revisions.Revision) -> bool:
        """Undo one change, and keep those that came after it."""
        before = await self.store.read(revisions.content, self.name, revision.id)
        return await self.change(Change(new_id(), "revert"), lambda now: notes.carry(revision.content, before, now))

    @property
    def _lock(self) -> Path:
        # Skills share one lock, so that their folders hold nothing but the skill.
        return self.home.path / (f"{self.name}.lock" if self.name.startswith("memory/") else "skills.lock")

    def _draft(self, key: str) -> Path:
        target = self.path.resolve()
        return target.with_name(f".{target.name}.{key}.draft")

    async def _settle(self) -> None:
        for intent in await self.store.read(revisions.intents, self.name):
            draft = self._draft(intent.key)
            happened = not (self.path if intent.content is None else draft).exists()
            await self.store.insist(revisions.settle, intent.key, happened=happened)
            draft.unlink(missing_ok=True)

    async def _read_and_record(self) -> bytes | None:
        """The file's content, which is on record before anything replaces it."""
        content, known = read(self.path), await self.store.read(revisions.content, self.name)
        if content != known:
            await self._record(Change(new_id(), "found"), known, content, settled=True)
        return content

    async def _record(self, change: Change, old: bytes | None, new: bytes | None, *, settled: bool) -> None:
        diff = await asyncio.to_thread(notes.diff, old, new)
        await self.store.insist(revisions.record, self.name, change, diff, new, settled=settled)

    async def _swap(self, change: Change, old: bytes | None, new: bytes | None) -> bool:
        """False if an editor, which takes no lock, saved the file in the meantime."""
        target, draft = self.path.resolve(), self._draft(change.key)
        if new is not None:
            _check_size(self.path, len(new))
            await asyncio.to_thread(_write_draft, draft, new, target)
        await self._record(change, old, new, settled=False)
        # No await from here to the rename: a cancelled caller must not leave it to happen after the lock has gone.
        if read(self.path) != old:
            return False
        if new is None:
            self.path.unlink()
        else:
            draft.replace(target)
        await asyncio.to_thread(_sync_folder, target.parent)
        await self.store.insist(revisions.settle, change.key, happened=True)
        return True


def read(path: Path) -> bytes | None:
    """A file's content, or `None` if there is no such file. A reader needs no lock."""
    try:
        if not path.is_file():
            return None
        _check_size(path, path.stat().st_size)
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.") from None


def _check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TooLarge(f"{path} is too long at {size:,} bytes: the limit is {MAX_FILE_BYTES:,}. Shorten it.")


@asynccontextmanager
async def _locked(path: Path, seconds: float) -> AsyncIterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + seconds
    with path.open("a") as lock:
        for attempt in count(1):
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise Unavailable(f"{path} is still held after memory.lock_seconds ({seconds:g}). Nothing was changed.")
            await asyncio.sleep(backoff(attempt, first=0.005, longest=0.2))
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # closing would not do while a forked child shares the descriptor


def _write_draft(draft: Path, content: bytes, target: Path) -> None:
    draft.parent.mkdir(parents=True, exist_ok=True)
    for orphan in draft.parent.glob(f".{target.name}.*.draft"):
        if orphan.stat().st_mtime < time.time() - _ORPHAN_SECONDS:
            orphan.unlink()
    with draft.open("wb") as stream:
        stream.write(content)
        stream.flush()
        if target.exists():
            draft.chmod(target.stat().st_mode)
        os.fsync(stream.fileno())
    _sync_folder(draft.parent)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
