"""Reading another program's files, which may be in use, newer than this code, or damaged."""

import io
import json
import os
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import yaml
from dotenv import dotenv_values

from swarm.core.errors import Refused, TooLarge
from swarm.core.text import Json, as_text, encoding_of, valid
from swarm.core.yaml_limits import SafeLoader

MAX_BYTES = 4 * 1024 * 1024
MAX_TRANSCRIPT_BYTES = 256 * 1024 * 1024
_REFERENCE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


class Secret(str):
    """A value that goes to `.env`, if it can under the name `variable`."""

    variable: str

    def __new__(cls, value: str, variable: str) -> Self:
        made = super().__new__(cls, value)
        made.variable = (
            value.variable if isinstance(value, Secret) else re.sub(r"\W+", "_", variable, flags=re.ASCII).upper()
        )
        return made


class Value:
    """Parsed data of unknown shape. What is missing, or of another type, is empty.

    Keys match in camelCase and snake_case alike. With `variables`, each `${NAME}` in a text is filled in.
    """

    def __init__(self, data: Any = None, variables: Mapping[str, str] | None = None) -> None:
        self.data, self._variables = data, variables

    def __bool__(self) -> bool:
        return self.data not in (None, "", [], {})

    def __getitem__(self, path: str) -> "Value":
        found = self
        for key in path.split("."):
            found = found.get(key)
        return found

    def __or__(self, other: "Value") -> "Value":
        """Both mappings in one. The other's keys win."""
        return Value(
            {key: each.data for key, each in (*self.entries, *other.entries)}, self._variables or other._variables
        )

    def get(self, key: str) -> "Value":
        data = self.data if isinstance(self.data, dict) else {}
        if key not in data and _folded(key):  # or "" would find the shell's variable `_`
            key = next((each for each in data if _folded(str(each)) == _folded(key)), key)
        return Value(data.get(key), self._variables)

    @property
    def entries(self) -> list[tuple[str, "Value"]]:
        pairs = self.data.items() if isinstance(self.data, dict) else ()
        return [(valid(str(key)), Value(each, self._variables)) for key, each in pairs]

    @property
    def items(self) -> list["Value"]:
        """A list's, or else this one alone."""
        return (
            [Value(each, self._variables) for each in self.data] if isinstance(self.data, list) else [self] * bool(self)
        )

    @property
    def text(self) -> str:
        if self.data is None or isinstance(self.data, dict | list):
            return ""
        text = valid(str(self.data).lower() if isinstance(self.data, bool) else str(self.data)).strip()
        if self._variables is None:
            return text
        names = [found[2] for found in _REFERENCE.finditer(text) if not found[1]]
        filled = _REFERENCE.sub(self._fill, text)
        return Secret(filled, names[0] + "_VALUE" * (not _REFERENCE.fullmatch(text))) if names and filled else filled

    @property
    def word(self) -> str:
        return self.text.lower()

    @property
    def words(self) -> list[str]:
        """A list of names or ids, which may also be one text with commas."""
        return [word for each in self.items for word in re.findall(r"[^\s,;\[\]\"']+", each.text)]

    @property
    def number(self) -> int | None:
        return int(float(self.text)) or None if re.fullmatch(r"\d{1,15}(\.\d*)?", self.text) else None

    def flag(self, default: bool = False) -> bool:
        return self.word in ("true", "1", "yes", "on") if self else default

    def keys_besides(self, paths: Collection[str]) -> Iterator[str]:
        """The paths of the keys that have a value, and are neither among these nor on the way to one."""
        known = [path.partition(".")[::2] for path in paths]
        for key, value in self.entries:
            inner = [rest for first, rest in known if _folded(first) == _folded(key)]
            if not inner and value and key[:1].isalpha():
                yield key
            elif inner and all(inner):
                yield from (f"{key}.{each}" for each in value.keys_besides(inner))

    def _fill(self, found: re.Match[str]) -> str:
        if found[1]:
            return found[0][1:]
        if (value := (self._variables or {}).get(found[2]) or found[3]) is None:
            raise Refused(f"it needs the variable {found[2]}. Set that, and import again")
        return value


