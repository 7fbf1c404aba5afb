import json
import socket
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families

from swarm.features.http.openapi import Route, describe
from swarm.features.http.routes import ROUTES
from swarm.store import results
from tests.features.http.support import TOKEN, events
from tests.support.model import call, say
from tests.support.waiting import eventually


def test_a_task_is_accepted_then_read_and_listed(api, model, gate):
    model.on("order", say("It ships Friday.").after(gate))
    api.start()
    accepted = api.submit({"prompt": "order", "session": "s1"})
    assert accepted.status == 202
    assert api.get(accepted.headers["Location"] + "?wait=0.05").json["output"] is None
    gate.set()
    result = api.get(accepted.headers["Location"] + "?wait=true").json
    assert (result["output"], result["source"], result["session"]) == ("It ships Friday.", "http", "s1")
    second = api.submit(b"plain text", "?wait=60")
    assert (second.status, second.json["status"]) == (200, "completed")
    assert api.get("/v1/runs").json == [second.json, result]
    assert api.get(f"/v1/runs?limit=1&before={second.json['id']}").json == [result]
    assert api.get("/v1/runs?status=failed").json == []


@pytest.mark.parametrize("key", ["order-4471", '"a key: with/anything"'])
def test_one_idempotency_key_makes_one_run(api, model, key):
    api.start()
    headers = {"Idempotency-Key": key}
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: api.submit("hello", "?wait=60", headers=headers), range(6)))
    assert {(each.status, each.json["id"]) for each in replies} == {(200, replies[0].json["id"])}
    assert len(model.requests) == 1
    assert api.submit("another prompt", headers=headers).status == 409


def test_the_callers_trace_is_continued(api, site):
    api.start()
    parent = f"00-{'a' * 32}-{'b' * 16}-01"
    id = api.submit("hello", headers={"traceparent": parent}).json["id"]
    assert site.read(results.task_of, id)[0].traceparent == parent


def test_bad_requests_are_told_what_is_wrong_and_store_nothing(api):
    api.start()
    as_json = {"Content-Type": "application/json"}
    for reply, status, words in [
        (api.submit({"promt": "x", "prompt": "x"}), 400, "Did you mean 'prompt'"),
        (api.submit(b'{"prompt": '), 400, "not valid JSON"),
        (api.submit(b"[1]", headers=as_json), 400, "is an object"),
        (api.submit(b""), 400, "is empty"),
        (api.submit(b"\xff\xff"), 400, "UTF-8"),
        (api.submit({"prompt": "x", "session": "chat:a"}), 400, "swarm's own"),
        (api.submit("x", "?wait=soon"), 400, "number of seconds"),
        (api.submit("x", "?wiat=1"), 400, "Did you mean 'wait'"),
        (api.submit("x", headers={"Idempotency-Key": "k" * 256}), 400, "255"),
        (api.submit("x", headers={"Content-Encoding": "gzip"}), 415, "Content-Encoding"),
        (api.submit("x" * 1_100_000), 413, "1 MB"),
        (api.post("/v1/agents/mian/tasks", b"x"), 404, "Did you mean 'main'"),
        (api.get("/v1/runs/none"), 404, "no run"),
        (api.get("/v1/runs/none/events"), 404, "no run"),
        (api.get("/v1/runs/%ff%00"), 404, "no run"),
        (api.get("/v1/runs?limit=1001"), 400, "1000"),
        (api.get("/v1/runs?status=lost"), 400, "completed"),
        (api.post("/v1/runs/none/cancel", {"id": "other"}), 400, "no field 'id'"),
        (api.post("/v1/runs/none/steer"), 400, "text"),
        (api.post("/v1/runs/none/cancel", b"[" * 100_000), 400, "not valid JSON"),
        (api.get("/v1/runs/none/cancel"), 405, "takes POST"),
        (api.get("/v2"), 404, "openapi.json"),
    ]:
        assert reply.status == status and words in reply.json["message"], reply
    assert api.get("/v1/runs").json == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_task_file_is_read_however_it_was_saved(api, model, encoding):
    api.start()
    body = '{\r\n"prompt": "Grüße"\r\n}\r\n'.encode(encoding)
    assert api.submit(body, "?wait=60", headers={"Content-Type": "application/json"}).status == 200
    assert "Grüße" in model.requests[0].last


