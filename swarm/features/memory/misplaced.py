"""Warnings about memory files that lie where other programs read them, and swarm does not."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from swarm.config.home import Home
from swarm.config.root import Config
from swarm.features.memory import disk


def warnings(config: Config, home: Home) -> Iterator[str]:
    read: set[Path] = set()
    wanted: dict[Path, Path] = {}  # by each file that was found, where its text belongs
    beside = [config.document.path.parent] if config.document.path else []
    for name, agent in config.agents.items():
        workspace = config.workspace_of(home, name)
        scope = home.path / disk.MEMORY / agent.memory.scope_of(name)
        places = {"MEMORY.MD": scope / "MEMORY.md", "USER.MD": scope / "USER.md", "SOUL.MD": workspace / "SOUL.md"}
        places |= {"HEARTBEAT.MD": workspace / "HEARTBEAT.md", "IDENTITY.MD": workspace / "SOUL.md"}
        read |= {_real(path) for path in places.values()}
        inner = [workspace / "memory", workspace / "memories", home.path / disk.MEMORY, scope]
        for folder in (workspace, *inner, home.path, *beside):
            for path in _files_in(folder):
                if place := places.get(path.name.upper()):
                    wanted.setdefault(_real(path), place)
    for path, place in wanted.items():
        if path not in read:
            yield f"{path} is not read there. Move its text to {place}."


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _files_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(path for path in folder.iterdir() if path.suffix.lower() == ".md" and path.is_file())
    return []
