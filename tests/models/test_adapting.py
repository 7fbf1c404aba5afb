"""Where an error says how a request must differ, swarm changes it and remembers."""

import json

import pytest

from tests.support import vendors
from tests.support.model import call, say
from tests.support.strict import error, openai_fault


def sent(strict):
    return [(request.api, request.body.get("reasoning_effort")) for request in strict.requests]


def run_twice(site, strict):
    strict.on("go", call("list_files"), say("done"))
    site.start()
    assert [site.run("go")["output"] for _ in range(2)] == ["done", "done"]


def test_a_gateway_to_openai_is_moved_to_responses(site, strict, setup, caplog):
    setup(model="gpt-6-astra")
    strict.refusal = vendors.openai_refusal
    run_twice(site, strict)
    assert sent(strict) == [("responses", None)] * 4 and len(strict.rejected) == 2
    assert '`api: "responses"`' in caplog.text


def test_runs_that_are_refused_together_all_go_on(site, strict, setup):
    setup(model="gpt-6-astra")
    strict.refusal = vendors.openai_refusal
    site.start()
    ids = [site.submit("hello") for _ in range(20)]
    assert {site.wait(id)["status"] for id in ids} == {"completed"}


@pytest.mark.parametrize("changes", [{}, {"api": "chat"}])
def test_without_responses_reasoning_is_turned_off(site, strict, setup, changes):
    setup(model="gpt-6-luna", **changes)
    strict.refusal = lambda api, body: (404, "Not Found") if api == "responses" else vendors.openai_refusal(api, body)
    run_twice(site, strict)
    assert sent(strict) == [("openai", "none")] * 4


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"api": "chat", "body": {"reasoning_effort": "low"}}, "Set models.default.api to `responses`"),
        ({"output_field": "max_tokens"}, "remove models.default.output_field"),
        ({"api": "responses"}, "set models.default.api to `chat`"),
    ],
)
def test_a_key_that_the_user_has_set_is_named_and_not_overridden(site, strict, setup, changes, told):
    setup(model="gpt-6-luna", **changes)
    strict.refusal = lambda api, body: (404, "Not Found") if api == "responses" else vendors.openai_refusal(api, body)
    site.start()
    assert told in site.run("go")["reason"] and not strict.requests


@pytest.mark.parametrize(
    ("api", "field", "refusal"),
    [
        ("openai", "max_tokens", {"message": "Unsupported parameter: 'max_tokens' is not supported with this model."}),
        ("openai", "stream_options", {"message": "Unrecognized request argument supplied: stream_options"}),
        (
            "responses",
            "include",
            {"message": "Encrypted content is not supported with this model.", "param": "include"},
        ),
    ],
)
def test_a_field_of_ours_that_is_refused_is_changed(site, strict, setup, api, field, refusal):
    setup(provider=api)
    strict.refusal = lambda api, body: (400, refusal) if field in body else None
    run_twice(site, strict)
    assert len(strict.rejected) == 1


def test_a_field_of_the_users_that_is_refused_is_named(site, strict, setup):
    setup(provider="anthropic", body={"temperature": 0})
    strict.on("go", error(400, "`temperature` is deprecated for this model."))
    site.start()
    assert "Check `temperature` in models.default.body" in site.run("go")["reason"]


def test_mistral_gets_strict_roles(site, strict, setup):
    setup({"budget": {"iterations": 2}})
    refusal = 400, {"type": "invalid_request_message_order", "message": "Unexpected role 'user' after role 'tool'"}
    strict.refusal = lambda api, body: openai_fault(body, strict_roles=True) and refusal
    strict.on("go", call("list_files"), say("done"))
    site.start()
    assert site.run("go")["output"] == "done" and len(strict.rejected) == 1


def test_mistral_gets_ids_of_nine_letters_and_digits(site, strict, setup):
    def refusal(api, body):
        ids = [each["tool_call_id"] for each in body["messages"] if each["role"] == "tool"]
        if wrong := [id for id in ids if len(id) != 9 or not id.isalnum()]:
            return 400, {"message": f"Tool call id was {wrong[0]} but must be a-z, A-Z, 0-9, with a length of 9."}
        return None

    strict.refusal = refusal
    run_twice(site, strict)
    assert len(strict.rejected) == 1


def test_groq_gets_a_lower_output_limit_before_anything_is_compressed(site, strict, setup):
    def refusal(api, body):
        if (requested := len(json.dumps(body)) // 4 + body["max_tokens"]) > 8000:
            message = f"Request too large for model `m` on tokens per minute (TPM): Limit 8000, Requested {requested}"
            return 413, {"type": "tokens", "code": "rate_limit_exceeded", "message": message}
        return None

    strict.refusal = refusal
    run_twice(site, strict)
    assert [each.body["max_tokens"] for each in strict.rejected + strict.requests] == [8192] + [2000] * 4


def test_one_bad_generation_is_a_bad_turn_and_three_end_the_run(site, strict, setup):
    bad = error(400, "Failed to call a function.", code="tool_use_failed", failed_generation="a spend limit")
    strict.on("once", lambda request: say("done") if "could not be read" in request.last else bad)
    strict.on("always", bad)
    site.start()
    result = site.run("once")
    assert (result["output"], result["iterations"]) == ("done", 2)
    assert site.run("always")["cause"] == "guards.bad_turns"
