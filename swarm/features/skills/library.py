"""The skills on disk: finding them, matching them to a task, and loading their files."""

import logging
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path

from swarm.config.home import Home
from swarm.core.errors import NotFound, Refused, SwarmError, suggest
from swarm.features.memory import disk
from swarm.features.memory.notes import NOT_UTF8, Notes
from swarm.features.memory.words import stems
from swarm.features.skills.skill import Skill, parse

log = logging.getLogger(__name__)

MAX_DEPTH = 4
_LISTED_FILES = 100
_MATCHED_CHARS = 4000
_COMMON = stems("a an and are as at be by for from how i in is it of on or that the this to use when with you")


@dataclass(frozen=True, slots=True)
class Installed:
    """A skill and its file on disk."""

    skill: Skill
    path: Path
    content: bytes
    stems: frozenset[str]

    def load(self) -> str:
        """The body, and what else the skill's folder holds."""
        folder = self.path.parent
        paths = (path.relative_to(folder) for path in folder.rglob("*") if path != self.path and path.is_file())
        visible = (str(path) for path in paths if not any(part.startswith(".") for part in path.parts))
        files = ", ".join(sorted(islice(visible, _LISTED_FILES)))
        return f"{self.skill.body}\n\nFiles in {folder}: {files}" if files else self.skill.body or "(It is empty.)"

    def load_file(self, name: str) -> str:
        folder = self.path.parent.resolve()
        path = Path(os.path.realpath(folder / name.replace("\0", "")))
        if not path.is_relative_to(folder) or (content := disk.read(path)) is None:
            advice = "Loading the skill lists its files."
            raise NotFound(f"The skill {self.skill.name} has no file {name[:200]!r}. {advice}")
        notes = Notes(content)
        if any("\0" in line for line in notes.lines):
            raise Refused(f"{path} is not a text file.")
        return notes.text


@dataclass(slots=True)
class Library:
    skills: dict[str, Installed] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def get(self, name: str) -> Installed:
        if found := self.skills.get(name) or self.skills.get(name.strip().lower()):
            return found
        near = [each.skill.name for each in self.matches(name, 10)] or list(self.skills)[:50]
        raise NotFound(f"There is no skill named {name[:200]!r}. {suggest(name, near)}")

    def matches(self, text: str, count: int) -> list[Installed]:
        """The skills whose names and descriptions share most with a text. Rare words weigh more."""
        wanted = stems(text[:_MATCHED_CHARS])
        shared = [(each, common) for each in self.skills.values() if (common := each.stems & wanted)]
        holders = Counter(stem for _, common in shared for stem in common)
        shared.sort(key=lambda pair: -sum(math.log(1 + len(self.skills) / holders[stem]) for stem in pair[1]))
        return [each for each, _ in shared[:count]]

    def near_duplicate(self, skill: Skill) -> Installed | None:
        """A skill that is described in nearly the same words."""
        own = _stems_of(skill)
        near = self.matches(f"{skill.name} {skill.description}", 3)
        return next((each for each in near if 2 * len(own & each.stems) >= len(own | each.stems)), None)


def scan(folders: Iterable[Path]) -> Library:
    """The skills in these folders. Of two with one name, the first counts."""
    library = Library()
    for path in (path for folder in folders for path in _skill_files(folder, MAX_DEPTH)):
        try:
            status = path.stat()
        except OSError:
            continue
        found = _read(path, (status.st_ino, status.st_ctime_ns, status.st_size))
        if isinstance(found, str):
            library.warnings.append(found)
        elif (first := library.skills.setdefault(found.skill.name, found)).path != path:
            library.warnings.append(f"The skill {path} is left out: {first.path} has the same name.")
    return library


def offered(home: Home, folders: Iterable[Path]) -> Library:
    """The skills that an agent with these further folders may use."""
    return scan([home.path / disk.LIVE, *folders])


def _skill_files(folder: Path, depth: int) -> Iterator[Path]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        inner = [entry for entry in entries if entry.is_dir() and not entry.name.startswith((".", "node_modules"))]
    except OSError:
        return
    if own := [entry for entry in entries if entry.name.lower() == "skill.md"]:
        yield Path(own[0].path)
    if depth == MAX_DEPTH or (depth and not own):
        for entry in inner:
            yield from _skill_files(Path(entry.path), depth - 1)


@lru_cache(maxsize=4096)
def _read(path: Path, version: object) -> Installed | str:
    """A skill or a warning, once for each version of its file."""
    try:
        content = disk.read(path) or b""
        skill = parse((notes := Notes(content)).text, path.parent.name)
    except SwarmError as error:
        log.warning("%s", warning := f"The skill {path} is left out. {error}")
        return warning
    if notes.is_garbled:
        log.warning(NOT_UTF8, path)
    return Installed(skill, path, content, _stems_of(skill))


def _stems_of(skill: Skill) -> frozenset[str]:
    return frozenset(stems(f"{skill.name} {skill.description}") - _COMMON)
