"""Which paths the file tools may touch. This also runs on SSH hosts: Python 3.8's standard library only."""

# Every file call comes through here, and pathlib costs several times as much.
# ruff: noqa: PTH103, PTH112, PTH113, PTH114, PTH116, PTH118, PTH120
from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

_STATE_FOLDERS = ("memory", "skills", "pending-skills", "spool", "workers", "containers")
_SIDECARS = ("", "-wal", "-shm", "-journal")


class Refusal(Exception):
    """Something that the model should be told, and can act on."""


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def as_relative(path: str) -> str:
    """Models write /workspace/a/b.txt, or /b.txt, for a path in the workspace. Any other path stays as it is."""
    found = re.fullmatch(r"/workspace(?:/+(.*))?|/([^/]+\.\w+)", path, re.DOTALL)
    return found[1] or found[2] or "." if found else path


class Confinement:
    """A workspace, less the daemon's state and configuration where they lie inside it or are linked into it.

    Decisions rest on names and `stat` alone: merely closing the database would drop SQLite's locks on it.
    """

    def __init__(self, root: str, database: str, configs: list[str]) -> None:
        if not os.path.isdir(root):
            os.makedirs(root, exist_ok=True)
        self._resolved: dict[str, str] = {}
        self.root = self._real(root)
        self._home = self._real(os.path.dirname(database))
        self._database, self._configs = database, configs

    @cached_property
    def guarded(self) -> list[str]:
        """The real paths of what is not to be touched. A folder stands for all that it holds."""
        database = self._real(self._database)
        paths = [self._home, *(database + suffix for suffix in _SIDECARS), *map(self._real, self._configs)]
        return paths + [os.path.realpath(path) for path in self._memory() if os.path.islink(path)]

    def is_guarded(self, real: str) -> bool:
        # In any letter case, which some file systems ignore.
        lowered = f"{real.lower()}/"
        holders = [path for path, prefix in self._prefixes if lowered.startswith(prefix)]
        return bool(holders) and not (holders == [self._home] and self._is_workspace(real))

    def resolve(self, path: str) -> str:
        real = os.path.realpath(os.path.join(self.root, path))
        if not within(real, self.root):
            real = os.path.realpath(os.path.join(self.root, as_relative(path)))
        if not within(real, self.root):
            hint = f"the path {meant}" if (meant := self.meant_by(path)) else "a relative path"
            raise Refusal(f"{path} is outside the workspace. Call again with {hint}.")
        if self.is_guarded(real) or self._is_hard_link_to_guarded(real):
            raise Refusal(f"{path} is part of swarm's own state or configuration, which the file tools may not touch.")
        return real

    @contextmanager
    def folder(self, real: str, create: bool = False) -> Iterator[int]:
        """Open a resolved folder step by step, so that a link that a command put there meanwhile is not followed."""
        descriptor = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in filter(None, real[len(self.root) :].split("/")):
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=descriptor)
                inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
                os.close(descriptor)
                descriptor = inner
            yield descriptor
        finally:
            os.close(descriptor)

    def meant_by(self, path: str) -> str | None:
        """Models put a made-up folder before a name. This finds the path in the workspace that they will have meant."""
        parts = [part for part in path.split("/") if part not in ("", ".", "..", "~")][-8:]
        for ending in ("/".join(parts[start:]) for start in range(len(parts))):
            real = os.path.realpath(os.path.join(self.root, ending))
            if within(real, self.root) and os.path.lexists(real):
                return ending
        return None

    def _real(self, path: str) -> str:
        """As `realpath`, but the folders that the workspace, state and configuration share are looked at once."""
        if path not in self._resolved:
            folder, slash, name = path.rpartition("/")
            if not slash or name in ("", ".", ".."):
                return os.path.realpath(path)
            inner = f"{self._real(folder).rstrip('/') if folder else ''}/{name}"
            self._resolved[path] = os.path.realpath(inner) if os.path.islink(inner) else inner
        return self._resolved[path]

    @cached_property
    def _prefixes(self) -> list[tuple[str, str]]:
        return [(path, f"{path.lower().rstrip('/')}/") for path in self.guarded]

    def _is_workspace(self, real: str) -> bool:
        """Whether a path in the state folder belongs to a workspace that was put there."""
        if within(real, f"{self._home}/workspaces"):
            return True
        if self.root == self._home or not within(self.root, self._home):
            return False
        return within(real, self.root) and not any(within(real, f"{self._home}/{name}") for name in _STATE_FOLDERS)

    def _memory(self) -> Iterator[str]:
        yield f"{self._home}/memory"
        for folder, folders, files in os.walk(f"{self._home}/memory"):
            yield from (f"{folder}/{name}" for name in (*folders, *files))

    def _is_hard_link_to_guarded(self, real: str) -> bool:
        return os.path.isfile(real) and os.stat(real).st_nlink > 1 and _identity(real) in self._guarded_files

    @cached_property
    def _guarded_files(self) -> set[tuple[int, int] | None]:
        return {_identity(path) for path in (*self.guarded, *self._memory())}


def _identity(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino
