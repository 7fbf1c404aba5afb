"""One skill in the Agent Skills format: read leniently, written strictly."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from textwrap import dedent
from typing import Any

import yaml

from swarm.core.errors import Refused
from swarm.core.text import excerpt
from swarm.core.yaml_limits import BaseLoader

MOST_FILES = 2000  # of a skill that is installed, or copied to a back end
MOST_BYTES = 25 * 1024 * 1024
MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 1024
MAX_FRONT_MATTER_CHARS = 16_384
_MAX_COMPATIBILITY_CHARS = 500
_DESCRIBING_CHARS = 4000
_OPTIONAL_KEYS = ("license", "compatibility", "allowed-tools")
_PREAMBLE = r"(?:\s|<!--(?:(?!-->).)*+-->|#[^\n]*+(?=\s*+---[ \t]*\n(?:name|description):))*+"  # comments, or a title
_OPENING = re.compile(_PREAMBLE + r"-{3,}[^\S\n]*\n", re.DOTALL)
_CLOSING = re.compile(r"^(?:-{3,}|\.\.\.)[^\S\n]*$", re.MULTILINE)
# A key and its value, with the lines that continue it.
_KEY = re.compile(r"^([\w-]+)[^\S\n]*:(.*(?:\n(?![\w-]+[^\S\n]*:).*)*)", re.MULTILINE)
_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    body: str
    extras: dict[str, str] = field(default_factory=dict)  # the other keys, with those under `metadata`

    @property
    def line(self) -> str:
        return f"- {self.name}: {self.description}"

    @property
    def model_may_start(self) -> bool:
        return self._switch("disable-model-invocation") not in _YES

    @property
    def user_may_start(self) -> bool:
        return self._switch("user-invocable") not in _NO

    def _switch(self, name: str) -> str:
        return (self.extras.get(name) or self.extras.get(name.replace("-", "_"), "")).lower().partition(" ")[0]


def slug(text: str) -> str:
    """The nearest valid name, which is empty if there is none."""
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:MAX_NAME_CHARS].rstrip("-")


def parse(text: str, folder: str = "") -> Skill:
    """Read a SKILL.md. One in a folder needs no front matter: that names it, and its first paragraph describes it."""
    keys, body = _split(text)
    description = keys.pop("description", "") or (folder and (keys.get("summary") or _first_paragraph(body)))
    if not description:
        raise Refused("It needs a `description` in its front matter, or some text.")
    if not (name := _name(keys.pop("name", "")) or _name(folder)):
        raise Refused("Its front matter needs a `name` of letters, digits and hyphens.")
    occasions = (keys.pop(key, "") for key in ("when_to_use", "when-to-use"))
    return Skill(name, excerpt(" ".join([description, *occasions]), MAX_DESCRIPTION_CHARS), body.strip(), keys)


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


def _name(given: str) -> str:
    """A name in another script is kept, as far as a folder can have it."""
    if given.isascii():
        return slug(given)
    name = "".join(each if each.isprintable() and each not in "/\\" else "-" for each in given[:MAX_NAME_CHARS])
    return slug(name) if (name := name.strip(".~")).isascii() else name


def _split(text: str) -> tuple[dict[str, str], str]:
    """The keys of the front matter, and the body."""
    head = text[:MAX_FRONT_MATTER_CHARS]
    if not (opening := _OPENING.match(head)):
        return {}, text
    if not (closing := _CLOSING.search(head, opening.end())):
        raise Refused(f"Its front matter must end with a `---` line, within {MAX_FRONT_MATTER_CHARS:,} characters.")
    return _keys(text[opening.end() : closing.start()]), text[closing.end() :]


def _first_paragraph(body: str) -> str:
    """Without its markup. A text that has no paragraph gives its first heading."""
    from markdown_it import MarkdownIt

    found: dict[str, str] = {}
    for block, inline in pairwise(MarkdownIt().enable("table").parse(body[:_DESCRIBING_CHARS])):
        parts = (
            each.content if each.type in ("text", "code_inline") else " " * ("break" in each.type)
            for each in inline.children or ()
        )
        if words := "".join(parts).strip():
            found.setdefault(block.type, words)
    return found.get("paragraph_open") or found.get("heading_open", "")


def _keys(front_matter: str) -> dict[str, str]:
    loaded = _mapping(front_matter)
    if loaded is None:  # other runtimes take `description: Use when: ...`, which YAML forbids
        loaded = {}
        for found in _KEY.finditer(dedent(front_matter.replace("\xa0", " ").expandtabs(2))):
            value = found[2].partition("\n")[0] if found[1].lower() == "name" else found[2]
            loaded |= _mapping(found[0]) or {found[1]: _unquoted(value)}
    pairs = {key.lower(): value for key, value in loaded.items()}
    metadata = pairs.pop("metadata", None)
    pairs = (metadata if isinstance(metadata, dict) else {}) | pairs
    return {key: " ".join(_flat(value).split()) for key, value in pairs.items()}


def _mapping(text: str) -> dict[str, Any] | None:
    with suppress(yaml.YAMLError, RecursionError, ValueError, OverflowError):
        if isinstance(loaded := yaml.load(text, BaseLoader), dict):
            return loaded
    return None


def _unquoted(value: str) -> str:
    """A value that is not YAML, less the marks that were meant to make it so."""
    value = re.sub(r"\A[|>][+-]?\s", "", value.strip())
    return value[1:-1] if value[:1] in "\"'" and value[-1:] == value[:1] else value


def _flat(value: object) -> str:
    items = value if isinstance(value, list) else [value]
    return " ".join(dict.fromkeys(item for item in items if isinstance(item, str)))
