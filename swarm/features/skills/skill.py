"""One skill in the Agent Skills format: read leniently, written strictly."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import yaml

from swarm.core.errors import Refused
from swarm.core.text import excerpt
from swarm.core.yaml_limits import BaseLoader

MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 1024
MAX_FRONT_MATTER_CHARS = 16_384
_MAX_COMPATIBILITY_CHARS = 500
_OPTIONAL_KEYS = ("license", "compatibility", "allowed-tools")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    body: str
    extras: dict[str, str] = field(default_factory=dict)  # the other keys, with those under `metadata`

    @property
    def line(self) -> str:
        return f"- {self.name}: {self.description}"


def slug(text: str) -> str:
    """The nearest valid name, which is empty if there is none."""
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:MAX_NAME_CHARS].rstrip("-")


def parse(text: str, folder: str = "") -> Skill:
    """Read a SKILL.md. One that gives no name takes its folder's."""
    if not (found := _FRONT_MATTER.match(text[:MAX_FRONT_MATTER_CHARS])):
        raise Refused(f"It must open with up to {MAX_FRONT_MATTER_CHARS:,} characters of YAML between two `---` lines.")
    keys = _keys(found[1])
    name = keys.pop("name", "") or folder
    if not (description := keys.pop("description", "")):
        raise Refused("Its front matter needs a `description`, in valid YAML.")
    name = slug(name) if name.isascii() else name[:MAX_NAME_CHARS]
    if not name:
        raise Refused("Its front matter needs a `name` of letters, digits and hyphens.")
    return Skill(name, excerpt(description, MAX_DESCRIPTION_CHARS), text[found.end() :].strip(), keys)


def render(skill: Skill) -> bytes:
    """A SKILL.md that the reference validator accepts. Keys that the format lacks go under `metadata`."""
    extras = {
        _without_delimiters(key): _without_delimiters(value) for key, value in skill.extras.items() if key and value
    }
    front: dict[str, Any] = {"name": skill.name, "description": _without_delimiters(skill.description)}
    front |= {key: extras.pop(key) for key in _OPTIONAL_KEYS if key in extras}
    if "compatibility" in front:
        front["compatibility"] = front["compatibility"][:_MAX_COMPATIBILITY_CHARS]
    if extras:
        front["metadata"] = extras
    header = yaml.safe_dump(front, sort_keys=False, allow_unicode=True, width=MAX_FRONT_MATTER_CHARS)
    return f"---\n{header}---\n\n{skill.body}\n".encode()


def _without_delimiters(text: str) -> str:
    """The reference parser ends the front matter at any three hyphens."""
    return re.sub(r"-{3,}", "--", text)


def _keys(front_matter: str) -> dict[str, str]:
    loaded = None
    with suppress(yaml.YAMLError, RecursionError, ValueError, OverflowError):
        loaded = yaml.load(front_matter, BaseLoader)
    if not isinstance(loaded, dict):
        # Other runtimes take `description: Use when: ...`, which YAML forbids.
        loaded = dict(re.findall(r"(?m)^([\w-]+):[^\S\n]*([^\s\[{\"'|>].*)", front_matter))
    pairs = {key.lower(): value for key, value in loaded.items()}
    metadata = pairs.pop("metadata", None)
    pairs = (metadata if isinstance(metadata, dict) else {}) | pairs
    return {key: " ".join(_flat(value).split()) for key, value in pairs.items()}


def _flat(value: object) -> str:
    items = value if isinstance(value, list) else [value]
    return " ".join(dict.fromkeys(item for item in items if isinstance(item, str)))
