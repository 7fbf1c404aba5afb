import time

import pytest

from swarm.agent.post_run import post_run_call
from swarm.core.entries import Outage
from tests.support.model import Raw, call, say
from tests.support.strict import Drip, chunk, error, sse
from tests.support.waiting import eventually


def in_turn(*turns):
    """One for each attempt. The last repeats."""
    left = list(turns)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]


def test_failed_attempts_are_retried_leave_nothing_and_are_no_iterations(site, strict, setup):
    half_a_call = chunk(tool_calls=[{"id": "a", "function": {"name": "write_file", "arguments": '{"pa'}}])
    broken = Raw(sse(chunk(content="It sh"), {"error": {"message": "oops"}})), Raw(sse(half_a_call))
    strict.on("go", in_turn(error(503), *broken, say("done")))
    site.start()
    result = site.run("go")
    assert (result["output"], result["iterations"]) == ("done", 1)
    assert result["usage"]["input_tokens"] == strict.requests[0].tokens
    assert [each.raw for each in strict.requests] == [strict.requests[0].raw] * 4


def test_what_cannot_pass_fails_at_once_with_advice_and_without_the_key(site, strict, setup, api, caplog):
    setup(provider=api, api_key="sk-the-key")
    site.start()
    for turn, cause, advice in [
        (error(401, "x" * 390 + " sk-the-key"), "key", "api_key"),
        (error(429, type="insufficient_quota"), "billing", "credit"),
        (error(400, "the template refuses sk-the-key"), "request", "base_url"),
        (error(500, "Conversation roles must alternate user/assistant"), "request", "strict_roles"),
        (Raw("<html>", headers={"Content-Type": "text/html"}), "request", "web page"),
        (say("", finish="refusal" if api == "anthropic" else "content_filter"), "refusal", "Reword"),
    ]:
        strict.on("go", turn)
        result = site.run("go", session="s")
        assert (result["status"], result["cause"]) == ("failed", cause)
        assert advice in result["reason"] and "sk-the" not in result["reason"] + caplog.text
    assert len(strict.requests) == (6 if api == "anthropic" else 7), "only `strict_roles` is worth a try"
    assert site.run("mended", session="t")["status"] == "completed"


def test_retry_after_holds_back_every_run_on_that_model(site, strict, setup, caplog):
    times = []
    strict.on("first", in_turn(error(429, headers={"Retry-After": "1"}), say("done")))
    strict.on("second", lambda request: times.append(time.monotonic()) or say("done"))
    site.start()
    began, first = time.monotonic(), site.submit("first")
    eventually(lambda: "status 429" in caplog.text)
    assert site.run("second")["status"] == site.wait(first)["status"] == "completed"
    assert times[0] - began >= 1


def test_requests_in_flight_are_limited(site, strict, setup, gate):
    setup(concurrent=2)
    strict.on("go", say("done").after(gate))
    site.start()
    ids = [site.submit("go") for _ in range(6)]
    eventually(lambda: strict.in_flight >= 2)
    assert [site.show(id)["status"] for id in ids] == ["running"] * 2 + ["queued"] * 4
    eventually(lambda: site.show(ids[-1])["waiting_for"]["reason"] == "busy_model")
    gate.set()
    assert {site.wait(id)["status"] for id in ids} == {"completed"} and strict.most_in_flight == 2


@pytest.mark.parametrize(
    ("pieces", "limit"),
    [([600], "timeout"), ([sse(chunk(content="a")), *[0.05, b": alive\n\n"] * 9999], "stall_timeout")],
)
def test_silence_is_limited_and_signs_of_life_do_not_count(site, strict, setup, pieces, limit):
    setup(retries=0, **{limit: 0.2})
    strict.on("go", Drip(pieces))
    site.start()
    assert f"0.2 s ({limit})" in site.run("go")["reason"]


def test_a_reply_is_taken_though_the_server_keeps_the_stream_open(site, strict, setup):
    strict.on("go", Drip([sse(chunk(content="done"), "[DONE]"), 600]))
    site.start()
    assert site.run("go")["output"] == "done"


def test_a_refused_output_limit_is_lowered_and_nothing_is_compressed(site, strict, setup):
    too_large = error(400, "max_tokens is too large")
    strict.on("hi", lambda request: too_large if request.body["max_tokens"] > 3000 else say("hello"))
    strict.on("never", too_large)
    site.start()
    assert site.run("hi")["output"] == "hello"
    assert [each.body["max_tokens"] for each in strict.requests] == [8192, 4096, 2048]
    assert site.run("never")["cause"] == "output_limit"


