"""A worker holds a kernel lock in its state folder, so others in that folder know of its death at once."""

import fcntl
import os
from pathlib import Path


class WorkerLocks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: tuple[Path, int] | None = None

    def hold(self, worker: str) -> None:
        self._folder.mkdir(exist_ok=True)
        path = self._folder / worker
        self._held = path, os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        fcntl.flock(self._held[1], fcntl.LOCK_EX)

    def release(self) -> None:
        if self._held:
            self._held[0].unlink(missing_ok=True)
            os.close(self._held[1])
            self._held = None

    def exists(self, worker: str) -> bool:
        return (self._folder / worker).exists()

    def remove(self, worker: str) -> None:
        (self._folder / worker).unlink(missing_ok=True)

    def is_abandoned(self, worker: str) -> bool:
        """Whether the worker's lock is here and nobody holds it."""
        try:
            with (self._folder / worker).open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, FileNotFoundError):
            return False
        return True
