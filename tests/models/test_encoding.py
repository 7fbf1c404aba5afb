import asyncio
import hashlib
import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from swarm.agent.act import abandon
from swarm.core.conversation import Conversation
from swarm.core.entries import Begun, Call, Compressed, Message, Reply, Setup, Started, Target, ToolResult, Waiting
from swarm.features.compression import shrink
from swarm.features.delegation.delegate import delegate
from swarm.models.adapters import encoder_for
from swarm.models.base import REVISION
from swarm.tools.registry import Toolbox
from tests.support.responses import responses_fault, sealed, unfolded
from tests.support.strict import anthropic_fault, openai_fault
from tests.support.thinking import bound_signature, signature

SETUP = Setup("Be brief.", [{"name": "f", "description": "Do.", "parameters": {"type": "object"}}], "")
THINKING = {"type": "thinking", "thinking": "", "signature": signature("m", "")}
EXTRAS = [
    None,
    {"origin": "anthropic/m", "blocks": [THINKING, {"type": "text", "text": "so"}, THINKING, {"type": "tool_use"}]},
    {"origin": "anthropic/other", "blocks": [THINKING | {"signature": "foreign"}]},
    {"origin": "openai/other", "message": {"reasoning_content": "other thinks"}},
    {
        "origin": "responses/m",
        "items": [
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": sealed("m", "rs_1")},
            {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"text": "so"}]},
            {"type": "function_call", "id": "fc_1"},
        ],
    },
]
RECEIVERS = [
    (Target("a", "openai", "m"), openai_fault),
    (Target("a", "openai", "m", {"strict_roles": True}), lambda body: openai_fault(body, strict_roles=True)),
    (Target("a", "anthropic", "m"), anthropic_fault),
    (Target("a", "openai", "m", {"api": "responses"}), responses_fault),
]
TEXT = st.sampled_from(["", " \n", "hello", 'é"\\😀', "long " * 100])
CALL = st.builds(
    Call,
    st.sampled_from(["", "x", "call_0001", "a.b:c", "y" * 60]),
    st.sampled_from(["f", "", "no such.tool"]),
    st.sampled_from(["{}", "", '{"a": ', "[]", ' {"a": 1e400}', '{"a": 123456789012345678901234567890}']),
)
REPLY = st.builds(
    Reply,
    TEXT,
    st.lists(CALL, max_size=3),
    cut=st.booleans(),
    extras=st.sampled_from(EXTRAS),
    notice=st.sampled_from([None, "[swarm] Hurry."]),
)
MOVES = st.lists(
    st.tuples(st.sampled_from(["begin", "steer", "start", "wait", "compress", *["reply", "result"] * 3]), TEXT, REPLY),
    max_size=16,
)


def close_open_calls(conversation, record):
    run = SimpleNamespace(conversation=conversation, record=record, fit=lambda result: result)
    run.harness = SimpleNamespace(toolbox=Toolbox([delegate]))
    if conversation.turn:
        asyncio.run(abandon(run, "its run ended first"))


def journal_of(moves, opening=(), answered=lambda conversation, reply: reply):
    """The moves that swarm could have made in this order, as entries."""
    entries, conversation = list(opening), Conversation(opening)

    def record(entry):
        entries.append(entry)
        conversation.apply(entry)

    record(Begun("r", "the task"))
    for number, (move, text, reply) in enumerate(moves):
        pending = [each.call.id for each in conversation.open_calls]
        if move == "begin":
            close_open_calls(conversation, record)
            record(Begun(f"r{number}", text))
        elif move == "steer":
            record(Message(text, "steer"))
        elif pending:
            id = pending[number % len(pending)]
            result = ToolResult(id, text, "error" if reply.cut else None)
            record({"start": Started(id), "wait": Waiting(id, "child")}.get(move, result))
        elif move == "compress":
            cut = shrink.choose(conversation, shrink.size_of(conversation.messages), len(text) * 4, recall=True)
            record(Compressed(cut.stubs, "summary" if reply.cut else None, len(reply.calls), text))
        else:
            conversation.make_ids_unique(reply.calls)
            record(answered(conversation, reply))
    return entries


@given(MOVES)
def test_no_request_fails_the_prefix_check(moves):
    def thought_out(conversation, reply):
        encoder = encoder_for(conversation.target, conversation.setup)
        encoder.catch_up(conversation)
        body = json.loads(encoder.request(reply.notice, 500, tools=True).body)
        assert anthropic_fault(body) is None
        blocks = [THINKING | {"signature": bound_signature(body, "")}, {"type": "text", "text": reply.text}]
        return replace(reply, extras={"origin": "anthropic/m", "blocks": blocks})

    entries = journal_of(moves, [SETUP, Target("a", "anthropic", "m", revision=REVISION)], thought_out)
    close_open_calls(conversation := Conversation(entries), conversation.apply)
    thought_out(conversation, Reply(""))
    conversation.apply(replace(SETUP, system="Be kind."))
    thought_out(conversation, Reply(""))


@given(MOVES, st.sampled_from([None, "[swarm] Hurry."]))
def test_any_prefix_of_any_journal_gives_a_request_that_strict_providers_accept(moves, notice):
    entries = journal_of(moves)
    growing, generation = Conversation(), None
    for length, entry in enumerate(entries, 1):
        conversation = Conversation(entries[:length])
        close_open_calls(conversation, conversation.apply)
        growing.apply(entry)
        if generation != growing.generation:
            generation, kept = growing.generation, [encoder_for(target, SETUP) for target, _ in RECEIVERS]
        for (target, fault_in), old in zip(RECEIVERS, kept, strict=True):
            encoder = encoder_for(target, SETUP)
            encoder.catch_up(conversation)
            request = encoder.request(notice, 500, tools=True)
            assert fault_in(json.loads(request.body)) is None
            assert request.digest == hashlib.sha256(request.body).hexdigest()
            if not growing.turn:
                old.catch_up(growing)
                assert old.request(notice, 500, tools=True) == request


def body_for(api, max_output=4000, tools=True, **options):
    reply = Reply("so", [Call("a", "f", "{}"), Call("b", "f", "{")], extras=EXTRAS[1])
    results = ToolResult("a", ""), ToolResult("b", "bad", "invalid")
    encoder = encoder_for(Target("a", api, "m", options), SETUP)
    encoder.catch_up(Conversation([Begun("r", "go"), reply, *results, Message("faster", "steer")]))
    return json.loads(encoder.request("notice", max_output, tools=tools).body)


@pytest.mark.slow
@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_the_vendors_types_accept_our_requests_and_know_every_field(api):
    if api == "openai":
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Params
    else:
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as Params
    adapter = TypeAdapter(Params)
    for body in (body_for(api), body_for(api, tools=False, cache="1h", limit_key="max_completion_tokens")):
        assert unfolded(adapter.validate_python(body)) == body  # an unknown field would have been dropped
    body["messages"][1]["role"] = "nobody"
    with pytest.raises(ValueError, match="nobody"):
        unfolded(adapter.validate_python(body))


def test_thinking_returns_in_its_place_and_its_budget_stays_under_a_lowered_limit():
    kinds = [block["type"] for block in body_for("anthropic")["messages"][1]["content"]]
    assert kinds == ["thinking", "text", "thinking", "tool_use", "tool_use"]
    fields = {"thinking": {"type": "enabled", "budget_tokens": 3000}}
    sent = [body_for("anthropic", limit, body=fields).get("thinking", {}) for limit in (4000, 3000, 900)]
    assert [each.get("budget_tokens") for each in sent] == [3000, 1500, None]
