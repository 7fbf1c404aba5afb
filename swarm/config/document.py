"""Reads YAML into plain values, and remembers the line of each key."""

import io
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from swarm.config import pasted
from swarm.core.errors import ConfigError
from swarm.core.text import encoding_of, valid
from swarm.core.yaml_limits import MAX_DEPTH, SafeLoader

MAX_BYTES = 1024 * 1024
MAX_VALUES = 100_000  # aliases can make a small file stand for a huge one
MAX_CHARACTERS = 16 * MAX_BYTES
_MOST_PASTED = 3  # one is allowed. Further ones are read so that the error can name the duplicate

Key = tuple[str | int, ...]
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}")
_BOOLEANS = {"true": True, "false": False}
_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:\w+")
_ODD_SPACE = "[\u00a0\u2000-\u200b\u202f\u3000]"  # YAML takes these for letters, and would misplace the key
_ODDLY_SPACED_KEY = re.compile(rf" *(?:- +)?(?:(?:{_ODD_SPACE} *)+[a-z_]+:(?:\s|$)|[a-z_]+:{_ODD_SPACE})")
_HINTS = {  # by what the line holds
    r"^ *\t|:\t": "Indent with spaces, not tabs",
    r"[\[{][^#]*\$\{": 'Inside brackets or braces a variable needs quotes: "${NAME}"',
    r"^```": "Remove the Markdown fence around the YAML",
    r"^\s*\},?\s*$": "Every closing brace needs an opening one",
    r"^---": "The file must hold one document",
    r'".*\\': "In double quotes a backslash starts an escape. Use single quotes",
    r": .*: |: +[*@`%]": "Put quotes around text that holds ': ' or starts with a symbol",
}


@dataclass
class Document:
    path: Path | None
    data: dict[str, Any] = field(default_factory=dict)
    lines: dict[Key, int] = field(default_factory=dict)

    @property
    def folder(self) -> Path | None:
        return self.path and self.path.parent

    @cached_property
    def env_file(self) -> Path | None:
        return self.path and self.path.with_name(".env")

    @cached_property
    def kept_variables(self) -> dict[str, str]:
        """Those of the `.env` beside the file. They stay out of the environment, and so out of subprocesses."""
        if not (self.env_file and self.env_file.is_file()):
            return {}
        from dotenv import dotenv_values

        found = dotenv_values(stream=io.StringIO(_read_text(self.env_file), newline=None), interpolate=False)
        return {name: value for name, value in found.items() if value is not None}

    def variable(self, name: str) -> str | None:
        return self.kept_variables.get(name) if (found := variable(name)) is None else found

    def error(self, key: Key, message: str) -> ConfigError:
        """An error that gives the file, the line and the key."""
        line = next((self.lines[key[:end]] for end in range(len(key), 0, -1) if key[:end] in self.lines), 1)
        place = f"{self.path}:{line}" if self.path else "configuration"
        name = ".".join(map(str, key))
        return ConfigError(f"{place}: {name}: {message}" if name else f"{place}: {message}")

    def expanded(self, *key: str) -> Any:
        """The value at `key`, with each `${NAME}` filled in. Only the variables under that key must be set."""
        value: Any = self.data
        for part in key:
            value = value.get(part) if isinstance(value, dict) else None
        return self._expand(value, key)

    def _expand(self, value: Any, key: Key) -> Any:
        def fill(match: re.Match[str]) -> str:
            if match[1]:
                return match[0][1:]
            if (found := self.variable(match[2])) is None:
                raise self.error(key, f"the environment variable {match[2]} is not set")
            return found

        if isinstance(value, dict):
            return {name: self._expand(item, (*key, name)) for name, item in value.items()}
        if isinstance(value, list):
            return [self._expand(item, (*key, index)) for index, item in enumerate(value)]
        return _VARIABLE.sub(fill, value) if isinstance(value, str) else value


def variable(name: str) -> str | None:
    """An environment variable, or else the systemd credential of that name."""
    if name in os.environ:
        return os.environ[name]
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    if folder and (path := Path(folder, name)).is_file():
        return _read_text(path).strip("\r\n")
    return None


def read_document(path: Path | None) -> Document:
    document = Document(path)
    if path is None:
        return document
    root = _parse_with_pasted(path, _read_text(path))
    data = _Builder(document).build(root, ()) if root else None
    if not isinstance(data, dict | None):
        raise document.error((), "the file must be a mapping with keys such as `agents:`")
    document.data = data or {}
    return document


