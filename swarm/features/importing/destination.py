"""Where an import writes, and what it knows of earlier ones."""

import hashlib
import os
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from swarm.config.home import Home
from swarm.config.memory import Memory
from swarm.core.errors import ConfigError
from swarm.core.task import new_id
from swarm.features.importing.source import read_bytes
from swarm.features.memory import revisions
from swarm.features.memory.disk import Edit, write_draft
from swarm.features.memory.files import files_of, workspace_file
from swarm.features.memory.revisions import Change
from swarm.store.base import Store


@dataclass(frozen=True)
class Destination:
    """The state folder and the store. A dry run only reads them, and has no store if there is none yet."""

    home: Home
    settings: Memory
    store: Store | None
    dry_run: bool

    @property
    def writable(self) -> Store | None:
        return None if self.dry_run else self.store

    async def has_come(self, key: str) -> bool:
        """Whether the change with this key was ever made. What has been undone since is not made again."""
        return bool(self.store and await self.store.read(revisions.applied, key))

    async def change(self, name: str, edit: Edit, key: str = "") -> None:
        if store := self.writable:
            await files_of(store, self.home, self.settings).change(name, Change(key or new_id(), "import"), edit)

    async def add_file(self, name: str, content: bytes | None, key: str = "") -> None:
        await self.change(name, lambda present: content if present is None else present, key)

    async def add_to_workspace(self, path: Path, content: bytes, key: str) -> None:
        if store := self.writable:
            file = workspace_file(store, self.home, self.settings, path.parent.resolve() / path.name)
            await file.change(Change(key, "import"), lambda present: content if present is None else present)

    async def refresh(self, folder: str) -> None:
        if store := self.writable:
            await files_of(store, self.home, self.settings).refresh(folders=[folder])


def key_of(*what: object) -> str:
    return f"import-{hashlib.sha256(ascii(tuple(map(str, what))).encode()).hexdigest()[:32]}"


def side_copy(path: Path, program: str, content: bytes, *, dry_run: bool) -> Path:
    """Keep what cannot go into `path` beside it, as in `SOUL.hermes.md`. An earlier copy that differs stays."""
    names = (path.with_suffix(f".{program}{f'-{number}' * (number > 1)}{path.suffix}") for number in count(1))
    copy = next(each for each in names if not os.path.lexists(each) or read_bytes(each, 2**30) == content)
    if not (dry_run or copy.exists()):
        create(copy, content)
    return copy


def create(path: Path, content: bytes) -> None:
    """A new file, which appears whole or not at all."""
    draft = path.with_name(f".{path.name}.{new_id()}.draft")
    try:
        write_draft(draft, content, path)
        path.hardlink_to(draft)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()
