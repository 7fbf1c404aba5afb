"""Searching a workspace's files and their names. This also runs on SSH hosts: Python 3.8's standard library only."""

# pathlib cannot open relative to a folder's descriptor.
# ruff: noqa: PTH116, PTH118, PTH120
from __future__ import annotations

import io
import os
import re
import signal
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from swarm.tools.confinement import Confinement, Refusal
from swarm.tools.globs import Glob, Ignores, parse
from swarm.tools.text_files import decoded, is_garbled

_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "digit": "0-9",
    "lower": "a-z",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9a-fA-F",
}
_IGNORE_FILES = (".git/info/exclude", ".gitignore", ".ignore")  # the later ones win
_SPECIAL = re.compile(r"[\\|^$*+?\[({.]")
_RARELY_PLAIN = re.compile(r"\w\|\w|\\[bdsw(.]|\.[*+]|^\^")
_NO_FOLLOW = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_DEEPEST = 200
_HIT_WIDTH = 300
_NAMES_SHOWN = 5


class Limits(NamedTuple):
    max_bytes: int
    max_hits: int
    timeout: float


class _File(NamedTuple):
    name: str  # from the top of the workspace
    folder: int  # its folder's descriptor


class _Late(Exception):
    pass


class Search:
    """One search. It must run on the main thread, where a signal can stop a regular expression."""

    def __init__(self, bounds: Confinement, limits: Limits, path: str, glob: str, ignored: bool) -> None:
        self._bounds, self._limits, self._takes_ignored = bounds, limits, ignored
        self._top = bounds.resolve(path)
        self._top_name = self._top[len(bounds.root) :].lstrip("/")
        self._glob = _glob(glob)
        self._hits: list[str] = []
        self._unread: dict[str, dict[str, None]] = {}  # by the reason
        self._ignored: dict[str, None] = {}
        self._any_file = False

    def run(self, text: str, regex: bool | None) -> str:
        """Without `text`, the files' names. Without `regex`, plain text that is found nowhere is tried as one."""
        if "\n" in text.strip("\r\n"):
            raise Refusal("A search looks at one line at a time. Call again with one line as `text`.")
        try:
            with _time_limit(self._limits.timeout):
                remark = self._find(text.strip("\r\n"), regex)
        except _Late:
            remark = f"[The search stopped at files.timeout ({self._limits.timeout:g} s). Narrow it.]"
        if len(self._hits) > (most := self._limits.max_hits):
            what = "lines" if text else "files"
            self._hits[most:] = [f"[More than {most} {what} match (files.max_hits). Narrow the search.]"]
        notes = [f"[Not searched, {why}: {_some(names)}]" for why, names in self._unread.items()]
        if self._ignored and not self._hits:
            notes.append(f"[Left out by ignore files: {_some(self._ignored)}. Set `ignored` to search those too.]")
        return "\n".join(filter(None, [*self._hits, remark, *notes])).encode(errors="replace").decode()

    def _find(self, text: str, regex: bool | None) -> str:
        """Collect the hits. Gives what must be said of them."""
        if regex and text:
            try:
                self._collect(text, _expression(text))
            except re.error as error:
                raise Refusal(f"`text` is not a valid regular expression: {error}.") from None
            return self._nothing()
        self._collect(text, None)
        if regex is False or not _SPECIAL.search(text) or not self._any_file:
            return self._nothing()
        if self._hits:
            return "[Taken as plain text. Set `regex` for a regular expression.]" * bool(_RARELY_PLAIN.search(text))
        try:
            pattern = _expression(text.replace(r"\|", "|"))  # as grep has it
        except re.error as error:
            return f"No line has that as plain text, and it is not a valid regular expression: {error}."
        if not pattern.search(""):  # as `a || b` does, which would match every line
            self._collect(text, pattern)
        return self._nothing() or "[No line has that as plain text, so it was taken as a regular expression.]"

    def _nothing(self) -> str:
        if self._hits:
            return ""
        if self._glob and not self._any_file:
            return "No file fits that glob. `*.{js,ts}` is a name at any depth, and `src/**/*.py` a whole path."
        return "No match in the files that were searched." if self._unread or self._ignored else "Nothing matches."

    def _collect(self, text: str, pattern: re.Pattern[str] | None) -> None:
        folded = text.casefold()

        def column(within: str) -> int:
            if pattern is None:
                return within.casefold().find(folded)
            return found.start() if (found := pattern.search(within)) else -1

        for file in self._files():
            self._any_file = True
            for hit in _lines(file.name, self._text(file, text.isascii()), column) if text else [file.name]:
                self._hits.append(hit)
                if len(self._hits) > self._limits.max_hits:
                    return

    def _files(self) -> Iterator[_File]:
        """A file or folder that is asked for by its path is searched, even if it is ignored."""
        if not stat.S_ISDIR(os.stat(self._top).st_mode):
            with self._bounds.folder(os.path.dirname(self._top)) as folder:
                yield _File(self._top_name, folder)
            return
        ignores, prefix = Ignores(), ""
        for part in filter(None, self._top_name.split("/")):
            ignores, prefix = self._with_rules_in(prefix, ignores, _IGNORE_FILES), f"{prefix}{part}/"
        with self._bounds.folder(self._top) as folder:
            yield from self._walk(folder, prefix, ignores)

    def _walk(self, folder: int, prefix: str, ignores: Ignores) -> Iterator[_File]:
        with os.scandir(folder) as entries:
            listed = sorted((entry.is_dir(follow_symlinks=False), entry.name) for entry in entries)
        hidden = {name for _, name in listed if name[0] == "."}
        ignores = self._with_rules_in(prefix, ignores, [each for each in _IGNORE_FILES if each.split("/")[0] in hidden])
        for is_folder, name in listed:
            if name == ".git" or not self._fits_glob(path := prefix + name, is_folder):
                continue
            if ignores.cover(path, is_folder):
                self._ignored[path + "/" * is_folder] = None
            elif not is_folder:
                yield _File(path, folder)
            elif self._bounds.is_guarded(os.path.join(self._bounds.root, path)):
                self._skip("as it is swarm's own", f"{path}/")
            elif path.count("/") >= _DEEPEST:
                self._skip(f"as it is more than {_DEEPEST} folders deep", f"{path[:100]}…")
            else:
                try:
                    inner = os.open(name, _NO_FOLLOW | os.O_DIRECTORY, dir_fd=folder)
                    try:
                        yield from self._walk(inner, f"{path}/", ignores)
                    finally:
                        os.close(inner)
                except OSError as error:
                    self._skip(f"for an error ({error.strerror})", f"{path}/")

    def _fits_glob(self, path: str, is_folder: bool) -> bool:
        """A glob with a slash may start at the top of the workspace, or where the search does."""
        if (glob := self._glob) is None or (is_folder and not glob.negated):
            return True
        matches = glob.matches(path, is_folder)
        if glob.anchored and self._top_name and not matches:
            matches = glob.matches(path[len(self._top_name) + 1 :], is_folder)
        return matches != glob.negated

    def _with_rules_in(self, prefix: str, ignores: Ignores, names: list[str] | tuple[str, ...]) -> Ignores:
        for name in () if self._takes_ignored else names:
            with suppress(Refusal, OSError):
                ignores = ignores.plus(prefix, decoded(self._load_resolved(prefix + name)) or "")
        return ignores

    def _text(self, file: _File, only_ascii_matters: bool) -> str:
        """Empty, and noted, if the file cannot be read."""
        try:
            data = self._load(file)
        except Refusal as why:
            return self._skip(str(why), file.name)
        except OSError as error:
            return self._skip(f"for an error ({error.strerror})", file.name)
        if (text := decoded(data)) is None:
            return self._skip("as it is not text (read_file reads PDF, DOCX and XLSX)", file.name)
        if not only_ascii_matters and is_garbled(text, data):
            self._skip("beyond ASCII, as it is not valid UTF-8", file.name)
        return text

    def _load(self, file: _File) -> bytes:
        found = os.stat(name := file.name.rpartition("/")[2], dir_fd=file.folder, follow_symlinks=False)
        if stat.S_ISLNK(found.st_mode) or found.st_nlink > 1:
            return self._load_resolved(file.name)
        if self._bounds.is_guarded(f"{self._bounds.root.rstrip('/')}/{file.name}"):
            raise Refusal("as it is swarm's own")
        return self._read(file.folder, name, found)

    def _load_resolved(self, path: str) -> bytes:
        try:
            parent, name = os.path.split(real := self._bounds.resolve(path))
        except Refusal:
            raise Refusal("as it leads out of the workspace, or is swarm's own") from None
        if stat.S_ISDIR((found := os.stat(real)).st_mode):
            raise Refusal("as it is a link to a folder, which may be given as `path`")
        with self._bounds.folder(parent) as folder:
            return self._read(folder, name, found)

    def _read(self, folder: int, name: str, found: os.stat_result) -> bytes:
        if not stat.S_ISREG(found.st_mode):
            raise Refusal("as it is not a plain file")
        if found.st_size > self._limits.max_bytes:
            raise Refusal(f"as it is larger than files.max_bytes ({self._limits.max_bytes:,})")
        descriptor = os.open(name, _NO_FOLLOW, dir_fd=folder)
        try:
            return os.read(descriptor, found.st_size)
        finally:
            os.close(descriptor)

    def _skip(self, why: str, name: str) -> str:
        self._unread.setdefault(why, {})[name] = None
        return ""


