"""`{{results.NAME.field}}` and its like. They are filled in one pass, so what is inserted stays data."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import orjson

from swarm.agent.strategies import quoting
from swarm.core.errors import suggest
from swarm.core.schema import unfenced
from swarm.core.text import excerpt, valid

Values = Mapping[str, str]  # by the name that refers to each: "task", "output" or "results.NAME"

_PATH = r"((?:\.[^\s.{}]+)*)"
RESULTS = re.compile(rf"\{{\{{\s*(results\.[\w-]+){_PATH}\s*\}}\}}")
TASK_OR_RESULTS = re.compile(rf"\{{\{{\s*(task|results\.[\w-]+){_PATH}\s*\}}\}}")
OUTPUT = re.compile(rf"\{{\{{\s*(output){_PATH}\s*\}}\}}")


class Missing(ValueError):
    """A reference leads nowhere."""


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)


def steps_in(value: Any) -> list[str]:
    """The steps or nodes whose results something refers to."""
    return [found[1].removeprefix("results.") for text in texts_in(value) for found in RESULTS.finditer(text)]


def field_of(text: str, path: str) -> Any:
    """Look into JSON by a path such as `items.0.name`."""
    try:
        value = orjson.loads(unfenced(text))
    except orjson.JSONDecodeError:
        raise Missing(f"there is no field {path!r} in {excerpt(text)!r}, which is not JSON") from None
    for key in path.split("."):
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            hint = f". {suggest(key, list(value)[:50])}" if isinstance(value, dict) else ""
            raise Missing(f"there is no field {path!r} in {excerpt(text)!r}{hint.rstrip('.')}")
    return value


def check_command(command: str, references: re.Pattern[str]) -> None:
    """Raises `Unsafe` if no value could be put into this command."""
    if references.search(command):
        quoting.check(references.sub(quoting.HOLE, valid(command)))


class Filler:
    """Its methods raise `Missing` and `Unsafe`."""

    def __init__(self, references: re.Pattern[str], values: Values) -> None:
        self._references = references
        self._values = values

    def text(self, template: str) -> str:
        return self._references.sub(self._as_text, template)

    def command(self, template: str) -> str:
        values = [valid(self._as_text(found)) for found in self._references.finditer(template)]
        return quoting.fill(self._references.sub(quoting.HOLE, valid(template)), values) if values else template

    def arguments(self, tool: str, parameters: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
        filled = {}
        for name, value in arguments.items():
            if (tool, name) == ("shell", "command") and isinstance(value, str):
                filled[name] = self.command(value)
            elif name == "url" and isinstance(value, str):
                filled[name] = self._references.sub(self._in_url, value)
            else:
                filled[name] = self._json(value, parameters.get("properties", {}).get(name))
        return filled

    def _json(self, value: Any, schema: Any) -> Any:
        """A reference that stands alone keeps its JSON type, unless the tool wants text."""
        schema = schema if isinstance(schema, dict) else {}
        if isinstance(value, dict):
            return {name: self._json(each, schema.get("properties", {}).get(name)) for name, each in value.items()}
        if isinstance(value, list):
            return [self._json(each, schema.get("items")) for each in value]
        if not isinstance(value, str):
            return value
        if not (found := self._references.fullmatch(value)) or schema.get("type") == "string":
            return self.text(value)
        value = self._look_up(found)
        if isinstance(value, str) and schema.get("type") in ("array", "object", "integer", "number", "boolean"):
            with suppress(orjson.JSONDecodeError):
                return orjson.loads(unfenced(value))
        return value

    def _in_url(self, found: re.Match[str]) -> str:
        return quote(self._as_text(found), safe="") if found.start() else self._as_text(found)

    def _as_text(self, found: re.Match[str]) -> str:
        value = self._look_up(found)
        return value if isinstance(value, str) else orjson.dumps(value).decode()

    def _look_up(self, found: re.Match[str]) -> Any:
        if found[1] not in self._values:
            raise Missing(f"{found[0]} has no value yet")
        return field_of(self._values[found[1]], found[2][1:]) if found[2] else self._values[found[1]]


class Lenient(Filler):
    """For prose, in which a node that has not run, as on a cycle's first lap, is no error."""

    def _look_up(self, found: re.Match[str]) -> Any:
        return super()._look_up(found) if found[1] in self._values else "(none)"
