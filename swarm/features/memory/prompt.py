"""Prompt memory: where its files are, and the snapshot of them that goes into the system prompt."""

import asyncio
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from swarm.config.memory import Memory
from swarm.core.errors import Refused
from swarm.core.text import clip
from swarm.core.users import folder_of
from swarm.features.memory import disk
from swarm.features.memory.files import Files
from swarm.features.memory.notes import NOT_UTF8, Notes

if TYPE_CHECKING:
    from swarm.tools.context import Caller

log = logging.getLogger(__name__)

Which = Literal["memory", "user"]


def file_names(scope: str, which: Which, user: Sequence[str], *, isolated: bool) -> list[str]:
    """A memory file, relative to the state folder, under each of a user's names. What is new goes to the first."""
    file = f"{which.upper()}.md"
    owners = user if which == "user" else [name for name in user if name and isolated] or [""]
    return [f"memory/{scope}/users/{folder_of(name)}/{file}" if name else f"memory/{scope}/{file}" for name in owners]


def files_for(run: "Caller", which: Which) -> list[str]:
    scope = run.agent.memory.scope_of(run.lease.agent)
    return file_names(scope, which, run.config.names_of(run.lease.user), isolated=run.agent.isolates_users)


async def snapshot(workspaces: Sequence[Path], files: Files, names: list[str], settings: Memory) -> str:
    """The files of the agent's workspace and of the user's own, then the memory files."""
    contents = await asyncio.to_thread(_in_workspaces, workspaces)
    for name in names:
        try:
            contents[files.home.path / name] = await files.content(name)
        except Refused as error:
            contents[files.home.path / name] = _unreadable(files.home.path / name, error)
    shown = ((path, _shown(path, content, settings)) for path, content in contents.items() if content)
    return "\n\n".join(f"# {path.name}\n{text}" for path, text in shown if text)


def _in_workspaces(workspaces: Sequence[Path]) -> dict[Path, bytes | None]:
    contents = {}
    for path in filter(_stays_inside, (folder / name for folder in workspaces for name in ("SOUL.md", "AGENTS.md"))):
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
