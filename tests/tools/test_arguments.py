import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.tools.arguments import coerced
from swarm.tools.schemas import acceptable

TEXTS = {"type": "array", "items": {"type": "string"}}
POINT = {"type": "object", "properties": {"x": {"type": "number"}}}
LEFT_OUT = object()


@pytest.mark.parametrize(
    ("schema", "given", "taken"),
    [
        (TEXTS, '["a", 1]', ["a", "1"]),
        (TEXTS, "a", ["a"]),
        (TEXTS, "4471", ["4471"]),
        (TEXTS, "a, b", "a, b"),
        (TEXTS, '["a"', '["a"'),
        ({"type": "integer"}, " 5", 5),
        ({"type": "integer"}, "5.5", "5.5"),
        ({"type": "integer"}, "9" * 30, "9" * 30),
        ({"type": "integer"}, "", LEFT_OUT),
        ({"type": "integer"}, None, LEFT_OUT),
        ({"type": "boolean"}, "False", False),
        ({"type": "boolean"}, "perhaps", "perhaps"),
        ({"type": "string"}, 4471, "4471"),
        ({"type": "string"}, 1.1, 1.1),
        ({"type": "string"}, '["a"]', '["a"]'),
        ({"type": "string"}, "null", "null"),
        ({"enum": ["add", "remove"]}, "Add ", "add"),
        ({"enum": ["a", "A"]}, " a", " a"),
        ({"anyOf": [{"type": "string"}, {"type": "integer"}]}, "5", "5"),
        ({"anyOf": [TEXTS, {"type": "integer"}]}, "5", "5"),
        ({"anyOf": [{"$ref": "#/$defs/point"}, {"type": "null"}]}, '{"x": "1.5"}', {"x": 1.5}),
        ({"type": "array", "items": POINT}, {"x": 1}, [{"x": 1}]),
    ],
)
def test_a_value_changes_only_if_it_has_one_reading(schema, given, taken):
    found = coerced({"v": given}, {"properties": {"v": schema}, "$defs": {"point": POINT}})
    assert json.dumps(found) == json.dumps({} if taken is LEFT_OUT else {"v": taken})


VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1.5, "", "5", "true", "null", "[1]", "a"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("vx"), inner),
    max_leaves=5,
)
TYPES = st.sampled_from(["string", "integer", "number", "boolean", "null", "array", "object"])
SCHEMAS = st.recursive(
    st.builds(dict, type=TYPES) | st.just({}),
    lambda inner: (
        st.builds(dict, type=st.just("array"), items=inner)
        | st.builds(dict, anyOf=st.lists(inner, min_size=1, max_size=2))
        | st.builds(dict, type=st.just("object"), properties=st.dictionaries(st.sampled_from("vx"), inner))
    ),
    max_leaves=4,
)


@given(SCHEMAS, VALUES)
def test_what_is_valid_stays_as_it_is(schema, value):
    whole = {"type": "object", "properties": {"v": schema}}
    found = coerced({"v": value}, whole)
    assert json.dumps(found) == json.dumps({"v": value}) or not jsonschema.Draft202012Validator(whole).is_valid(
        {"v": value}
    )


def test_choices_at_the_root_become_one_object():
    by_id = {"properties": {"kind": {"const": "id"}, "id": {"type": "integer"}}, "required": ["kind", "id"]}
    by_name = {"properties": {"kind": {"const": "name"}, "names": {"type": "array"}}, "required": ["kind", "names"]}
    flat = acceptable({"oneOf": [by_id, {"$ref": "#/$defs/name"}], "$defs": {"name": by_name}})
    assert flat["properties"] == {
        "kind": {"anyOf": [{"const": "id"}, {"const": "name"}]},
        "id": {"type": "integer"},
        "names": {"type": "array", "items": {}},
    }
    assert (flat["type"], flat["required"], flat["description"]) == ("object", ["kind"], "Give id, or names.")
    assert acceptable({"allOf": [by_id, by_name]})["required"] == ["kind", "id", "names"]


@pytest.mark.parametrize("schema", [{"$ref": "#"}, {"anyOf": [{"$ref": "#"}] * 9}, {"allOf": 5, "required": [[]]}])
def test_a_schema_that_makes_no_sense_still_gives_an_object(schema):
    assert acceptable(schema) == {"type": "object", "properties": {}}
    assert coerced({"v": "1"}, {"properties": {"v": schema}} | schema) == {"v": "1"}
