"""Memory files and skills on disk: finding, reading, locking and replacing them."""

import asyncio
import fcntl
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from swarm.config.home import Home
from swarm.core.errors import Refused, TooLarge, Unavailable
from swarm.store.locks import pauses_until_locked

MEMORY, LIVE, PENDING = FOLDERS = ("memory", "skills", "pending-skills")  # in the state folder
OF_USERS = "users.d"  # in `LIVE` and `PENDING`: a folder of skills for each user
MAX_FILE_BYTES = 2 * 1024 * 1024
_ORPHAN_SECONDS = 3600  # by then, no intent for a draft can still be on its way to the store
_GENERATED = ("node_modules", "__pycache__")

Edit = Callable[[bytes | None], bytes | None]
"""From a file's content to its next. `None` means that there is no file."""


def names(home: Home, folder: str) -> Iterator[str]:
    """The files in a folder that can have revisions. Both are relative to the state folder."""
    for parent, inner, files in os.walk(home.path / folder):
        inner[:] = filter(is_content, inner)
        for path in (Path(parent, name) for name in files if is_content(name)):
            if path.name in ("MEMORY.md", "USER.md") if folder == MEMORY else not path.is_symlink():
                yield str(path.relative_to(home.path))


def is_content(name: str) -> bool:
    """Whether a file or folder of this name can have revisions."""
    return name.isprintable() and not name.startswith(".") and not name.endswith("~") and name not in _GENERATED


def prune(home: Home, name: str) -> None:
    """Remove the folders that a removed file leaves empty."""
    with suppress(OSError):
        for folder in Path(name).parents[:-2]:
            (home.path / folder).rmdir()


def lock_of(home: Home, name: str) -> Path:
    """Skills share one lock, so that their folders hold nothing but the skill."""
    return home.path / (f"{name}.lock" if name.startswith(f"{MEMORY}/") else "skills.lock")


def draft_of(path: Path, key: str) -> Path:
    target = path.resolve()
    return target.with_name(f".{target.name}.{key}.draft")


def read(path: Path) -> bytes | None:
    """A file's content, or `None` if there is no such file. A reader needs no lock."""
    try:
        if not path.is_file():
            return None
        check_size(path, path.stat().st_size)
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.") from None


def check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TooLarge(f"{path} is too long at {size:,} bytes: the limit is {MAX_FILE_BYTES:,}. Shorten it.")


@asynccontextmanager
async def locked(path: Path, seconds: float) -> AsyncIterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as lock:
        late = Unavailable(f"{path} is still held after memory.lock_seconds ({seconds:g}). Nothing was changed.")
        for pause in pauses_until_locked(lock, seconds, late):
            await asyncio.sleep(pause)
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # closing would not do while a forked child shares the descriptor


def write_draft(draft: Path, content: bytes, target: Path) -> None:
    draft.parent.mkdir(parents=True, exist_ok=True)
    for orphan in draft.parent.glob(f".{target.name}.*.draft"):
        if orphan.stat().st_mtime < time.time() - _ORPHAN_SECONDS:
            orphan.unlink()
    with draft.open("wb") as stream:
        stream.write(content)
        stream.flush()
        if target.exists():
            draft.chmod(target.stat().st_mode)
        elif content.startswith(b"#!"):  # a revision holds no mode
            draft.chmod(draft.stat().st_mode | 0o100)
        os.fsync(stream.fileno())
    sync_folder(draft.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
