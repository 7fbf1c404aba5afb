"""Prompt memory: where its files are, and the snapshot of them that goes into the system prompt."""

import hashlib
import logging
import os
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from swarm.config.memory import Memory
from swarm.core.errors import SwarmError
from swarm.core.text import clip
from swarm.memory import disk
from swarm.memory.notes import GARBLED, Notes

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


def snapshot(workspace: Path, memories: list[Path], settings: Memory, known: dict[Path, bytes | None]) -> str:
    """The workspace's files and the memory files. Those that are `known` are not read from disk."""
    files = [path for name in ("SOUL.md", "AGENTS.md") if _stays_inside(path := workspace / name)] + memories
    return "\n\n".join(f"# {path.name}\n{text}" for path in files if (text := _shown(path, settings, known)))


def _stays_inside(path: Path) -> bool:
    """An agent can make links in its workspace, and must not read other files through them."""
    if not os.path.islink(path):  # noqa: PTH114  (`Path.is_symlink` raises if the workspace may not be read)
        return True
    target = Path(os.path.realpath(path))
    if not (inside := target.parent == path.parent.resolve()):
        log.warning("%s is left out of the prompt: it links to a file in another folder.", path)
    return inside and target.suffix.lower() == ".md"


def _shown(path: Path, settings: Memory, known: dict[Path, bytes | None]) -> str:
    try:
        notes = Notes(known[path] if path in known else disk.read(path))
    except SwarmError as error:
        log.warning("%s is left out of the prompt. %s", path, error)
        return "(This file could not be read.)"
    if notes.is_garbled:
        log.warning(GARBLED, path)
    return clip(notes.text.strip(), max(settings.shown_chars, settings.max_chars), "memory.shown_chars")
