"""A skill's files, where the agent's commands can reach them.

Only a `local` shell sees the daemon's folders. For any other back end they are copied into the workspace.
"""

import hashlib
import os
from pathlib import Path

from swarm.core.errors import TooLarge
from swarm.core.threads import in_own_thread
from swarm.features.skills.library import Installed
from swarm.features.skills.skill import MOST_BYTES, MOST_FILES, slug
from swarm.tools.backends.base import Backend, Place

_COPIES = ".skills"


async def folder_for(backend: Backend, found: Installed) -> str:
    """Each version has a folder of its own, so a command that runs never sees its script change."""
    if backend.settings.kind == "local" or not (files := await in_own_thread(_files, backend.place, found)):
        return str(found.path.parent)
    version = hashlib.sha256(repr([(name, hashlib.sha256(data).digest(), mode) for name, data, mode in files]).encode())
    await backend.put_file(f"{_COPIES}/.gitignore", b"*\n")
    return await backend.put_files(f"{_COPIES}/{slug(found.skill.name) or 'skill'}-{version.hexdigest()[:8]}", files)


def _files(place: Place, found: Installed) -> list[tuple[str, bytes, int]]:
    """A folder that is itself a skill may also hold swarm's configuration or state, which stay behind."""
    top, home = found.path.parent.resolve(), place.home.path.resolve()
    private = [Path(path).resolve() for path in place.configs] + [home] * (not top.is_relative_to(home))
    files: list[tuple[str, bytes, int]] = []
    size = 0
    for name in found.files():
        if not any((path := (top / name).resolve()).is_relative_to(each) for each in private):
            size += path.stat().st_size
            if size > MOST_BYTES or len(files) >= MOST_FILES:
                raise TooLarge(f"it has more than {MOST_FILES:,} files or {MOST_BYTES >> 20} MB")
            data = path.read_bytes()
            files.append((name, data, 0o777 if os.access(path, os.X_OK) or data.startswith(b"#!") else 0o666))
    return [*files, (found.path.name, found.content, 0o666)] if files else []