@lru_cache(4096)
def _folded(key: str) -> str:
    return re.sub(r"[_-]", "", key.strip().lower())


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """Nothing, if there is no such file."""
    if not path.is_file():
        return b""
    if path.stat().st_size > limit:
        raise TooLarge(f"{path} has more than {limit:,} bytes")
    return path.read_bytes()


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    if (text := as_text(read_bytes(path, limit))) is None:
        raise Refused(f"{path} is not UTF-8 text. Save it as UTF-8")
    return re.sub(r"\r\n?", "\n", text)


def read_data(path: Path, limit: int = MAX_BYTES) -> Any:
    """YAML, or JSON with all that JSON5 allows. An error gives no excerpt, which might hold a secret."""
    if not (text := read_text(path, limit)).strip():
        return None
    try:
        data = yaml.load(text, SafeLoader) if path.suffix in (".yaml", ".yml") else _json5(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        line = re.findall(r"(?:, line |<string>:)(\d+)", str(error))
        raise Refused(f"{path} is damaged{f' at line {line[-1]}' if line else ''}") from None
    if not isinstance(data, dict | list | None):
        raise Refused(f"{path} holds no keys and values")
    return data


def _json5(text: str) -> Any:
    try:
        return json.loads(text, strict=False)  # a thousand times quicker
    except ValueError:
        import json5

        return json5.loads(text)


def read_env(path: Path) -> dict[str, str]:
    found = dotenv_values(stream=io.StringIO(read_text(path)))
    return {name: value for name, value in found.items() if value}


def read_lines(path: Path) -> Iterator[Value]:
    """JSON Lines. A line that cannot be read is empty."""
    data = read_bytes(path, MAX_TRANSCRIPT_BYTES)
    return map(parsed, filter(str.strip, re.split(r"[\r\n]+", data.decode(encoding_of(data), "replace"))))


def parsed(text: Any) -> Value:
    try:
        return Value(json.loads(text, strict=False))
    except (ValueError, TypeError, RecursionError):
        return Value()


def located(written: str, folder: Path, usual_name: str) -> Path:
    """A path in the settings. One into the program's usual folder follows that folder, if this is a copy of it."""
    path = folder / os.path.expanduser(written)  # noqa: PTH111  (`Path.expanduser` raises for an unknown user)
    if usual_name in path.parts and not path.is_relative_to(folder):
        moved = folder.joinpath(*path.parts[path.parts.index(usual_name) + 1 :])
        return moved if moved.exists() else path
    return path


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def rows(self, table: str, rest: str = "", *values: object) -> Iterator[Json]:
        """With every column, by name. A table that this version lacks has none."""
        if self._connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (table,)).fetchone():
            yield from map(dict, self._connection.execute(f"SELECT * FROM {table} {rest}", values))


@contextmanager
def open_database(path: Path) -> Iterator[Database]:
    """Without changing or making a file beside it, as a plain read-only connection in WAL mode would."""
    with ExitStack() as exits:
        log, mode = Path(f"{path}-wal"), "immutable=1"
        if log.exists() and Path(f"{path}-shm").exists():
            mode = "mode=ro&readonly_shm=1"
        elif log.exists():
            scratch = exits.enter_context(tempfile.TemporaryDirectory())
            shutil.copyfile(log, Path(scratch, log.name))
            path, mode = shutil.copyfile(path, Path(scratch, path.name)), "mode=ro"
        address = f"{path.absolute().as_uri()}?{mode}" if path.is_file() else ":memory:"
        connection = exits.enter_context(closing(sqlite3.connect(address, uri=True, timeout=30)))
        connection.row_factory = sqlite3.Row
        connection.text_factory = lambda data: data.decode(errors="replace")
        yield Database(connection)