def _glob(text: str) -> Glob | None:
    if (text := re.sub(r"^(!?)\./", r"\1/", text.strip())) in ("", "*"):
        return None
    try:
        return parse(f"{text}**" if text.endswith("/") and not text.startswith("!") else text)
    except ValueError as error:
        raise Refusal(f"`glob` cannot be read: {error}.") from None


def _expression(text: str) -> re.Pattern[str]:
    """Python would silently misread `[[:digit:]]`, `\\<` and `\\>`, which grep and ripgrep know."""

    def in_python(found: re.Match[str]) -> str:
        return r"\b" if found[0] in (r"\<", r"\>") else _CLASSES.get(found[1], found[0])

    try:
        return re.compile(re.sub(r"\\.|\[:(\w+):\]", in_python, text), re.IGNORECASE | re.MULTILINE)
    except (RecursionError, OverflowError):
        raise re.error("it is too large") from None


def _lines(name: str, text: str, column: Callable[[str], int]) -> Iterator[str]:
    if "\r" in text:  # `$` knows only `\n`
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    for number, line in enumerate(io.StringIO(text) if column(text) >= 0 else (), 1):
        if (found := column(line := line.rstrip("\n"))) >= 0:
            start = max(0, min(found - _HIT_WIDTH // 3, len(line) - _HIT_WIDTH))
            yield f"{name}:{number}: {line[start : start + _HIT_WIDTH].strip()}"


def _some(names: dict[str, None]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(list(names)[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    def ring(*_: object) -> None:
        raise _Late

    handler, (earlier, _) = signal.signal(signal.SIGALRM, ring), signal.getitimer(signal.ITIMER_REAL)
    try:
        signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-6))
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, earlier)
        signal.signal(signal.SIGALRM, handler)