def test_the_fallback_serves_while_the_breaker_is_open_and_no_longer(site, strict, setup):
    setup(retries=0, fallback="spare", others={"spare": {"provider": "anthropic"}})
    primary = in_turn(error(503, headers={"Retry-After": "600"}), say("back"))
    strict.on("go", lambda r: primary(r) if r.api == "openai" else call("list_files") if not r.turn else say("spare"))
    site.start()
    assert [site.run("go", session="s")["output"] for _ in range(2)] == ["spare", "spare"]
    assert [each.api for each in strict.requests] == ["openai"] + ["anthropic"] * 4
    route = site.node.harness.providers.route("default", site.node.config.models["default"])
    route.traffic.breaker._not_before = route.traffic.breaker._asked_until = 0  # ten minutes later
    assert site.run("go", session="s")["output"] == "back"


@pytest.mark.parametrize("window", [{"context_window": 2000}, {}], ids=["known", "found out"])
def test_a_run_too_long_for_the_fallback_waits_for_its_own_model(site, strict, setup, window):
    setup(retries=0, outage_seconds=60, fallback="spare", others={"spare": window})
    too_long = error(400, "This model's maximum context length is exceeded", code="context_length_exceeded")
    own = [error(503)]
    strict.on("go", lambda request: own[0] if request.body["model"] == "default" else too_long)
    site.start()
    id = site.submit("go " + "word " * 5000)
    eventually(lambda: site.show(id)["status"] in ("waiting", "failed"))
    own[0] = say("done")
    assert site.wait(id)["output"] == "done"


def test_the_wait_of_a_run_too_long_for_the_fallback_has_an_end(site, strict, setup):
    setup(retries=0, outage_seconds=0.3, fallback="spare", others={"spare": {"context_window": 2000}})
    strict.on("go", error(503))
    site.start()
    result = site.run("go " + "word " * 5000)
    assert result["cause"] == "transient" and "too long for its fallback" in result["reason"]


def test_when_the_fallback_fails_too_both_are_named(site, strict, setup):
    setup(fallback="spare", others={"spare": {"fallback": "default"}})
    strict.on("go", lambda request: error(402 if request.body["model"] == "default" else 401))
    site.start()
    result = site.run("go")
    assert result["cause"] == "billing" and "spare failed too: status 401" in result["reason"]


def test_an_outage_names_a_fallback_that_refuses(site, strict, setup):
    setup(retries=0, fallback="spare", others={"spare": {}})
    strict.on("go", lambda request: error(503 if request.body["model"] == "default" else 400))
    site.start()
    result = site.run("go")
    assert result["cause"] == "transient" and "model spare: status 400" in result["reason"]


def test_an_outage_parks_the_run_and_its_clock_survives_a_restart(site, strict, setup):
    setup(retries=1)
    strict.on("go", error(503))
    site.start()
    id = site.submit("go")
    eventually(lambda: site.show(id)["status"] == "waiting")
    site.stop()
    before = len(strict.requests)
    site.start()
    eventually(lambda: len(strict.requests) > before + 2)
    strict.on("go", say("done"))
    assert site.wait(id)["output"] == "done"
    assert sum(isinstance(entry, Outage) for entry in site.entries(id)) == 1


def test_an_outage_fails_the_run_at_its_limit(site, strict, setup):
    setup(retries=1, outage_seconds=0.3)
    strict.on("go", error(429, headers={"Retry-After": "600"}))
    site.start()
    result = site.run("go")
    assert (result["cause"], len(strict.requests)) == ("rate_limit", 1)
    assert "models.default.outage_seconds is 0.3" in result["reason"]


def test_a_call_after_the_run_is_charged_to_it_and_follows_the_breaker(site, strict, setup):
    setup(fallback="spare", others={"spare": {"provider": "anthropic"}}, backoff_seconds=600)
    strict.on("lesson", lambda request: error(402) if request.api == "openai" else say("learnt"))
    site.start()
    id = site.run("hello")["id"]
    for _ in range(2):
        assert site.inside(post_run_call(site.node.harness, id, "skill", "You teach.", "The lesson?")) == "learnt"
    assert [each.api for each in strict.requests] == ["openai", "openai", "anthropic", "anthropic"]
    assert site.show(id)["usage"]["input_tokens"] == sum(strict.requests[index].tokens for index in (0, 2, 3))
