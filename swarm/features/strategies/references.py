"""`{{results.NAME.field}}` and its like, put into commands and arguments so that they stay data."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import orjson

from swarm.core import template
from swarm.core.schema import unfenced
from swarm.core.text import Json, valid
from swarm.features.strategies import quoting

RESULTS = template.references_to(r"results\.[\w-]+")
TASK_OR_RESULTS = template.references_to(r"task|results\.[\w-]+")
OUTPUT = template.references_to("output")


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)


def steps_in(value: Any) -> list[str]:
    """The steps or nodes whose results something refers to."""
    return [found[1].removeprefix("results.") for text in texts_in(value) for found in RESULTS.finditer(text)]


def check_command(command: str, references: re.Pattern[str]) -> None:
    """Raises `Unsafe` if no value could be put into this command."""
    if references.search(command):
        quoting.check(references.sub(quoting.HOLE, valid(command)))


class Filler(template.Filler):
    """Its methods raise `Missing` and `Unsafe`."""

    def command(self, written: str) -> str:
        values = [valid(self.as_text(found)) for found in self.references.finditer(written)]
        return quoting.fill(self.references.sub(quoting.HOLE, valid(written)), values) if values else written

    def arguments(self, tool: str, parameters: Json, arguments: Json) -> Json:
        filled = {}
        for name, value in arguments.items():
            if (tool, name) == ("shell", "command") and isinstance(value, str):
                filled[name] = self.command(value)
            elif name == "url" and isinstance(value, str):
                filled[name] = self.references.sub(self._in_url, value)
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
        if not (found := self.references.fullmatch(value)) or schema.get("type") == "string":
            return self.text(value)
        value = self.look_up(found)
        if isinstance(value, str) and schema.get("type") in ("array", "object", "integer", "number", "boolean"):
            with suppress(orjson.JSONDecodeError):
                return orjson.loads(unfenced(value))
        return value

    def _in_url(self, found: re.Match[str]) -> str:
        return quote(self.as_text(found), safe="") if found.start() else self.as_text(found)


class LenientFiller(Filler):
    """For prose, in which a node that has not run, as in a cycle's first pass, is not an error."""

    def look_up(self, found: re.Match[str]) -> Any:
        return super().look_up(found) if found[1] in self.values else "(none)"
