import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import BaseModel, TypeAdapter

from swarm.config.models import Model
from swarm.core.entries import Target
from swarm.models import replay
from swarm.models.structured import shape_of, with_schema
from tests.support.model import call, say
from tests.support.responses import unfolded

TOTAL = {"type": "object", "properties": {"total": {"type": "integer", "minimum": 1}}, "required": ["total"]}
SHAPE = TOTAL | {"properties": {"total": {"type": "integer"}}, "additionalProperties": False}
NAMED = {"name": "answer", "schema": SHAPE, "strict": True}
SENT = {
    "openai": ("response_format", {"type": "json_schema", "json_schema": NAMED}),
    "responses": ("text", {"format": {"type": "json_schema", **NAMED}}),
    "anthropic": ("output_config", {"format": {"type": "json_schema", "schema": SHAPE}}),
}


def sent(strict, api):
    return [request.body.get(SENT[api][0]) for request in strict.requests]


@pytest.mark.slow
def test_the_sdks_know_these_fields():
    from anthropic.types import OutputConfigParam
    from openai.types.responses import ResponseTextConfigParam
    from openai.types.shared_params import ResponseFormatJSONSchema

    kinds = ResponseFormatJSONSchema, ResponseTextConfigParam, OutputConfigParam
    for kind, (_, value) in zip(kinds, SENT.values(), strict=True):
        assert unfolded(TypeAdapter(kind).validate_python(value)) == value


def test_turns_carry_the_schema_and_the_rest_is_still_checked(site, strict, setup, api):
    setup(provider=api, structured_output=True)
    strict.thinks = True
    strict.on("add up", call("list_files"), say('{"total": 0}'), say("It must be positive."), say('{"total": 3}'))
    site.start()
    result = site.run("add up", output_schema=TOTAL, session="s")
    later = site.run("hello", session="s")
    assert (result["output"], result["data"], later["data"]) == ('{"total": 3}', {"total": 3}, None)
    form = SENT[api][1]
    assert sent(strict, api) == [form, form, None, form, None], "neither the critique nor the next task has it"
    rebuilt = list(replay.requests(site.entries(result["id"])))
    assert [each.body for each in rebuilt] == [each.raw for each in strict.requests]


def test_a_server_that_refuses_the_schema_is_asked_without_it_for_that_run(site, strict, setup, api):
    setup({"tools": []}, provider=api)
    refusal = 400, {"type": "invalid_request_error", "message": "Schema is too complex for compilation."}
    strict.refusal = lambda _, body: refusal if SENT[api][0] in body else None
    strict.on("add up", say('{"total": 3}'))
    site.start()
    assert [site.run("add up", output_schema=TOTAL)["data"] for _ in range(2)] == [{"total": 3}] * 2
    assert (len(strict.rejected), sent(strict, api)) == (2, [None, None])


def test_the_rest_of_a_cut_answer_is_asked_for_without_it(site, strict, setup):
    setup({"tools": []})
    strict.on("add up", say('{"total"', finish="length"), say(": 3}"))
    site.start()
    assert site.run("add up", output_schema=TOTAL)["data"] == {"total": 3}
    assert sent(strict, "openai") == [SENT["openai"][1], None]


def test_two_schemas_that_differ_are_not_sent(site, strict, setup):
    setup({"tools": [], "verify": {"schema": {"type": "object", "required": ["unit"]}}})
    strict.on("add up", say('{"total": 3, "unit": "kg"}'))
    site.start()
    assert site.run("add up", output_schema=TOTAL)["data"] and sent(strict, "openai") == [None]


@pytest.mark.parametrize(
    ("fields", "beside_tools", "alone"),
    [
        ({}, True, True),
        ({"provider": "anthropic"}, True, True),
        ({"base_url": "http://127.0.0.1:11434/v1"}, False, True),
        ({"structured_output": False}, False, False),
    ],
)
def test_only_the_vendors_get_it_beside_tools(fields, beside_tools, alone):
    model = Model.model_validate(fields)
    assert (model.takes_schema(beside_tools=True), model.takes_schema(beside_tools=False)) == (beside_tools, alone)


def body_for(schema, provider="openai", **options):
    return with_schema(Target("default", provider, "m", options), schema).options.get("body")


def test_the_models_own_body_is_kept():
    assert body_for(TOTAL, "anthropic", body={"output_config": {"effort": "low"}})["output_config"]["effort"] == "low"
    for own in {"response_format": {"type": "json_object"}}, {"response_format": None}:
        assert body_for(TOTAL, body=own) == own
    assert body_for(TOTAL, api="responses", body=(own := {"text": {"format": {"type": "text"}}})) == own
    assert body_for(TOTAL, "local") is None


def test_openai_is_strict_only_where_that_changes_no_answer():
    optional = TOTAL | {"required": []}
    assert body_for(optional)["response_format"]["json_schema"] == NAMED | {"schema": optional, "strict": False}
    assert body_for({"type": "array", "items": TOTAL}) is None
    assert body_for({"type": "object", "maximum": 10**30}) is None


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object"},
        TOTAL | {"required": ["other"]},
        TOTAL | {"additionalProperties": {"type": "string"}},
        TOTAL | {"properties": {"total": True}},
        TOTAL | {"anyOf": [{"required": ["a"]}]},
        {"type": "array"},
        {"type": "array", "items": [{"type": "string"}]},
        {"allOf": [TOTAL]},
        {"enum": [[1]]},
        {"$ref": "#"},
    ],
)
def test_a_schema_that_a_shape_would_cripple_has_none(schema):
    assert shape_of(schema) is None and body_for(schema, "anthropic") is None


def test_a_pydantic_models_schema_is_strict():
    class Line(BaseModel):
        title: str | None

    class Order(BaseModel):
        lines: list[Line]

    form = body_for(Order.model_json_schema())["response_format"]["json_schema"]
    title = {"anyOf": [{"type": "string"}, {"type": "null"}]}
    assert form["strict"] and form["schema"]["$defs"]["Line"]["properties"] == {"title": title}


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3)
        | st.dictionaries(st.sampled_from(["type", "enum", "$ref", "a"]), inner, min_size=1)
    ),
    max_leaves=8,
)


def schema_for(value):
    if isinstance(value, dict):
        return {"type": ["object", "null"], "properties": {key: schema_for(each) for key, each in value.items()}}
    if isinstance(value, list):
        return {"type": "array", "items": {"oneOf": list(map(schema_for, value))}, "maxItems": 3}
    return {"enum": [value, "other"], "description": "A choice."}


@settings(derandomize=True, max_examples=60)
@given(VALUES)
def test_a_shape_admits_the_answers_that_its_schema_describes(value):
    shape = shape_of(schema_for(value))
    assert Draft202012Validator(shape).is_valid(value) and not Draft202012Validator(shape).is_valid({"stray": 1})
    assert "oneOf" not in json.dumps(shape) and "maxItems" not in json.dumps(shape)
