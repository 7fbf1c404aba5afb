"""Writes configuration.md and agents.schema.json from the configuration's models. `make docs` runs it."""

import json
import re
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from swarm.config.base import Section, parse_seconds

# Reading each key's docstring from the source would add a tenth of a second to every start, so only this does it.
Section.model_config["use_attribute_docstrings"] = True
Config = import_module("swarm.config.root").Config

HERE = Path(__file__).parent
INTRODUCTION = """\
# Configuration

<!-- `make docs` writes this page from the models in swarm/config/. -->

`--config` or `SWARM_CONFIG` names the file; by default it is `./agents.yaml`, then `~/.config/swarm/agents.yaml`.
`swarm init` writes one, `swarm check` validates it, and `swarm reload` applies a change to a running daemon.

- An unknown or duplicate key is an error that gives the line. A key with no value takes its default.
- `${NAME}` reads an environment variable, or else a systemd credential of that name, or else a line of the
  `.env` beside the file, which the file tools and sandboxes cannot reach. `$${NAME}` is that text itself.
- Relative paths are relative to the file.
- A *time* is seconds, or text such as `90s`, `30m` or `1h30m` (also `ms`, `d` and `w`).
- A list of one item needs no brackets. A *secret* is masked in tasks, tool output and logs.
- The file may be UTF-8 or UTF-16, and has at most 1 MB, 40 levels and 100,000 values.

[agents.schema.json](agents.schema.json) gives editors completion. With the YAML language server, start the file with
`# yaml-language-server: $schema=<path to it>`.
"""
_TIME = {"type": "string", "format": "time-span", "pattern": r"^\s*\d"}
_ALSO = [{"type": "null"}, {"type": "string", "pattern": r"\$\{\w+\}"}]
_SHORTHANDS = ("Backend", "Broker", "MailServer")  # sections that may be given as one word or URL
_WORDS = {"string": "text", "boolean": "true or false", "object": "mapping"}
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_FORMATS = {"password": "secret", "path": "path", "time-span": "time"}


class AsWritten(GenerateJsonSchema):
    """Describes what people write, which the validators convert before the fields' own types apply."""

    def function_before_schema(self, schema):
        inner = super().function_before_schema(schema)
        function = schema["function"]["function"]
        if function is parse_seconds:
            return {"anyOf": [_TIME, inner]}
        if function.__name__ == "_edges":
            return {"anyOf": [inner, inner["items"], {"type": ["string", "array"], "items": {"type": "string"}}]}
        if inner.get("type") == "array":
            return {"anyOf": [inner, inner["items"]]}
        if function.__name__ in ("_rule", "_text", "_address", "str"):
            return {"anyOf": [inner, {"type": ["string", "number", "boolean"]}]}
        return inner

    def field_title_should_be_set(self, schema):
        return False

    def default_schema(self, schema):
        return self.generate_inner(schema["schema"])


def sections() -> dict:
    schema = Config.model_json_schema(schema_generator=AsWritten)
    del schema["description"]
    return schema


def json_schema() -> str:
    schema = sections()
    schema["properties"]["mcpServers"]["additionalProperties"] = {"type": "object"}  # in other programs' keys
    for section in (schema, *schema["$defs"].values()):
        for key, field in section.get("properties", {}).items():
            about = {"description": field.pop("description")} if "description" in field else {}
            section["properties"][key] = about | {"anyOf": [field, {"$ref": "#/$defs/unset"}]}
        if section.get("title") in _SHORTHANDS:
            section["type"] = ["object", "string", "array"]
        elif section is not schema and "properties" in section:
            section["type"] = ["object", "null"]
    schema["$defs"]["unset"] = {"anyOf": _ALSO}
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "swarm's agents.yaml"}
    return json.dumps(head | schema | head, indent=1, ensure_ascii=False) + "\n"


def page() -> str:
    schema = sections()
    return INTRODUCTION + "".join(_tables(Config, schema, "", schema["$defs"], {}))


def _tables(model: type[BaseModel], section: dict, path: str, known: dict, shown: dict) -> Iterator[str]:
    """The table of one section, then those of the sections below it that have none yet."""
    yield f"\n## {f'`{path}`' if path else 'Top level'}\n\n| key | type | default | meaning |\n|---|---|---|---|\n"
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    below = []
    for key in sorted(fields):
        field = section["properties"][key]
        kind, about = _kind(field), field.get("description", "")
        if inner := _model_in(fields[key].annotation):
            if inner not in shown:
                shown[inner] = f"{path}.{key}".lstrip(".") + (".<name>" if "additionalProperties" in field else "")
                below.append(inner)
            anchor = re.sub(r"[^\w]", "", shown[inner])
            kind = f"[{'sections by name' if 'additionalProperties' in field else 'section'}](#{anchor})"
        cells = f"`{key}`", kind, _default(fields[key], kind), " ".join(about.split())
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"
    for inner in below:
        # pydantic prefixes the names that several modules use.
        ours = next(each for name, each in known.items() if name.rpartition("__")[2] == inner.__name__
                    and set(each["properties"]) == {f.alias or n for n, f in inner.model_fields.items()})  # fmt: skip
        yield from _tables(inner, ours, shown[inner], known, shown)


def _model_in(annotation: object) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, getattr(annotation, "__args__", ()))), None)


def _kind(field: dict) -> str:
    if options := [each for each in field.get("anyOf", ()) if each.get("type") != "null"]:
        kinds = list(dict.fromkeys(map(_kind, options)))
        return kinds[0] if kinds[0] == "time" or kinds[0].startswith("list") else " or ".join(filter(None, kinds))
    if "enum" in field or "const" in field:
        return ", ".join(f"`{str(value).lower()}`" for value in field.get("enum") or [field["const"]])
    if field.get("type") == "array":
        return "list"
    kind = field.get("type", "any")
    return "" if isinstance(kind, list) else _FORMATS.get(field.get("format")) or _WORDS.get(kind, kind)


def _default(field: FieldInfo, kind: str) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    value = value.get_secret_value() if isinstance(value, SecretStr) else value
    if value in (None, "", [], (), {}) or _model_in(field.annotation):
        return ""
    if kind == "time":
        return next((f"`{value // size:g}{unit}`" for unit, size in _UNITS.items() if value % size == 0), f"`{value}`")
    is_plain = isinstance(value, str | Path) and "\n" not in str(value)
    return f"`{value if is_plain else json.dumps(value)}`"


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else HERE
    (folder / "configuration.md").write_text(page())
    (folder / "agents.schema.json").write_text(json_schema())
