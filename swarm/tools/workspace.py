"""What the file tools do. This also runs on SSH hosts: Python 3.8's standard library only."""

# pathlib cannot open relative to a folder's descriptor.
# ruff: noqa: PTH118, PTH119, PTH120, PTH123
from __future__ import annotations

import builtins
import hashlib
import json
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, TypedDict

from swarm.store.locks import pauses_until_locked
from swarm.tools.confinement import Confinement, Refusal
from swarm.tools.edits import appended, replaced
from swarm.tools.search import Limits, Search
from swarm.tools.text_files import chosen_lines, decoded, encoding, is_garbled
from swarm.tools.transfer import replacing

_ABSENT = ""
_OVERVIEW_ENTRIES = 500
NOT_TEXT = " is not a text file."


class FileJob(TypedDict):
    operation: str
    arguments: list[Any]  # the first is a path
    seen: dict[str, str]  # the version in which the run last saw each file
    root: str
    database: str
    configs: list[str]
    max_bytes: int
    max_hits: int
    timeout: float


class Answer(TypedDict):
    text: str
    failed: bool
    saw: dict[str, str]


def perform(request: FileJob) -> Answer:
    path = request["arguments"][0]
    saw: dict[str, str] = {}
    try:
        space = _Workspace(request, saw)
        try:
            text = getattr(space, request["operation"])(*request["arguments"])
        except FileNotFoundError:
            raise Refusal(f"There is no {path} in the workspace. {space.instead_of(path)}") from None
    except Refusal as refusal:
        text = str(refusal)
    except (OSError, ValueError) as error:
        text = f"{path}: {getattr(error, 'strerror', None) or error}."
    else:
        return Answer(text=text, failed=False, saw=saw)
    return Answer(text=text, failed=True, saw=saw)


