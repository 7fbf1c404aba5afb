"""Where the SKILL.md files are in a folder, however a collection is laid out."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from swarm.features.memory.disk import OF_USERS

MOST_FOLDERS = 50_000
_SKIPPED = ("node_modules", "site-packages", "__pycache__", "__MACOSX", OF_USERS)
# Other hidden folders, such as Hermes's `.hub` and `.archive`, hold what is quarantined or retired.
_HIDDEN_COLLECTIONS = (
    ".agents",
    ".claude",
    ".codex",
    ".cursor",
    ".gemini",
    ".github",
    ".opencode",
    ".curated",
    ".experimental",
    ".system",
)


@dataclass(slots=True)
class Found:
    """The lists are in the order in which they count, where two skills have one name."""

    plain: list[Path] = field(default_factory=list)
    hidden: list[Path] = field(default_factory=list)  # often copies, for one program
    nested: list[Path] = field(default_factory=list)  # in another skill's folder
    folders: int = 0  # that were searched
    is_whole: bool = True


def find(top: Path) -> Found:
    """Links to folders are followed, except out of a skill. A SKILL.md in `top` itself makes no other nested."""
    found, seen = Found(), set[str]()
    waiting = [(str(top), found.plain)]
    while waiting and found.folders < MOST_FOLDERS:
        folder, kind = waiting.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            continue
        if own := [Path(entry.path) for entry in entries if entry.name.lower() == "skill.md"]:
            kind.append(own[0])
            kind = found.nested if found.folders else kind
        found.folders += 1
        for entry in filter(_is_searched, reversed(entries)):
            if entry.is_symlink():
                if (
                    kind is found.nested
                    or (target := os.path.realpath(entry.path)) in seen
                    or Path(folder).resolve().is_relative_to(target)
                ):
                    continue
                seen.add(target)
            waiting.append((entry.path, found.hidden if entry.name[0] == "." and kind is found.plain else kind))
    found.is_whole = not waiting
    return found


def _is_searched(entry: os.DirEntry[str]) -> bool:
    is_wanted = entry.name in _HIDDEN_COLLECTIONS if entry.name.startswith(".") else entry.name not in _SKIPPED
    try:
        return is_wanted and entry.is_dir()
    except OSError:  # a link that leads in a circle
        return False
