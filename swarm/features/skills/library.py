"""The skills on disk: finding them, matching them to a task, and loading their files."""

import heapq
import logging
import math
import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from swarm.config.home import Home
from swarm.core.errors import NotFound, Refused, SwarmError, suggest
from swarm.core.text import encoding_of
from swarm.core.users import folder_of
from swarm.features.memory import disk
from swarm.features.memory.notes import NOT_UTF8, Notes
from swarm.features.memory.words import stems
from swarm.features.skills.finding import MOST_FOLDERS, find
from swarm.features.skills.skill import Skill, parse
from swarm.features.skills.versions import MAIN

if TYPE_CHECKING:
    from swarm.config.memory import Skills
    from swarm.config.root import Config

log = logging.getLogger(__name__)

_MANY = 200  # skills, beyond which looking at each file would be most of a task's cost
_MANY_FOLDERS = 1000
_RESCAN_SECONDS = 60.0
_LISTED_FILES = 100
_MATCHED_CHARS = 4000
_OWN_FOLDER = re.compile(r"\$?\{baseDir\}|\$\{(?:CLAUDE|HERMES)_SKILL_DIR\}")
_ARGUMENTS = re.compile(r"\$ARGUMENTS\b(?!\[)")
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")  # a tenth of random bytes are among them
_COMMON = stems("a an and are as at be by for from how i in is it of on or that the this to use when with you")


@dataclass(frozen=True, slots=True)
class Installed:
    """A skill and its file on disk."""

    skill: Skill
    path: Path
    content: bytes
    stems: frozenset[str]

    def files(self) -> Iterator[str]:
        """What else the skill's folder holds, less what is hidden or is a link out of it."""
        top = self.path.parent.resolve()
        for folder, folders, names in os.walk(top):
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
            for path in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
                if path != top / self.path.name and path.is_file() and path.resolve().is_relative_to(top):
                    yield str(path.relative_to(top))

    def load(self, folder: str, words: str) -> str:
        """The body and the names of the files, for one whose commands find them in `folder`."""
        body, files = filled(self.skill.body, folder, words), ", ".join(islice(self.files(), _LISTED_FILES))
        return f"{body}\n\nFiles in {folder}: {files}" if files else body or "(It is empty.)"

    def load_file(self, name: str) -> str:
        folder = self.path.parent.resolve()
        path = Path(os.path.realpath(folder / name.replace("\0", "")))
        if not path.is_relative_to(folder) or (content := disk.read(path)) is None:
            advice = "Loading the skill lists its files."
            raise NotFound(f"The skill {self.skill.name} has no file {name[:200]!r}. {advice}")
        if not is_text(content):
            raise Refused(f"{path} is not a text file.")
        return Notes(content).text


@dataclass
class Library:
    skills: dict[str, Installed] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    searched: int = 0  # folders

    @cached_property
    def for_model(self) -> "Library":
        """Without the skills that only a person starts."""
        return Library({name: each for name, each in self.skills.items() if each.skill.model_may_start})

    def add(self, path: Path) -> None:
        """Of two skills with one name, the first counts. A mere copy is not worth a warning."""
        if isinstance(found := _read(path), str):
            self.warnings.append(found)
        elif found and (first := self.skills.setdefault(found.skill.name, found)).content != found.content:
            self.warnings.append(f"The skill {path} is left out: {first.path} has the same name.")

    def get(self, name: str) -> Installed:
        if found := self.skills.get(name) or self.skills.get(name.strip().lower()):
            return found
        near = [each.skill.name for each in self.matches(name, 10)] or list(self.skills)[:50]
        raise NotFound(f"There is no skill named {name[:200]!r}. {suggest(name, near)}")

    def matches(self, text: str, count: int) -> list[Installed]:
        """The skills whose names and descriptions share most with a text. Rare words weigh more."""
        wanted = stems(text[:_MATCHED_CHARS])
        scores: defaultdict[int, float] = defaultdict(float)
        for holders in filter(None, map(self._holders.get, sorted(wanted))):
            weight = math.log(1 + len(self.skills) / len(holders))
            for number in holders:
                scores[number] += weight
        return [self._numbered[number] for number in heapq.nlargest(count, sorted(scores), key=scores.__getitem__)]

    @cached_property
    def _numbered(self) -> list[Installed]:
        return list(self.skills.values())

    @cached_property
    def _holders(self) -> dict[str, list[int]]:
        """By stem, the numbers of the skills that have it."""
        holders: dict[str, list[int]] = {}
        for number, each in enumerate(self._numbered):
            for stem in each.stems:
                holders.setdefault(stem, []).append(number)
        return holders

    def near_duplicate(self, skill: Skill) -> Installed | None:
        """A skill that is described in nearly the same words."""
        own = _stems_of(skill)
        near = self.matches(f"{skill.name} {skill.description}", 3)
        return next((each for each in near if 2 * len(own & each.stems) >= len(own | each.stems)), None)


