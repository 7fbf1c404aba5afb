import json
from types import SimpleNamespace

import pytest
from pydantic import TypeAdapter

from swarm.models.base import ModelError
from tests.models.test_reading import read
from tests.support import responses
from tests.support.model import Raw, call, say
from tests.support.strict import sse


def events(turn, thought="so"):
    request = SimpleNamespace(body={"model": "m"}, raw=b"", tokens=100, cached=64)
    calls = [(name, json.dumps(arguments)) for name, arguments in turn.calls]
    return [json.loads(each) for each in responses.stream(request, turn, thought, turn.text, calls)]


def test_the_strict_server_streams_what_the_sdk_reads():
    from openai.types.responses import ResponseStreamEvent

    adapter = TypeAdapter(ResponseStreamEvent)
    for event in events(say("Looking.") + call("f", x=1)) + events(say("It wa", finish="length")):
        assert adapter.validate_python(event).type == event["type"]


def test_the_sdk_knows_every_field_of_a_conversation_with_reasoning(site, strict, setup):
    body = {"reasoning_effort": "low", "verbosity": "low", "stream_options": None, "temperature": 1}
    setup({"budget": {"iterations": 2}}, provider="responses", body=body)
    strict.thinks = "always"
    strict.on("go", say("Looking.") + call("list_files") + call("recall"))
    site.start()
    assert site.run("go")["status"] == "exhausted"
    last = strict.requests[-1].body
    assert responses.type_fault(last) is None
    assert responses.type_fault(last | {"max_tokens": 1}) and responses.type_fault(last | {"store": "perhaps"})
    assert (last["store"], last["reasoning"], last["text"]) == (False, {"effort": "low"}, {"verbosity": "low"})
    turn = ["reasoning", "message", "function_call", "function_call", "function_call_output", "function_call_output"]
    assert [item["type"] for item in last["input"]] == ["message", "message", *turn, "message", *turn, "message"]
    assert last["input"][3]["phase"] == "commentary"
    assert len({request.body["prompt_cache_key"] for request in strict.requests}) == 1


@pytest.mark.parametrize("piece", [None, 1, 7])
def test_a_reply_is_made_of_whole_items(piece):
    reply = read(sse(*events(say("Looking.") + call("f", x=1))), "responses", piece)
    assert (reply.text, [(each.name, each.arguments) for each in reply.calls]) == ("Looking.", [("f", '{"x": 1}')])
    assert (reply.tokens.input, reply.tokens.cached, reply.tokens.output) == (100, 64, 10)
    assert reply.extras["items"][0]["encrypted_content"] != "unfinished"


def test_a_response_that_is_not_streamed_is_read():
    assert read(json.dumps(events(say("Hello."))[-1]["response"]).encode(), "responses").text == "Hello."


def test_commentary_is_not_part_of_the_final_answer():
    *_, ended = events(say("It is 12."))
    commentary = events(say("Adding up.") + call("f"))[-1]["response"]["output"][1]
    ended["response"]["output"].insert(1, commentary)
    assert read(sse(ended), "responses").text == "It is 12."
    ended["response"]["output"].pop()
    assert "commentary" in read(sse(ended), "responses").flaw


def test_a_call_that_was_cut_is_dropped():
    turn = call("f", x=1)
    turn.finish = "length"
    reply = read(sse(*events(turn)), "responses")
    assert reply.cut and not reply.calls and reply.extras is None


def test_reasoning_that_came_only_as_an_id_is_not_handed_back(site, strict, setup):
    bare = events(call("list_files"))[-1]
    del bare["response"]["output"][0]["encrypted_content"]
    setup(provider="responses")
    strict.on("go", Raw(sse(bare)), say("done"))
    site.start()
    assert site.run("go")["output"] == "done"


def failed(code):
    return {"type": "response.failed", "response": {"status": "failed", "error": {"code": code, "message": "no"}}}


@pytest.mark.parametrize(
    ("last", "kind"),
    [
        (failed("server_error"), "transient"),
        (failed("rate_limit_exceeded"), "rate_limit"),
        (failed("context_length_exceeded"), "input_too_long"),
        (failed("insufficient_quota"), "billing"),
        (failed("bio_policy"), "refusal"),
        ({"type": "error", "code": "rate_limit_exceeded", "message": "slow", "sequence_number": 9}, "rate_limit"),
        (events(say("", finish="content_filter"))[-1], "refusal"),
        ({"type": "response.in_progress"}, "transient"),
        ("[DONE]", "transient"),
    ],
)
def test_a_response_that_does_not_complete_is_a_failure(last, kind):
    with pytest.raises(ModelError) as caught:
        read(sse(*events(say("It sh"))[:-1], last), "responses")
    assert caught.value.kind == kind
