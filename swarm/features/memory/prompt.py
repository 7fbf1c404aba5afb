"""Prompt memory: where its files are, and the snapshot of them that goes into the system prompt."""

import asyncio
import hashlib
import logging
import os
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from swarm.config.memory import Memory
from swarm.core.errors import Refused
from swarm.core.text import clip
from swarm.features.memory import disk
from swarm.features.memory.files import Files
from swarm.features.memory.notes import NOT_UTF8, Notes

log = logging.getLogger(__name__)

Which = Literal["memory", "user"]
_LONGEST_FOLDER = 200


def file_name(settings: Memory, agent: str, which: Which, user: str | None) -> str:
    """A memory file, relative to the state folder. Each chat user has a USER.md of their own."""
    scope = f"memory/{settings.scope_of(agent)}"
    if which == "memory":
        return f"{scope}/MEMORY.md"
    if not user:
        return f"{scope}/USER.md"
    folder = quote(user, safe="").replace(".", "%2E")
    if len(folder) > _LONGEST_FOLDER:
        folder = hashlib.sha256(user.encode()).hexdigest()
    return f"{scope}/users/{folder}/USER.md"


async def snapshot(workspace: Path, files: Files, names: list[str], settings: Memory) -> str:
    """The workspace's files, then the memory files."""
    contents = await asyncio.to_thread(_in_workspace, workspace)
    for name in names:
        try:
            contents[files.home.path / name] = await files.content(name)
        except Refused as error:
            contents[files.home.path / name] = _unreadable(files.home.path / name, error)
    shown = ((path, _shown(path, content, settings)) for path, content in contents.items() if content)
    return "\n\n".join(f"# {path.name}\n{text}" for path, text in shown if text)


def _in_workspace(workspace: Path) -> dict[Path, bytes | None]:
    contents = {}
    for path in filter(_stays_inside, (workspace / "SOUL.md", workspace / "AGENTS.md")):
        try:
            contents[path] = disk.read(path)
        except Refused as error:
            contents[path] = _unreadable(path, error)
    return contents


def _stays_inside(path: Path) -> bool:
    """An agent can make links in its workspace, and must not read other files through them."""
    if not os.path.islink(path):  # noqa: PTH114  (`Path.is_symlink` raises if the workspace may not be read)
        return True
    target = Path(os.path.realpath(path))
    if not (inside := target.parent == path.parent.resolve()):
        log.warning("%s is left out of the prompt: it links to a file in another folder.", path)
    return inside and target.suffix.lower() == ".md"


def _unreadable(path: Path, error: Refused) -> bytes:
    log.warning("%s is left out of the prompt. %s", path, error)
    return b"(This file could not be read.)"


def _shown(path: Path, content: bytes, settings: Memory) -> str:
    if (notes := Notes(content)).is_garbled:
        log.warning(NOT_UTF8, path)
    return clip(notes.text.strip(), max(settings.shown_chars, settings.max_chars), "memory.shown_chars")
