"""Whole files, into a workspace and out of it. This also runs on SSH hosts: Python 3.8's standard library only."""

from __future__ import annotations

import base64
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from swarm.tools.confinement import Confinement, Refusal


def put(bounds: Confinement, path: str, data: bytes, mode: int = 0o666) -> None:
    """The file appears whole or not at all. One that is there stays as it is: the agent may have changed it."""
    with _explained(bounds, path):
        parent, name = os.path.split(bounds.resolve(path))
        with bounds.folder(parent, create=True) as folder:
            with suppress(FileNotFoundError):
                os.stat(name, dir_fd=folder, follow_symlinks=False)
                return
            with replacing(folder, name, f".{os.urandom(8).hex()}.swarm-draft", mode) as file:
                file.write(data)


@contextmanager
def replacing(folder: int, name: str, draft: str, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A new file `draft` in an open folder. Once it is written, it is synced and takes the place of `name`."""
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)
    os.fsync(folder)


def put_all(bounds: Confinement, folder: str, files: list[tuple[str, bytes, int]]) -> str:
    """Files by their names in a folder, each with its mode. Gives the folder's absolute path."""
    for name, data, mode in files:
        put(bounds, f"{folder}/{name}", data, mode)
    return bounds.resolve(folder)


def get(bounds: Confinement, path: str, most: int) -> bytes:
    """A file's first `most` bytes."""
    with _explained(bounds, path):
        if not stat.S_ISREG(os.stat(real := bounds.resolve(path)).st_mode):  # noqa: PTH116
            raise Refusal(f"{path} is not a plain file.")
        parent, name = os.path.split(real)
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with bounds.folder(parent) as folder, os.fdopen(os.open(name, flags, dir_fd=folder), "rb") as file:
            return file.read(min(most, os.fstat(file.fileno()).st_size))


def answer(request: dict[str, Any]) -> dict[str, str]:
    """On an SSH host: `put` if the request has data, `put_all` if it has files, and else `get`."""
    try:
        bounds = Confinement(request["root"], request["database"], request["configs"])
        if "data" in request:
            put(bounds, request["path"], base64.b64decode(request["data"]))
            return {}
        if "files" in request:
            files = [(name, base64.b64decode(data), mode) for name, data, mode in request["files"]]
            return {"folder": put_all(bounds, request["path"], files)}
        return {"data": base64.b64encode(get(bounds, request["path"], request["most"])).decode()}
    except (Refusal, OSError) as error:
        return {"refusal": str(error)}


@contextmanager
def _explained(bounds: Confinement, path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        hint = f" Call again with the path {meant}." if (meant := bounds.meant_by(path)) and meant != path else ""
        raise Refusal(f"There is no {path} in the workspace.{hint}") from None
    except (OSError, ValueError) as error:
        raise Refusal(f"{path}: {getattr(error, 'strerror', None) or error}.") from None
