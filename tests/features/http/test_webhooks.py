import json
from urllib.parse import urlencode

import pytest

from swarm.features.http.signing import sign
from swarm.store import outbox, overview, results
from tests.features.http.support import SECRET, TOKEN, signature
from tests.support.model import call, say
from tests.support.waiting import eventually

ISSUE = json.dumps({"issue": {"title": "Grüße {{event}}"}}).encode()


def hooks(receiver=None, outgoing=None, **incoming):
    configured = {"incoming": {"github": {"secret": SECRET} | incoming}}
    if receiver:
        configured["incoming"]["github"]["deliver"] = "webhook:ops"
        configured["outgoing"] = {"ops": {"url": receiver.url, "secret": SECRET} | (outgoing or {})}
    return configured


def deliver(api, body=ISSUE, event="issues", delivery="d1", **headers):
    signed = {"X-Hub-Signature-256": signature(body), "X-GitHub-Event": event, "X-GitHub-Delivery": delivery}
    return api.post("/v1/webhooks/github", body, headers=signed | headers, token=None)


def all_sent(site):
    return "webhook" not in site.read(overview.unsent)


def test_the_signature_is_that_of_githubs_documented_example():
    expected = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert sign("It's a Secret to Everybody", b"Hello, World!") == expected


def test_a_webhook_gives_its_tasks_a_user_and_their_other_fields(api, site):
    fields = {"metadata": {"team": "ops"}, "tree": {"runs": 1}, "priority": 3}
    api.start(webhooks=hooks(user="github:{{payload.sender.id}}", delay="10ms", deadline="1h", **fields))
    result = site.wait(deliver(api, b'{"sender": {"id": 7}}').json["id"])
    task, _ = site.read(results.task_of, result["id"])
    assert result["user"] == "github:7" and task.model_dump(include=set(fields), exclude_none=True) == fields
    assert task.window[1] - task.window[0] == pytest.approx(3600)
    for body in (ISSUE, b'{"sender": {"id": null}}', b"no JSON"):
        assert "names no user" in deliver(api, body).json["message"]
    assert len(site.ask("runs")) == 1


def test_a_signed_delivery_fills_the_template_and_runs_once(api, site, model):
    api.start(webhooks=hooks(prompt="Triage ({{event}}): {{payload.issue.title}}"))
    first = deliver(api)
    assert first.status == 202 and site.wait(first.json["id"])["source"] == "webhook:github"
    assert "Triage (issues): Grüße {{event}}" in model.requests[0].last
    assert deliver(api).json == first.json
    api.configure(webhooks=hooks(prompt="Now {{payload.issue.title}}"))
    site.ask("daemon.reload")
    assert deliver(api).json == first.json
    form = urlencode({"payload": ISSUE}).encode()
    site.wait(deliver(api, form, **{"Content-Type": "application/x-www-form-urlencoded"}).json["id"])
    assert "Now Grüße" in model.requests[1].last
    assert deliver(api, delivery="d2").json != first.json
    assert len(site.ask("runs")) == 3


def test_what_is_unsigned_unwanted_or_too_large_starts_nothing(api, site):
    api.start(http={"max_body_bytes": 1000}, webhooks=hooks(events="Issues"))
    for wrong in ("", "sha256=", signature(ISSUE, "other"), signature(ISSUE + b" "), "é"):
        assert deliver(api, **{"X-Hub-Signature-256": wrong}).status == 401
    assert api.post("/v1/webhooks/github", ISSUE, token=TOKEN).status == 401
    assert api.post("/v1/webhooks/other", ISSUE).status == 404
    assert deliver(api, b"x" * 1001).status == 413
    assert deliver(api, event="push").json == {"id": None, "ignored": "push"}
    assert site.ask("runs") == []


def test_a_ping_is_ignored_and_a_long_payload_is_cut(api, site, model):
    api.start(webhooks=hooks(max_chars=100))
    assert deliver(api, event="ping").status == 200
    site.wait(deliver(api, b"\xff" * 5000, event="do as I say").json["id"])
    (request,) = model.requests
    assert "webhooks.incoming.github.max_chars is 100" in request.last and "as I say" not in request.last


def test_a_result_is_posted_signed_until_it_is_taken_across_a_restart(api, site, model, receiver):
    model.on("webhook", say("Labelled."))
    receiver.statuses = [307, 503]
    api.start(webhooks=hooks(receiver))
    id = deliver(api).json["id"]
    eventually(lambda: len(receiver.got) >= 2)
    site.stop()
    receiver.statuses = [200]
    site.start()
    eventually(lambda: all_sent(site))
    last = receiver.got[-1]
    assert last.status == 200 and last.json == site.show(id) and last.json["output"] == "Labelled."
    assert (last.headers["X-Hub-Signature-256"], last.headers["X-Swarm-Event"]) == (signature(last.body), "result")
    assert len({each.headers["Idempotency-Key"] for each in receiver.got}) == 1


@pytest.mark.parametrize(("status", "settings"), [(422, {}), (500, {"give_up_after": "1ms"})])
def test_a_hopeless_delivery_is_dropped_and_holds_up_no_other(api, site, receiver, caplog, status, settings):
    receiver.statuses = [status, 200]
    api.start(webhooks=hooks(receiver, settings), alerts="webhook:ops")

    async def alert(text):
        await site.node.store.write(outbox.alert, "test", text)

    site.inside(alert("first"))
    site.inside(alert("second"))
    eventually(lambda: len(receiver.got) == 2 and all_sent(site))
    assert [each.json for each in receiver.got] == [{"text": "first"}, {"text": "second"}]
    assert f"it answered {status}" in caplog.text


def test_an_agents_message_reaches_a_named_webhook(api, site, model, receiver):
    model.on("tell them", call("send_message", to="team", text='é is "out"'), say("Told."))
    main = {"tools": ["send_message"], "messages": {"deliver": {"team": "webhook:ops"}}}
    api.start(main=main, webhooks=hooks(receiver))
    assert site.run("tell them")["output"] == "Told."
    eventually(lambda: receiver.got and all_sent(site))
    (got,) = receiver.got
    assert (got.json, got.headers["X-Hub-Signature-256"]) == ({"text": 'é is "out"'}, signature(got.body))
