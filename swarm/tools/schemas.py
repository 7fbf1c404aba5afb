"""The JSON Schemas of tools' parameters, and what hosted APIs demand of them."""

from typing import Any

Schema = dict[str, Any]
_CHOICES = ("anyOf", "oneOf")
_NOT_AT_THE_ROOT = (*_CHOICES, "allOf", "enum", "const", "not", "$ref", "if", "then", "else")
_HOLD_SCHEMAS = ("items", "prefixItems", "additionalProperties", "allOf", *_CHOICES)
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_DEEPEST = 8  # of references and choices within each other
_MOST_BRANCHES = 50


def resolved(schema: Any, root: Schema) -> Schema:
    """A schema with its reference followed. An invalid schema or a broken reference allows anything."""
    for _ in range(_DEEPEST):
        if not isinstance(schema, dict):
            return {}
        if not isinstance(reference := schema.get("$ref"), str):
            return schema
        target: Any = root if reference.startswith("#") else None
        for step in reference.split("/")[1:]:
            target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        beside = {key: value for key, value in schema.items() if key != "$ref"}
        schema = target | beside if isinstance(target, dict) else beside
    return {}


def branches(schema: Any, root: Schema) -> list[Schema]:
    """The schemas of which a value must fit one."""
    found: list[Schema] = []
    pending = [schema]
    for _ in range(_MOST_BRANCHES):
        if not pending:
            return found
        each = resolved(pending.pop(0), root)
        if choices := _listed(each, *_CHOICES):
            pending += choices
        else:
            found.append(each)
    return [{}]


def acceptable(schema: Schema) -> Schema:
    """One plain object at the root, and `items` in every array. One tool's schema would otherwise fail every request.

    It may allow more than the original, so the tool must still check its arguments.
    """
    flat = _flattened(schema, schema, [_MOST_BRANCHES]) if schema.keys() & _NOT_AT_THE_ROOT else schema
    return dict(_with_items({"properties": {}, **flat, "type": "object"}))


def _flattened(schema: Any, root: Schema, budget: list[int]) -> Schema:
    schema = resolved(schema, root)
    budget[0] -= 1
    always, choices = (
        [_flattened(each, root, budget) for each in _listed(schema, *keys) if budget[0] > 0]
        for keys in (("allOf",), _CHOICES)
    )
    variants: dict[str, list[Any]] = {}
    for part in (schema, *always, *choices):
        for name, variant in part["properties"].items() if isinstance(part.get("properties"), dict) else ():
            if variant not in variants.setdefault(name, []):
                variants[name].append(variant)
    needs = [_listed(each, "required") for each in choices]
    required = [name for part in (schema, *always) for name in _listed(part, "required")]
    required += [name for name in (needs[0] if needs else ()) if all(name in each for each in needs)]
    flat = {key: value for key, value in schema.items() if key not in (*_NOT_AT_THE_ROOT, "required")}
    flat["properties"] = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in variants.items()}
    if names := list(dict.fromkeys(name for name in required if isinstance(name, str))):
        flat["required"] = names
    if all(ways := [" and ".join(str(name) for name in each if name not in names) for each in needs]) and ways:
        flat["description"] = f"{flat.get('description', '')} Give {', or '.join(dict.fromkeys(ways))}.".strip()
    return flat


def _with_items(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return [_with_items(each) for each in schema] if isinstance(schema, list) else schema
    fixed = dict(schema)
    for key, value in schema.items():
        if key in _HOLD_SCHEMAS:
            fixed[key] = _with_items(value)
        elif key in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            fixed[key] = {name: _with_items(each) for name, each in value.items()}
    if schema.get("type") == "array" or "array" in _listed(schema, "type"):
        fixed.setdefault("items", {})
    return fixed


def _listed(schema: Schema, *keys: str) -> list[Any]:
    return [each for key in keys if isinstance(schema.get(key), list) for each in schema[key]]