def test_a_body_that_is_too_large_or_too_slow_is_refused(api):
    api.start(http={"max_body_bytes": 1000, "body_seconds": 0.3})
    for body in (b"x" * 1001, b"x" * 5_000_000, iter([b"x" * 600] * 2)):
        reply = api.submit(body)
        assert reply.status == 413 and "http.max_body_bytes is 1,000" in reply.json["message"]
    assert api.submit(b"x", headers={"Content-Length": "9"}).status == 408


def test_a_full_queue_gets_429(api, model, gate):
    model.on("hold", say("done").after(gate))
    api.start(limits={"queued_tasks": 1, "concurrent_runs": 1})
    api.submit("hold")
    eventually(lambda: model.requests)
    assert api.submit({"prompt": "next", "id": "t2"}).status == 202
    full = api.submit("one more")
    assert (full.status, full.headers["Retry-After"]) == (429, "5") and "limits.queued_tasks" in full.json["message"]
    assert api.submit({"prompt": "next", "id": "t2"}).status == 202


def test_runs_are_steered_cancelled_and_resumed(api, site, model, gate):
    model.on("hold", say("done").after(gate))
    model.on("long", call("write_file", path="a", content="b"), say("finished"))
    api.start()
    id = api.submit("hold").json["id"]
    assert api.post(f"/v1/runs/{id}/steer", {"text": "hurry"}).status == 200
    assert api.post(f"/v1/runs/{id}/cancel", {"reason": "enough"}).status == 200
    assert site.wait(id)["reason"] == "enough"
    assert api.post(f"/v1/runs/{id}/steer", {"text": "late"}).status == 409
    result = api.submit({"prompt": "long", "budget": {"iterations": 1}}, "?wait=60").json
    assert result["status"] == "exhausted"
    api.post(f"/v1/runs/{result['id']}/resume", {"iterations": 5})
    assert site.wait(result["id"])["status"] == "completed"


def test_calls_are_approved_and_denied_and_questions_answered(api, site, model):
    model.on("go", call("shell", command="echo x >> ran"), call("shell", command="echo y >> ran"),
             call("ask_user", question="Colour?"), say("done"))  # fmt: skip
    api.start({"tools": ["shell", "ask_user"]})
    id = api.submit("go").json["id"]
    for verb, body in (("approve", None), ("deny", {"reason": "once is enough"}), ("answer", {"text": "teal"})):
        (request,) = eventually(lambda: api.get(f"/v1/approvals?run={id}").json)
        assert api.post(f"/v1/approvals/{request['id']}/{verb}", body).status == 200
        assert api.post(f"/v1/approvals/{request['id']}/deny").status == 409
    site.wait(id)
    assert (site.workspace / "ran").read_text() == "x\n"
    assert "once is enough" in model.requests[-1].results[1] and "teal" in model.requests[-1].results[2]


@pytest.mark.both_stores
def test_a_tree_is_followed_from_its_start_and_taken_up_where_it_was_left(api, site, model, gate):
    model.on("split", call("delegate", task="part"), say("all\n\nevent: forged"))
    model.on("part", say("one part").after(gate))
    api.start()
    watchers = len(site.node.harness.watchers)
    id = api.submit("split").json["id"]
    eventually(lambda: model.asked("part"))
    with api.open("GET", f"/v1/runs/{id}/events") as response:
        assert response.headers["Content-Type"] == "text/event-stream"
        seen = []
        for event in events(response):
            seen.append(event)
            if event["type"] == "begun" and event["depth"] == 1:
                gate.set()
    assert (seen[0]["type"], seen[0]["prompt"]) == ("begun", "split")
    assert seen[-1]["result"] == site.show(id)
    of_child = [each for each in seen if each.get("depth") == 1]
    assert [each["type"] for each in of_child if each["type"] != "delta"] == ["begun", "reply", "ended"]
    assert "".join(each["text"] for each in of_child[1:-2]) == "one part"
    steps = [each for each in seen if each["position"]]
    with api.open("GET", f"/v1/runs/{id}/events", headers={"Last-Event-ID": steps[2]["position"]}) as response:
        assert list(events(response)) == [*steps[3:], seen[-1]]
    with api.open("GET", f"/v1/runs/{of_child[0]['id']}/events") as response:
        assert list(events(response))[:-1] == [each for each in of_child if each["position"]]
    assert len(site.node.harness.watchers) == watchers


