"""Kernel locks on files. This also runs on SSH hosts: Python 3.8's standard library only."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any


def try_lock(file: int | IO[Any], kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def pauses_until_locked(file: int | IO[Any], seconds: float, late: Exception) -> Iterator[float]:
    """Poll for a lock: the caller sleeps for each pause that this gives. Raises `late` after `seconds`."""
    began = time.monotonic()
    while not try_lock(file):
        if (waited := time.monotonic() - began) > seconds:
            raise late
        yield min(0.005 + waited / 10, 0.1)


class WorkerLocks:
    """A worker holds a lock in its state folder, so others in that folder know of its death at once."""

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
                return try_lock(file, fcntl.LOCK_SH)
        except FileNotFoundError:
            return False