def _parse_with_pasted(path: Path, text: str, most: int = _MOST_PASTED) -> yaml.Node | None:
    """An `mcpServers` block that breaks the YAML, by its outer braces or its indentation, is read on its own."""
    try:
        return _parse(path, text)
    except ConfigError:
        rest, block = pasted.cut(text)
        if not (block and most):
            raise
    if block.yaml is None:
        raise ConfigError(f"{path}:{block.line}: the {pasted.KEY} block that starts here lacks a closing brace")
    own, root = _parse(path, block.yaml), _parse_with_pasted(path, rest, most - 1)
    if own and isinstance(root, yaml.MappingNode):
        root.value = sorted(root.value + own.value, key=lambda pair: pair[0].start_mark.line)
    return root or own


def _parse(path: Path, text: str) -> yaml.Node | None:
    lines = text.splitlines()
    for number, line in enumerate(lines, 1):
        if _ODDLY_SPACED_KEY.match(line):
            raise ConfigError(f"{path}:{number}: a non-breaking or other special space beside a key. Use plain spaces")
    try:
        loader = SafeLoader(text)
        return loader.get_single_node()
    except yaml.reader.ReaderError as error:
        number = text.count("\n", 0, error.position) + 1
        raise ConfigError(f"{path}:{number}: a control character. Remove it, or save the file as UTF-8.") from None
    except RecursionError:
        raise ConfigError(f"{path}: nested more than {MAX_DEPTH} levels deep") from None
    except yaml.MarkedYAMLError as error:
        index, problem = error.problem_mark.line if error.problem_mark else 0, error.problem
        if error.context and error.context_mark and error.context_mark.line != index:
            problem = f"{error.context} from line {error.context_mark.line + 1}, {problem}"
    except (ValueError, OverflowError):
        index, problem = loader.line, "an escape that stands for no character"
    line = "".join(lines[index : index + 1])[:300]
    hint = next((f". {hint}" for pattern, hint in _HINTS.items() if re.search(pattern, line)), "")
    raise ConfigError(f"{path}:{index + 1}: not valid YAML: {problem}{hint}")


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ConfigError(f"{path}: the file is larger than {MAX_BYTES:,} bytes")
        return data.decode(encoding_of(data))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise ConfigError(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None


class _Builder:
    """Scalars follow YAML 1.2, so `no` and `22:00` stay text."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._values = self._characters = 0

    def build(self, node: yaml.Node, key: Key, depth: int = 0) -> Any:
        self._values += 1
        if depth > MAX_DEPTH or self._values > MAX_VALUES:
            raise self._document.error(key[:3], f"more than {MAX_DEPTH} levels or {MAX_VALUES:,} values")
        if not _STANDARD_TAG.fullmatch(node.tag):
            raise self._document.error(key, "YAML tags are not read. Quote text that starts with '!'")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key, depth)
        if isinstance(node, yaml.SequenceNode):
            self._document.lines |= {(*key, index): item.start_mark.line + 1 for index, item in enumerate(node.value)}
            return [self.build(item, (*key, index), depth + 1) for index, item in enumerate(node.value)]
        self._characters += len(node.value)
        if self._characters > MAX_CHARACTERS:
            raise self._document.error(key[:3], f"its aliases stand for more than {MAX_CHARACTERS:,} characters")
        return valid(node.value) if getattr(node, "style", None) else _scalar(node.value)

    def _mapping(self, node: yaml.MappingNode, key: Key, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        lines = self._document.lines
        for name_node, value_node in node.value:
            if not isinstance(name := name_node.value, str):
                raise self._document.error(key, "a key must be a plain word. Quote a value that starts with '{'")
            name = valid(name)
            if name == "<<":
                found = self.build(value_node, key, depth + 1)
                for each in found if isinstance(found, list) else [found]:
                    if not isinstance(each, dict):
                        raise self._document.error(key, "`<<` must refer to a mapping")
                    merged = each | merged
                continue
            first, lines[(*key, name)] = lines.get((*key, name)), name_node.start_mark.line + 1
            if name in own:
                raise self._document.error((*key, name), f"duplicate key; it is also on line {first}")
            own[name] = self.build(value_node, (*key, name), depth + 1)
        return merged | own


def _scalar(text: str) -> Any:
    if text.lower() in ("", "~", "null"):
        return None
    if re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,30})", text):
        return int(text)
    if re.fullmatch(r"[-+]?[0-9]*\.[0-9]+([eE][-+]?[0-9]+)?", text):
        return float(text)
    return _BOOLEANS.get(text.lower(), text)