def test_a_long_history_is_sent_whole(api, model):
    model.on("many", *(call("write_file", path="a", content=str(n)) for n in range(80)), say("done"))
    api.start({"guards": {"polling": "write_file"}})
    id = api.submit("many", "?wait=120").json["id"]
    with api.open("GET", f"/v1/runs/{id}/events") as response:
        assert [each["type"] for each in events(response)].count("tool_result") == 80


def test_a_follower_that_leaves_is_forgotten(api, site, model, gate):
    model.on("hold", say("done").after(gate))
    api.start()
    watchers = len(site.node.harness.watchers)
    with api.open("GET", f"/v1/runs/{api.submit('hold').json['id']}/events") as response:
        next(events(response))
        assert len(site.node.harness.watchers) == watchers + 1
    eventually(lambda: len(site.node.harness.watchers) == watchers)


def test_a_caller_that_waits_through_a_stop_still_learns_its_run(api, site, model, gate):
    model.on("hold", say("done").after(gate))
    api.start()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.submit, {"prompt": "hold", "id": "t1"}, "?wait=true")
        eventually(lambda: model.requests)
        site.stop()
        assert (waiting.result().status, waiting.result().json["id"]) == (202, "t1")


def test_an_accepted_task_survives_a_kill_and_no_token_is_logged(api, site, model, gate):
    model.on("hold", say("done").after(gate))
    api.configure()
    site.serve()
    with socket.create_connection(("127.0.0.1", api.port)) as broken:
        broken.sendall(f"GET / HTTP/1.1\r\nAuthorization : Bearer {TOKEN}\r\n\r\n".encode())
        assert b" 400 " in broken.recv(100)
    assert api.get(f"/v1/runs?token={TOKEN}", token=None).status == 401
    id = api.submit("hold").json["id"]
    site.kill()
    gate.set()
    site.serve()
    assert api.get(f"/v1/runs/{id}?wait=60").json["output"] == "done"
    assert TOKEN not in site.log and "Traceback" not in site.log


def test_health_turns_bad_when_the_daemon_stops(api, site):
    api.start()
    assert api.get("/healthz", token=None).json == {"status": "ok"}
    site.node.harness.draining = True
    assert api.get("/healthz", token=None).status == 503


def test_metrics_are_served_for_prometheus(api):
    api.start()
    api.submit("hello", "?wait=60")
    reply = api.get("/metrics")
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    samples = [each for family in text_string_to_metric_families(reply.body.decode()) for each in family.samples]
    assert [each.value for each in samples if each.labels == {"status": "completed"}] == [1]


def test_answers_fit_the_openapi_document(api, model):
    model.on("go", call("shell", command="true"))
    api.start({"tools": ["shell"]})
    document = api.get("/openapi.json").json

    def check(path, method, reply):
        described = document["paths"][path][method]["responses"]
        schema = described.get(str(reply.status), described["default"])["content"]["application/json"]["schema"]
        jsonschema.validate(reply.json, schema | {"components": document["components"]})

    check("/v1/agents/{agent}/tasks", "post", api.submit("go"))
    check("/v1/agents/{agent}/tasks", "post", api.submit(""))
    (request,) = eventually(lambda: api.get("/v1/approvals").json)
    check("/v1/approvals", "get", api.get("/v1/approvals"))
    check("/v1/approvals/{id}/deny", "post", api.post(f"/v1/approvals/{request['id']}/deny"))
    check("/v1/runs", "get", api.get("/v1/runs"))
    check("/healthz", "get", api.get("/healthz"))
    check("/readyz", "get", api.get("/readyz"))
    assert "dashboard" not in json.dumps(document["paths"])


def test_two_methods_on_one_path_are_both_described_and_both_allowed(site, api, monkeypatch):
    routes = (*ROUTES, Route("POST", "/v1/runs", "submit", ROUTES[1].handler, "Another."))
    assert set(describe(routes)["paths"]["/v1/runs"]) == {"get", "post"}
    monkeypatch.setattr("swarm.features.http.server.ROUTES", routes)
    api.start()
    refused = api.request("DELETE", "/v1/runs")
    assert (refused.status, refused.headers["Allow"]) == (405, "GET, POST")