class _Workspace:
    def __init__(self, request: FileJob, saw: dict[str, str]) -> None:
        self._request, self._saw = request, saw
        self._bounds = Confinement(request["root"], request["database"], request["configs"])
        self._deadline = time.monotonic() + request["timeout"]

    def read(self, path: str, start: int, end: int | None, numbered: bool = False, codec: str = "utf-8") -> str:
        real = self._bounds.resolve(path)
        try:
            data, self._saw[self._name(real)] = self._load(real)
        except FileNotFoundError:
            self._saw[self._name(real)] = _ABSENT
            raise
        if not (text := self._decode(path, data := self._whole(path, data), codec)):
            return "(The file is empty.)"
        shown = chosen_lines(text, start, end, numbered)
        if "\ufffd" in shown and is_garbled(text, data, codec):
            advice = 'Call again with its encoding, such as encoding="cp1252" for Western text from Windows'
            shown += (
                f"\n[{path} is not valid {encoding(data, codec)[1].upper()}, so some of it shows as \ufffd. {advice}.]"
            )
        return shown

    def write(self, path: str, content: str) -> str:
        real = self._bounds.resolve(path)
        with self._locked(real, create=True) as folder:
            former = None
            with suppress(FileNotFoundError):
                former = self._load_unchanged(path, real)
            if former and decoded(former) is None and decoded(content.encode()) is not None:
                raise Refusal(f"{path} is not a text file, and writing text would destroy it. Choose another path.")
            self._replace(folder, real, content.encode())
        return f"Wrote {len(content)} characters to {path}.{_change_of_form(former or b'', content)}"

    def edit(self, path: str, old: str, new: str, everywhere: bool = False) -> str:
        real = self._bounds.resolve(path)
        with self._locked(real, create=False) as folder:
            data = self._whole(path, self._load_unchanged(path, real))
            if is_garbled(self._decode(path, data), data) and not (old + new).isascii():
                raise Refusal(f"{path} is not valid UTF-8, so `old` and `new` must be ASCII, or it would be damaged.")
            mark, codec = encoding(data)
            text = data[len(mark) :].decode(codec, "surrogateescape" if codec == "utf-8" else "strict")
            edited, places = (
                replaced(path, text, old, new, everywhere, self._request["max_bytes"])
                if old
                else (appended(text, new), 0)
            )
            self._replace(folder, real, mark + edited.encode(codec, "surrogateescape"))
        if not old:
            return f"Added {len(new)} characters to the end of {path}."
        return f"Edited {path} in {places} places." if places > 1 else f"Edited {path}."

    def list(self, path: str) -> str:
        with self._bounds.folder(self._bounds.resolve(path)) as folder, os.scandir(folder) as entries:
            names = sorted(entry.name + "/" * _is_folder(entry) for entry in entries)
        return "\n".join(names) or "(The folder is empty.)"

    def overview(self, path: str, most: int) -> str:
        """As JSON, the first names in a folder, and what its folders hold while all of that fits."""
        names = self._first_names(path)
        for folder in [name for name in names if name.endswith("/") and len(names) < most]:
            with suppress(Refusal, OSError):
                inner = [folder + name for name in self._first_names(os.path.join(path, folder))]
                if inner and len(names) + len(inner) <= most:
                    names[names.index(folder) : names.index(folder) + 1] = inner
        return json.dumps([os.fsencode(name).decode(errors="replace") for name in names[:most]])

    def instead_of(self, path: str) -> str:
        meant = self._bounds.meant_by(path)
        return f"Call again with the path {meant}." if meant and meant != path else "list_files shows what is there."

    def _first_names(self, path: str) -> builtins.list[str]:
        """A huge folder costs no more than a large one."""
        with self._bounds.folder(self._bounds.resolve(path)) as folder, os.scandir(folder) as entries:
            visible = (entry for entry in entries if not entry.name.startswith("."))
            return sorted(entry.name + "/" * _is_folder(entry) for entry in islice(visible, _OVERVIEW_ENTRIES))

    def search(self, path: str, text: str, glob: str, regex: bool | None = None, ignored: bool = False) -> str:
        limits = Limits(self._request["max_bytes"], self._request["max_hits"], self._request["timeout"])
        return Search(self._bounds, limits, path, glob, ignored).run(text, regex)

    def _name(self, real: str) -> str:
        return os.fsencode(real[len(self._bounds.root) :].lstrip("/") or ".").decode(errors="replace")

    def _parent(self, real: str) -> str:
        if real == self._bounds.root:
            raise Refusal("That is the workspace itself, not a file. list_files lists a folder.")
        return os.path.dirname(real)

    def _load(self, real: str) -> tuple[bytes | None, str]:
        """A file's content, unless it is too large, and its version."""
        name = os.path.basename(real)
        with self._bounds.folder(self._parent(real)) as folder:
            found = os.stat(name, dir_fd=folder, follow_symlinks=False)
            if not stat.S_ISREG(found.st_mode):
                raise Refusal(f"{self._name(real)} is not a plain file. list_files lists a folder.")
            if found.st_size > self._request["max_bytes"]:
                return None, f"{found.st_size}@{found.st_mtime_ns}"
            with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
                data = file.read()
        return data, _version(data)

    def _load_unchanged(self, path: str, real: str) -> bytes | None:
        data, version = self._load(real)
        if self._request["seen"].get(self._name(real), version) != version:
            raise Refusal(f"{path} has changed since you read it, so nothing was written. Read it again, then retry.")
        return data

    def _whole(self, path: str, data: bytes | None) -> bytes:
        if data is None:
            raise Refusal(f"{path} is larger than files.max_bytes ({self._request['max_bytes']:,}).")
        return data

    def _decode(self, path: str, data: bytes, codec: str = "utf-8") -> str:
        try:
            text = decoded(data, codec)
        except LookupError:
            raise Refusal(f"There is no encoding {codec!r}. Some are cp1252, cp1251, cp932 and gb18030.") from None
        if text is None:
            raise Refusal(path + NOT_TEXT)
        return text

    @contextmanager
    def _locked(self, real: str, create: bool) -> Iterator[int]:
        """The file's folder, locked against every other run and process, with no lock file to leave behind."""
        with self._bounds.folder(self._parent(real), create) as folder:
            late = Refusal("Another writer held the folder past files.timeout. Try again.")
            for pause in pauses_until_locked(folder, self._deadline - time.monotonic(), late):
                time.sleep(pause)
            yield folder

    def _replace(self, folder: int, real: str, data: bytes) -> None:
        name, draft = os.path.basename(real), ".swarm-draft"  # one name, so the next write clears what a kill left
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)
        with replacing(folder, name, draft) as file:
            with suppress(FileNotFoundError):
                _inherit(file.fileno(), os.stat(name, dir_fd=folder, follow_symlinks=False), name)
            file.write(data)
        self._saw[self._name(real)] = _version(data)


def _change_of_form(former: bytes, content: str) -> str:
    """What a write changed that the model could not see when it read the file."""
    if not (text := decoded(former)):
        return ""
    (mark, codec), changes = encoding(former), []
    before, after = _line_ends(text), _line_ends(content)
    if before and after and before != after:
        changes.append(f"its line ends were {before} and are now {after}")
    if mark and not content.encode().startswith(mark):
        changes.append(f"it was {codec.upper()} with a byte order mark and is now plain UTF-8")
    elif is_garbled(text, former):
        changes.append("it was in another encoding and is now UTF-8")
    return f" Note: {'; '.join(changes)}. edit_file keeps a file's form." if changes else ""


def _line_ends(text: str) -> str:
    both = text.count("\r\n")
    counts = {"CRLF": both, "LF": text.count("\n") - both, "CR": text.count("\r") - both}
    return " and ".join(name for name, count in counts.items() if count)


def _inherit(draft: int, former: os.stat_result, name: str) -> None:
    if not former.st_mode & 0o222:
        raise Refusal(f"{name} is read-only.")
    with suppress(OSError):
        os.fchown(draft, former.st_uid, former.st_gid)
    os.fchmod(draft, former.st_mode & 0o777)


def _version(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a loop of links
        return False
