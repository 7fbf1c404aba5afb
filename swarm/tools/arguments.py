"""Models send numbers, lists and objects as text, and the other way round. The tool's schema says what was meant.

A value changes only if it does not fit as it is, and exactly one conversion does. The rest is left to the validator.
"""

import math
from typing import Any

import orjson

from swarm.tools.schemas import Schema, branches, resolved

_DEEPEST = 20
_WRAPPERS = ("arguments", "parameters", "properties", "args", "input")
_TYPES: dict[type, tuple[str, ...]] = {
    type(None): ("null",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    str: ("string",),
    list: ("array",),
    dict: ("object",),
}


def coerced(arguments: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """The arguments as the schema would have them."""
    known = schema.get("properties")
    if isinstance(known, dict) and known and len(arguments) == 1:
        ((name, inner),) = arguments.items()
        if name in _WRAPPERS and name not in known and isinstance(inner, dict):
            arguments = inner
    return _object(arguments, schema, schema, 0)


def _value(value: Any, schema: Any, root: Schema, depth: int) -> Any:
    if depth > _DEEPEST or not (options := branches(schema, root)):
        return value
    if not any(_fits(value, option) for option in options):
        conversions = [each for option in options for each in _conversions(value, option) if _fits(each, option)]
        if not conversions or any(each != conversions[0] for each in conversions):
            return value
        value = conversions[0]
    fitting = [option for option in options if _fits(value, option)]
    if len(fitting) == 1 and isinstance(value, dict):
        return _object(value, fitting[0], root, depth)
    if len(fitting) == 1 and isinstance(value, list):
        return [_value(item, fitting[0].get("items"), root, depth + 1) for item in value]
    return value


def _object(value: dict[str, Any], schema: Schema, root: Schema, depth: int) -> dict[str, Any]:
    properties = found if isinstance(found := schema.get("properties"), dict) else {}
    required = found if isinstance(found := schema.get("required"), list) else []
    fitted = {}
    for name, given in value.items():
        wanted = resolved(properties.get(name, schema.get("additionalProperties")), root)
        if given is None and name not in properties and schema.get("additionalProperties") is False:
            continue
        is_blank = given in (None, "", "null", "None")
        options = branches(wanted, root) if is_blank and name not in required else []
        if not options or any(_fits(given, option) for option in options):  # else it stands for "not given"
            fitted[name] = _value(given, wanted, root, depth + 1)
    return fitted


def _fits(value: Any, schema: Schema) -> bool:
    """By its type and its choices alone."""
    if isinstance(choices := schema.get("enum"), list):
        return value in choices
    if not (types := _types(schema)):
        return True
    is_whole = isinstance(value, float) and value.is_integer()
    return any(name in types for name in _TYPES[int if is_whole else type(value)])


def _types(schema: Schema) -> list[Any]:
    types = schema.get("type") or []
    return types if isinstance(types, list) else [types]


def _conversions(value: Any, schema: Schema) -> list[Any]:
    types = _types(schema)
    if isinstance(choices := schema.get("enum"), list):
        return [each for each in choices if str(each).casefold() == str(value).strip().casefold()]
    if isinstance(value, str):
        text = value.strip()
        try:
            parsed = orjson.loads(text.lower() if text.lower() in ("true", "false") else text)
        except orjson.JSONDecodeError:
            # "a, b" could be one item or two.
            return [[value]] if text and not text.startswith(("[", "{")) and not {",", "\n"} & set(text) else []
        if isinstance(parsed, float) and not (math.isfinite(parsed) and abs(parsed) < 2**53):
            return []  # digits would be lost
        return [parsed] if isinstance(parsed, list) or "array" not in types else [[value]]
    if "string" in types and isinstance(value, int) and not isinstance(value, bool):
        return [str(value)]  # not a fraction, as 1.10 has become 1.1 by now
    return [[value]] if value is not None and not isinstance(value, list) else []
