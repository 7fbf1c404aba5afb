"""What `swarm skills install` finds in a folder, an archive or a repository. It only reads."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from swarm.core.errors import NotFound, Refused, TooLarge
from swarm.features.memory import disk
from swarm.features.memory.notes import NOT_UTF8, Notes
from swarm.features.skills import archives
from swarm.features.skills.finding import MOST_FOLDERS, find
from swarm.features.skills.git import Repository
from swarm.features.skills.library import Installed, Library
from swarm.features.skills.skill import MOST_BYTES, MOST_FILES
from swarm.features.skills.versions import MAIN, is_script

_ARCHIVE_ENDING = re.compile(r"(?i)(?:\.tar)?\.(?:zip|skill|tar|t?gz|t?bz2|t?xz)$")
_LITTER = (".git", ".DS_Store", "__pycache__", "__MACOSX")  # not worth a mention
_LINK = "not a plain file"


@dataclass(slots=True)
class Contents:
    """One skill's files, by their names in its folder."""

    files: dict[str, bytes]
    left_out: dict[str, str] = field(default_factory=dict)  # with the reason

    @property
    def size(self) -> int:
        return sum(map(len, self.files.values()))

    @property
    def scripts(self) -> list[str]:
        return [name for name, data in self.files.items() if is_script(name, data)]


@dataclass(frozen=True, slots=True)
class Source:
    top: Path
    links: Sequence[Path] = ()  # that an archive has, and that were not made
    commit: str | None = None

    def skills(self, names: Sequence[str] = ()) -> Library:
        """Those with these names, or else all. One inside another's folder comes with that one."""
        found, library = find(self.top), Library()
        paths = found.plain + found.hidden + found.nested
        if not names:
            paths = paths[:1] if paths and paths[0].parent == self.top else found.plain + found.hidden
        for path in paths:
            if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(self.top):
                library.warnings.append(f"The skill {path} is left out: it is a link that leads elsewhere.")
            else:
                library.add(path)
        if not found.is_whole:
            raise TooLarge(f"It has more than {MOST_FOLDERS:,} folders. Name the one with the skills.")
        if names:
            library = Library({each.skill.name: each for each in map(library.get, names)})
        library.warnings += [NOT_UTF8 % each.path for each in library.skills.values() if Notes(each.content).is_garbled]
        return Library(library.skills, [warning.replace(f"{self.top.parent}/", "") for warning in library.warnings])

    def contents(self, found: Installed) -> Contents:
        """Only what swarm can keep a record of."""
        top, contents, size = found.path.parent, Contents({MAIN: found.content}), 0
        contents.left_out = {str(link.relative_to(top)): _LINK for link in self.links if link.is_relative_to(top)}
        folders = [top]
        for folder in folders:
            for path in sorted(folder.iterdir()):
                name = str(path.relative_to(top))
                if name.lower() == "skill.md" or path.name in _LITTER:
                    continue
                if reason := _why_not(path):
                    contents.left_out[name] = reason
                elif path.is_dir():
                    folders.append(path)
                else:
                    contents.files[name] = path.read_bytes()
                    size += len(contents.files[name])
                if size + len(found.content) > MOST_BYTES or len(contents.files) > MOST_FILES:
                    raise TooLarge(f"It has more than {MOST_FILES:,} files or {MOST_BYTES >> 20} MB.")
        return contents


@contextmanager
def opened(given: str, ref: str | None = None) -> Iterator[Source]:
    """A skill at the top takes the name of the folder, archive or repository, if it gives none."""
    path, repository = Path(os.path.realpath(os.path.expanduser(given))), Repository.at(given, ref)  # noqa: PTH111
    if repository is None and ref:
        raise Refused("--ref goes with a git URL. For a repository on this host, write file:///its/path.")
    if repository and _ARCHIVE_ENDING.search(given):
        raise Refused("That URL is of an archive. Download it, and install the file.")
    with tempfile.TemporaryDirectory(prefix="swarm-skills-") as scratch:
        try:
            source = _cloned(repository, Path(scratch)) if repository else _local(path, Path(scratch))
        except OSError as error:
            raise Refused(f"Cannot read {error.filename or given}: {error.strerror}.") from None
        yield source


def _cloned(repository: Repository, scratch: Path) -> Source:
    commit = repository.export(tar := scratch / "repository.tar")
    top = _folder(scratch, repository.name)
    links = archives.unpack(tar, top)
    if not (inner := (top / repository.folder).resolve()).is_relative_to(top):
        raise NotFound(f"The repository has no folder {repository.folder!r}.")
    return Source(inner, links, commit)


def _local(path: Path, scratch: Path) -> Source:
    if path.is_dir():
        return Source(path)
    if not path.is_file():
        raise NotFound(f"There is no folder or file {path}. A git URL starts with https://, ssh://, git@ or file://.")
    if path.suffix.lower() == ".md":  # by itself: it may lie among any other downloads
        disk.check_size(path, path.stat().st_size)
        top = _folder(scratch, path.parent.name if path.stem.lower() == "skill" else path.stem)
        shutil.copyfile(path, top / MAIN)
        return Source(top)
    top = _folder(scratch, _ARCHIVE_ENDING.sub("", path.name))
    return Source(top, archives.unpack(path, top))


def _folder(scratch: Path, name: str) -> Path:
    (folder := scratch.resolve() / "files" / (name.strip(".") or "skill")).mkdir(parents=True)
    return folder


def _why_not(path: Path) -> str | None:
    if not disk.is_content(path.name):
        return "hidden or generated"
    if path.is_symlink() or not (path.is_dir() or path.is_file()):
        return _LINK
    return f"over {disk.MAX_FILE_BYTES >> 20} MB" if path.stat().st_size > disk.MAX_FILE_BYTES else None