_parsed: dict[Path, tuple[object, Installed | str]] = {}  # with the version of the file
_large: dict[tuple[Path, ...], tuple[float, object, Library]] = {}  # by folders: until when, and their versions
_scanning: dict[tuple[Path, ...], threading.Lock] = {}  # runs that begin together wait for one scan


def located(text: str, folder: str) -> str:
    """With the skill's folder in place of the names that other runtimes have for it."""
    text = text if "SKILL_DIR=" in text else text.replace("${SKILL_DIR}", folder)  # else a script's own variable
    return _OWN_FOLDER.sub(lambda _: folder, text)


def filled(text: str, folder: str, words: str) -> str:
    """`located`, and with the words that the skill was started with."""
    return _ARGUMENTS.sub(lambda _: words, located(text, folder))


def is_text(content: bytes) -> bool:
    """A legacy encoding is text, and so is a file with a stray control character."""
    text = content.decode(encoding_of(content), "replace")
    return len(_CONTROLS.findall(text)) <= len(text) // 100 + ("\ufffd" not in text)


def skill_in(content: bytes, folder: str) -> Skill:
    if not is_text(content):
        raise Refused("It is not text. Save it as UTF-8.")
    return parse(Notes(content).text, folder)


def scan(folders: Iterable[Path], *, nested: bool = True) -> Library:
    """The skills in these folders and, if `nested`, those inside other skills."""
    library, searches = Library(), {folder: find(folder) for folder in folders}
    for folder, found in searches.items():
        library.searched += found.folders
        if not found.is_whole:
            library.warnings.append(f"Only the first {MOST_FOLDERS:,} folders in {folder} were searched for skills.")
        for path in found.plain + found.hidden:
            library.add(path)
    for path in (path for found in searches.values() for path in found.nested if nested):
        library.add(path)
    return library


def kept_in(home: Home, kind: str, user: str | None = None) -> Path:
    """The folder of the skills that are `LIVE` or `PENDING`: everybody's, or one user's."""
    return home.path / kind / disk.OF_USERS / folder_of(user) if user else home.path / kind


def place_for(home: Home, name: str, active: Installed | None, user: str | None) -> Path:
    """Where a skill's SKILL.md goes into use: over the `active` one if that is in the same collection."""
    top = kept_in(home, disk.LIVE, user)
    return active.path if active and active.path.is_relative_to(top) else top / name / MAIN


def folders_for(config: "Config", home: Home, agent: str, user: str | None) -> list[Path]:
    """Where the skills are that a run may use. A user's own come first."""
    settings = config.agents[agent]
    own = [kept_in(home, disk.LIVE, name) for name in config.names_of(user) if name and settings.isolates_users]
    return [*own, kept_in(home, disk.LIVE), *settings.skills.folders]


def is_asked_for(settings: "Skills") -> bool:
    return bool(settings.folders or ("learn" in settings.model_fields_set and settings.learn))


def recent(folders: Iterable[Path]) -> Library:
    """`scan`, for a run. Many skills are scanned again only after a while, or when one is added or removed."""
    key = tuple(filter(os.path.exists, folders))
    with _scanning.setdefault(key, threading.Lock()):
        until, versions, library = _large.get(key, (0.0, None, Library()))
        if (now := list(map(_version, key))) != versions or time.monotonic() > until:
            _large.pop(key, None)
            if len((library := scan(key)).skills) > _MANY or library.searched > _MANY_FOLDERS:
                _large[key] = time.monotonic() + _RESCAN_SECONDS, now, library
        return library


def reread(found: Installed) -> Installed:
    """A skill as its file is now."""
    if not isinstance(now := _read(found.path), Installed):
        raise NotFound(now or f"The skill {found.skill.name} has just been removed.")
    return now


def _version(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size


def _read(path: Path) -> Installed | str | None:
    """A skill or a warning, parsed once for each version of its file."""
    if (version := _version(path)) is None:
        return None
    if path not in _parsed or _parsed[path][0] != version:
        _parsed[path] = version, _parse(path)
    return _parsed[path][1]


def _parse(path: Path) -> Installed | str:
    try:
        content = disk.read(path) or b""
        skill = skill_in(content, path.parent.name)
    except SwarmError as error:
        log.warning("%s", warning := f"The skill {path} is left out. {error}")
        return warning
    if Notes(content).is_garbled:
        log.warning(NOT_UTF8, path)
    return Installed(skill, path, content, _stems_of(skill))


def _stems_of(skill: Skill) -> frozenset[str]:
    return frozenset(stems(f"{skill.name} {skill.description}") - _COMMON)
