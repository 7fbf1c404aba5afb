import json
from email.utils import formatdate
from pathlib import Path
from time import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.core.entries import encode
from swarm.models.anthropic import MessagesReader
from swarm.models.base import ModelError
from swarm.models.failures import failure_of, retry_after
from swarm.models.openai import ChatReader
from swarm.models.responses import ResponsesReader
from tests.support.strict import chunk, sse

WIRE = Path(__file__).parent / "wire"
READERS = {"openai": ChatReader, "anthropic": MessagesReader, "responses": ResponsesReader}
A, B = '{"x": 1}', '{"x": 2}'


def read(body, api="openai", piece=None):
    reader = READERS[api]("origin", lambda text: text.encode())
    for start in range(0, len(body), piece or len(body) or 1):
        reader.feed(body[start : start + (piece or len(body))])
    return reader.end()


def part(index=None, id=None, name=None, arguments=None):
    return {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize("api", ["openai", "anthropic"])
@pytest.mark.parametrize("piece", [None, 1, 7])
@pytest.mark.parametrize("saved", [bytes, lambda body: b"\xef\xbb\xbf: hello\r\n" + body.replace(b"\n", b"\r\n")])
def test_the_captured_replies_of_llama_cpp_parse(api, piece, saved):
    reply = read(saved((WIRE / f"{api}_tool_call.body").read_bytes()), api, piece)
    (call,) = reply.calls
    assert call.name == "get_weather" and len(call.id) == 32 and json.loads(call.arguments).keys() == {"city"}
    assert reply.tokens.input == 378 and reply.tokens.output > 0
    assert failure_of(400, json.loads((WIRE / f"{api}_overflow.body").read_bytes())).kind == "input_too_long"


BENT = {
    "two ids at index 0": ([part(0, "a", "f", A), part(0, "b", "f", B)], [A, B]),
    "two ids, no index": ([part(None, "a", "f", A), part(None, "b", "f", A)], [A, A]),
    "one id, two indexes": ([part(0, "x", "f", A), part(1, "x", "f", A)], [A, A]),
    "one id, one index": ([part(0, "x", "f", A), part(0, "x", "f", B)], [A, B]),
    "no id, no index": ([part(name="f", arguments=A), part(name="f"), part(arguments=B)], [A, B]),
    "interleaved": ([part(0, "a", "f"), part(1, "b", "f"), part(1, arguments=B), part("0", arguments=A)], [A, B]),
    "by id alone": ([part(0, "a", "f"), part(0, "b", "f"), part(0, "a", None, A), part(0, "b", None, B)], [A, B]),
    "all repeated": ([part(0, "a", "f", A[:3]), part(0, "a", "f", A[3:]), part(0, "a", "f", "")], [A]),
    "an id for each piece": ([part(0, "a", "f", A[:3]), part(0, "b", "", A[3:])], [A]),
    "an index for each piece": ([part(0, "a", "f", A[:3]), part(1, None, None, A[3:])], [A]),
    "late name and id": ([part(0, arguments=A), part(0, "a", "f")], [A]),
    "an object": ([part(0, 7, "f", {"x": 1})], [A]),
    "encoded twice": ([part(0, "a", "f", json.dumps(A))], [A]),
    "snapshots": ([part(0, "a", "f", A[:2]), part(0, arguments=A[:5]), part(0, arguments=A)], [A]),
    "whole again at the end": ([part(0, "a", "f", A[:2]), part(0, arguments=A[2:]), part(0, "a", "f", A)], [A]),
    "a placeholder": ([part(0, "a", "f", "{}"), part(0, arguments=A[:3]), part(0, arguments=A[3:])], [A]),
    "no function wrapper": ([{"name": "f", "arguments": A}, {}], [A]),
    "nested, not a snapshot": ([part(0, "a", "f", '{"x":'), part(0, arguments='{"x":1}}')], ['{"x":{"x":1}}']),
    "broken stays broken": ([part(0, "a", "f", '{"x": ')], ['{"x": ']),
    "ambiguous stays broken": ([part(0, "a", "f", A), part(0, arguments=B)], [A + B]),
}


@pytest.mark.parametrize(("parts", "arguments"), BENT.values(), ids=BENT)
@pytest.mark.parametrize("ending", [chunk("stop"), "[DONE]"])
def test_bent_calls_are_read_if_they_have_one_reading(parts, arguments, ending):
    reply = read(sse(*(chunk(tool_calls=[each]) for each in parts), ending))
    assert [(call.name, call.arguments) for call in reply.calls] == [("f", each) for each in arguments]


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_reply_that_is_not_streamed_is_read(api):
    message = {"content": [{"type": "text", "text": "hi"}], "tool_calls": [part(0, "x", "f", A)]}
    blocks = [{"type": "text", "text": "hi"}, {"type": "tool_use", "id": "x", "name": "f", "input": {"x": 1}}]
    body = {"choices": [{"message": message}]} if api == "openai" else {"type": "message", "content": blocks}
    reply = read(json.dumps(body, indent=1).encode(), api, piece=5)
    assert (reply.text, [json.loads(call.arguments) for call in reply.calls]) == ("hi", [{"x": 1}])


def test_a_character_split_between_events_is_joined():
    assert read(sse(chunk(content="\ud83d"), chunk("stop", content="\ude00\0"))).text == "😀\ufffd"


def test_reasoning_and_signatures_are_kept():
    signed = part(0, "a", "f", A) | {"extra_content": {"google": {"thought_signature": "s"}}}
    details = [chunk(reasoning_details=[{"type": "reasoning.text", "index": 0, "text": each}]) for each in "ab"]
    extras = read(sse(*details, chunk("stop", tool_calls=[signed]))).extras
    assert extras["message"]["reasoning_details"] == [{"type": "reasoning.text", "index": 0, "text": "ab"}]
    assert extras["calls"] == [signed["extra_content"]]


@pytest.mark.parametrize(
    ("api", "events", "kind"),
    [
        ("openai", [chunk(content="It sh")], "transient"),
        ("openai", [], "transient"),
        ("openai", [chunk(content="It sh"), {"error": {"code": 429, "message": "slow"}}], "rate_limit"),
        ("openai", [chunk("error", content="It sh"), "[DONE]"], "transient"),
        ("openai", [chunk(content="a"), '{"choices": [', chunk("stop")], "transient"),
        ("openai", [chunk("content_filter")], "refusal"),
        ("anthropic", [{"type": "error", "error": {"type": "overloaded_error"}}], "transient"),
        ("anthropic", [{"type": "message_delta", "delta": {"stop_reason": "refusal"}}], "refusal"),
        ("anthropic", [{"type": "message_start", "message": {}}], "transient"),
    ],
)
def test_a_fragment_is_never_a_reply(api, events, kind):
    with pytest.raises(ModelError) as caught:
        read(sse(*events), api)
    assert caught.value.kind == kind


WORDS = "choices delta tool_calls function name arguments id index content usage type text message content_block"
ITEMS = ("message", "function_call", "reasoning")
JSON = st.recursive(
    st.sampled_from([None, 0, 1.5, True, "", "x", "\ud800", "message", "content_block_start", "text", "tool_use"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS.split()), inner, max_size=4),
    max_leaves=10,
)


def completed(kind, fields):
    item = {"type": kind} | (fields if isinstance(fields, dict) else {"content": fields})
    return {"type": "response.completed", "response": {"output": [item]}}


EVENTS = JSON | JSON.map(lambda each: chunk(tool_calls=each)) | st.builds(completed, st.sampled_from(ITEMS), JSON)


@given(st.sampled_from(list(READERS)), st.lists(EVENTS, max_size=3))
def test_any_events_give_a_reply_that_can_be_journaled_or_a_classified_failure(api, events):
    try:
        reply = read(sse(*map(json.dumps, events), "[DONE]"), api)
    except ModelError:
        return
    assert encode(reply)[0] == "Reply"


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (429, {"code": "rate_limit_exceeded"}, "rate_limit"),
        (429, {"type": "insufficient_quota", "code": "credit_balance_exhausted"}, "billing"),
        (429, {"code": "organization_usage_limit_exceeded"}, "billing"),
        (400, {"message": "You have reached your specified API usage limits."}, "billing"),
        (429, {"message": "No.", "details": {"error_code": "enforced_spend_limit_reached"}}, "billing"),
        (429, {"message": "No.", "details": {"error_code": "contract_spend_limit_reached"}}, "billing"),
        (400, {"message": "Provider error", "metadata": {"raw": '{"error": "prompt is too long"}'}}, "input_too_long"),
        (429, {"message": "Provider error", "metadata": {"raw": {"error": {"type": "insufficient_quota"}}}}, "billing"),
        (413, "Request too large for model `m` on tokens per minute (TPM): Limit 8000, Requested 8200", "output_limit"),
        (402, "pay", "billing"),
        (401, "who", "key"),
        (400, {"message": "API key not valid. Please pass a valid API key."}, "key"),
        (529, {"type": "overloaded_error"}, "transient"),
        (500, {"type": "server_error", "message": "tools param requires --jinja flag"}, "request"),
        (429, {"code": "rate_limit_exceeded", "message": "Request too large for m (TPM): Limit 9"}, "input_too_long"),
        (400, "Input is too long for requested model.", "input_too_long"),
        (409, "again", "transient"),
        (404, {"message": "no such model"}, "request"),
        (413, {"type": "request_too_large"}, "input_too_long"),
        (400, {"message": "prompt is too long: 9 tokens > 8 maximum"}, "input_too_long"),
        (400, "maximum context length is 4096 tokens. You requested 512 output tokens", "input_too_long"),
        (400, "maximum context length is 4096 tokens. You requested 8192 output tokens", "output_limit"),
        (400, "max_tokens is too large: 8192", "output_limit"),
        (400, "max_tokens=8192 cannot be greater than max_model_len", "output_limit"),
        (400, "max_tokens: 8192 > 4096, which is the maximum", "output_limit"),
        (400, "input length and `max_tokens` exceed context limit", "output_limit"),
    ],
)
def test_failures_are_classified(status, error, kind):
    assert {failure_of(status, each).kind for each in ({"error": error}, error, [{"error": error}])} == {kind}


