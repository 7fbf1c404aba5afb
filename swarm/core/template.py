"""The one template engine. `{{name}}` and `{{name.key.0}}` are filled in one pass, so what is inserted stays data."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any

from swarm.core.errors import suggest
from swarm.core.schema import unfenced
from swarm.core.text import clip, encoding_of, excerpt, valid

MISSING = "(missing)"
_NOT_JSON = object()
_BRACES = re.compile(r"\{\{([^{}]*)\}\}")
_PATH = re.compile(r"\w+(\.[\w@$:-]+)*")


class Missing(ValueError):
    """A reference has no value."""


def references_to(names: str) -> re.Pattern[str]:
    """A pattern for references to the names that `names` matches. Its groups are the name and the path."""
    return re.compile(rf"\{{\{{\s*({names})((?:\.[^\s.{{}}]+)*)\s*\}}\}}")


def _parse(text: str) -> Any:
    try:
        return json.loads(unfenced(text))
    except (ValueError, RecursionError):
        return _NOT_JSON


def field_of(text: str, path: str, parse: Callable[[str], Any] = _parse) -> Any:
    """Look into JSON by a path such as `items.0.name`."""
    if (value := parse(text)) is _NOT_JSON:
        raise Missing(f"there is no field {path!r} in {excerpt(text)!r}, which is not JSON")
    for key in path.split("."):
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and re.fullmatch(r"-?[0-9]{1,9}", key) and -len(value) <= int(key) < len(value):
            value = value[int(key)]
        else:
            hint = f". {suggest(key, list(value)[:50])}" if isinstance(value, dict) else ""
            raise Missing(f"there is no field {path!r} in {excerpt(text)!r}{hint.rstrip('.')}")
    return value


class Filler:
    """Fills references with values, by name. Raises `Missing`."""

    separators = ",", ":"  # of inserted JSON

    def __init__(self, references: re.Pattern[str], values: Mapping[str, str]) -> None:
        self.references, self.values = references, values
        self._parse = cache(_parse)  # many references may lead into one large value

    def text(self, template: str) -> str:
        return valid(self.references.sub(self.as_text, template))

    def as_text(self, found: re.Match[str]) -> str:
        value = self.look_up(found)
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=self.separators)

    def look_up(self, found: re.Match[str]) -> Any:
        if found[1] not in self.values:
            raise Missing(f"{found[0]} has no value yet")
        return self.field(found[1], found[2][1:]) if found[2] else self.values[found[1]]

    def has_fields(self, name: str) -> bool:
        return isinstance(self._parse(self.values[name]), dict | list)

    def field(self, name: str, path: str) -> Any:
        return field_of(self.values[name], path, self._parse)


class NameFiller(Filler):
    """For ids, sessions and users: messages that lack a name must not share one."""

    def as_text(self, found: re.Match[str]) -> str:
        if (value := self.look_up(found)) in (None, "") or isinstance(value, dict | list):
            raise Missing(f"{found[0]} is no text or number")
        return super().as_text(found)


def check_template(template: str, names: Collection[str]) -> str:
    """Raise `ValueError` unless all in double braces is a path from one of `names`."""
    if not template.strip():
        raise ValueError("is empty")
    for place in map(str.strip, _BRACES.findall(template)):
        if not _PATH.fullmatch(place):
            raise ValueError(f"{{{{{place}}}}} is not a name or a path of names. A template has no expressions")
        if (name := place.partition(".")[0]) not in names:
            raise ValueError(f"there is nothing called {name!r} to insert. {suggest(name, names)}")
    return template


def render(template: str, values: Mapping[str, str | bytes], limit: int, setting: str) -> str:
    """Fill a prompt from an outside message. Each insertion is cut at `limit` characters, which `setting` names."""

    class Lenient(Filler):
        separators = ", ", ": "

        def as_text(self, found: re.Match[str]) -> str:
            try:
                return clip(super().as_text(found), limit, setting)
            except (Missing, RecursionError):
                return MISSING

    texts = {
        name: value if isinstance(value, str) else value.decode(encoding_of(value), "replace")
        for name, value in values.items()
    }
    return Lenient(references_to(r"\w+"), texts).text(template)
