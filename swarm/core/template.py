"""Prompt templates. `{{name}}` and `{{name.key.0}}` are filled in one pass, so what is inserted stays data."""

import json
import re
from collections.abc import Collection, Mapping

from swarm.core.errors import suggest
from swarm.core.text import clip, encoding_of, valid

MISSING = "(missing)"
_PLACE = re.compile(r"\{\{([^{}]*)\}\}")
_PATH = re.compile(r"\w+(\.[\w@$:-]+)*")


def check_template(template: str, names: Collection[str]) -> str:
    """Raise `ValueError` unless every place in the template is a path from one of `names`."""
    if not template.strip():
        raise ValueError("is empty")
    for place in map(str.strip, _PLACE.findall(template)):
        if not _PATH.fullmatch(place):
            raise ValueError(f"{{{{{place}}}}} is not a name or a path of names. A template has no expressions")
        if (name := place.partition(".")[0]) not in names:
            raise ValueError(f"there is nothing called {name!r} to insert. {suggest(name, names)}")
    return template


def render(template: str, values: Mapping[str, object], limit: int, setting: str) -> str:
    """Fill a template. A path looks into JSON; each insertion is cut at `limit` characters, which `setting` names."""

    def fill(place: re.Match[str]) -> str:
        name, *path = place[1].strip().split(".")
        return clip(_look_up(values.get(name, MISSING), path), limit, setting)

    return valid(_PLACE.sub(fill, template))


def _look_up(value: object, path: list[str]) -> str:
    if isinstance(value, bytes):
        value = value.decode(encoding_of(value), "replace")
    try:
        if path and isinstance(value, str):
            value = json.loads(value)
        for key in path:
            if not isinstance(value, dict | list):
                return MISSING
            value = value[int(key)] if isinstance(value, list) else value[key]
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    except (ValueError, LookupError, RecursionError):
        return MISSING