@pytest.mark.parametrize(
    ("status", "error", "diagnosis"),
    [
        (404, {"type": "not_found_error", "message": "model 'nope' not found"}, "no_such_model"),
        (404, {"code": "DeploymentNotFound", "message": "No such deployment."}, "no_such_model"),
        (400, {"message": "Model Not Exist"}, "no_such_model"),
        (400, {"message": "a/b is not a valid model ID"}, "no_such_model"),
        (404, {"message": "models/g-1.5 is not found for API version v1beta"}, "no_such_model"),
        (404, "404 page not found", "no_such_path"),
        (400, {"message": "registry.ollama.ai/library/m:latest does not support tools"}, "no_tools"),
        (500, {"message": "error parsing tool call: raw='{'"}, "bad_generation"),
        (400, {"message": "This model is only supported in v1/responses and not here."}, "needs_responses"),
        (503, {"message": "The model m is not found on this node. Try again."}, None),
    ],
)
def test_what_exactly_is_wrong_is_told_apart(status, error, diagnosis):
    assert failure_of(status, {"error": error}).diagnosis == diagnosis


def test_retry_after_is_read_in_each_form():
    assert retry_after({"retry-after-ms": "1500", "retry-after": "9"}) == 1.5
    assert retry_after({"retry-after": "0.25"}) == 0.25
    assert 60 < retry_after({"retry-after": formatdate(time() + 600, usegmt=True)}) <= 600
    assert [retry_after({"retry-after": each}) for each in ("soon", "nan", "-4")] == [None, None, 0]
