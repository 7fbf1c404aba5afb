"""Giving an answer's schema to a provider's own structured output.

The providers enforce only a part of JSON Schema, so they get the answer's shape. swarm still checks the whole schema.
"""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson

from swarm.core.entries import Target
from swarm.core.schema import Schema
from swarm.core.text import Json

_NAME = "answer"
_MOST_LEVELS = 20
_DEFINITIONS = ("$defs", "definitions")
_REFERENCE = re.compile(r"#/(\$defs|definitions)/[\w.-]+")
_KINDS = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string"}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")  # that all know
# These may call for a key or an item that the shape would not allow.
_BEYOND_SHAPE = {"allOf", "if", "patternProperties", "prefixItems", "minProperties", "$dynamicRef"}
_BEYOND_SHAPE |= {"dependentRequired", "dependentSchemas", "dependencies", "unevaluatedProperties"}


class _NoShape(Exception):
    """The schema allows answers that the providers' part of JSON Schema cannot describe."""


def with_schema(target: Target, schema: Schema) -> Target:
    """A target whose requests ask for such an answer. The same target if they cannot, or if its `body` has a say."""
    body: Json = target.options.get("body", {})
    added: Json | None = None
    with suppress(orjson.JSONEncodeError):  # of a number that no journal could hold
        if target.provider == "anthropic" and (shape := shape_of(schema)):
            added = _within(body, "output_config", {"type": "json_schema", "schema": shape})
        elif target.provider == "openai" and (named := _for_openai(schema)):
            if target.options.get("api") == "responses":
                added = _within(body, "text", {"type": "json_schema", **named})
            elif "response_format" not in body:
                added = {"response_format": {"type": "json_schema", "json_schema": named}}
        if added:
            return replace(target, options=target.options | {"body": body | orjson.loads(orjson.dumps(added))})
    return target


def shape_of(schema: Schema) -> Schema | None:
    """Types, keys and choices, with no keys but those that are named. Bounds and patterns are left out."""
    try:
        shape = _shape(schema, 0)
        for key in filter(schema.__contains__, _DEFINITIONS):
            shape[key] = {name: _shape(each, 0) for name, each in schema[key].items()}
    except (_NoShape, AttributeError, TypeError):  # the last two for an older dialect, or a schema that is `true`
        return None
    return shape


def _within(body: Json, field: str, form: Json) -> Json | None:
    others = body.get(field, {})
    return {field: others | {"format": form}} if isinstance(others, dict) and "format" not in others else None


def _for_openai(schema: Schema) -> Json | None:
    """It takes only an object. Strict mode would make optional keys required, so those are only guided."""
    if schema.get("type") != "object" or "anyOf" in schema or "oneOf" in schema:
        return None
    shape = shape_of(schema)
    is_strict = shape is not None and _requires_all(shape)
    return {"name": _NAME, "schema": shape if is_strict else schema, "strict": is_strict}


def _requires_all(shape: Schema) -> bool:
    named = [each for key in ("properties", *_DEFINITIONS) for each in shape.get(key, {}).values()]
    parts = [*named, *shape.get("anyOf", ()), *([shape["items"]] if "items" in shape else ())]
    return set(shape.get("required", ())) == set(shape.get("properties", ())) and all(map(_requires_all, parts))


def _shape(part: Schema, level: int) -> Schema:
    if level > _MOST_LEVELS or _BEYOND_SHAPE & part.keys():
        raise _NoShape
    ways = [key for key in ("$ref", "anyOf", "oneOf", "properties") if key in part]
    if ways[1:]:
        raise _NoShape
    if "$ref" in part:  # it may have nothing beside it
        if not _REFERENCE.fullmatch(part["$ref"]):
            raise _NoShape
        return {"$ref": part["$ref"]}
    if "const" in part or "enum" in part:
        choices = _literals([part["const"]] if "const" in part else part["enum"])
    elif alternatives := part.get("anyOf") or part.get("oneOf"):
        choices = [_shape(each, level + 1) for each in alternatives]
    else:
        kinds = part.get("type") or ()
        choices = [_of_type(kind, part, level) for kind in ([kinds] if isinstance(kinds, str) else kinds)]
    if not choices:
        raise _NoShape
    shape = choices[0] if len(choices) == 1 else {"anyOf": choices}
    return shape | {"description": part["description"]} if "description" in part and "$ref" not in shape else shape


def _literals(values: list[Any]) -> list[Schema]:
    by_kind: dict[str, list[Any]] = {}
    for value in values:
        if type(value) not in _KINDS:
            raise _NoShape
        by_kind.setdefault(_KINDS[type(value)], []).append(value)
    return [{"type": kind} | ({} if kind == "null" else {"enum": each}) for kind, each in by_kind.items()]


def _of_type(kind: str, part: Schema, level: int) -> Schema:
    if kind == "object":
        named, required = part.get("properties"), part.get("required", [])
        if not named or part.get("additionalProperties", False) is not False or set(required) - named.keys():
            raise _NoShape
        properties = {name: _shape(each, level + 1) for name, each in named.items()}
        return {"type": kind, "properties": properties, "required": required, "additionalProperties": False}
    if kind == "array":
        return {"type": kind, "items": _shape(part.get("items", {}), level + 1)}
    return {"type": kind} | ({"format": part["format"]} if kind == "string" and part.get("format") in _FORMATS else {})
