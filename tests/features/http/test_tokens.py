"""Rights and bounds, tried on every route and every operation of the dashboard. A new one needs a line in `USES`."""

import json
import re
from typing import get_args

import pytest

from swarm.config.load import load_config
from swarm.config.web import Right
from swarm.core.errors import ConfigError
from swarm.features import FEATURES
from swarm.features.http.access import takes_token
from swarm.features.http.dashboard.pages import OPERATIONS
from swarm.features.http.server import routes_of
from tests.features.http.support import TOKEN, events
from tests.support.model import call, say
from tests.support.site import toolbox_of
from tests.support.waiting import eventually

RIGHTS = get_args(Right)
DASHBOARD = "POST /dashboard/operations/"
READ, EITHER = {"read"}, {"read", "approve"}
# By use: the rights that open it besides `admin`, and its body. `use` fills in <id> and <span>.
USES = {
    "POST /v1/agents/{agent}/tasks": ({"submit"}, {"prompt": "hello"}),
    "GET /v1/runs": (READ, None),
    "GET /v1/runs/{id}": (READ, None),
    "GET /v1/runs/{id}/events": (READ, None),
    "GET /v1/runs/{id}/files/{name}": (READ, None),
    "POST /v1/runs/{id}/cancel": ({"control"}, {}),
    "POST /v1/runs/{id}/steer": ({"control"}, {"text": "hello"}),
    "POST /v1/runs/{id}/resume": ({"control"}, {}),
    "POST /v1/runs/{id}/signal": ({"control"}, {"name": "paid"}),
    "POST /v1/runs/{id}/fork": (set(), {}),  # it takes both `submit` and `read`
    "GET /v1/approvals": (EITHER, None),
    "POST /v1/approvals/{id}/approve": ({"approve"}, {}),
    "POST /v1/approvals/{id}/deny": ({"approve"}, {}),
    "POST /v1/approvals/{id}/answer": ({"approve"}, {"text": "hello"}),
    "GET /v1/models": ({"submit"}, None),
    "GET /v1/models/{agent}": ({"submit"}, None),
    "POST /v1/chat/completions": ({"submit"}, {"model": "main", "messages": [{"role": "user", "content": "hello"}]}),
    "GET /v1/grants": (EITHER, None),
    "POST /v1/grants/{id}/revoke": ({"approve"}, {}),
    "POST /mcp": ({"submit"}, {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}),
    "GET /.well-known/agent-card.json": (set(RIGHTS), None),
    "GET /a2a/{agent}/.well-known/agent-card.json": (set(RIGHTS), None),
    "POST /a2a/{agent}": ({"submit"}, {}),  # the tests of these two protocols try each method
    "POST /a2a/{agent}/": ({"submit"}, {}),
    "GET /metrics": ({"metrics"}, None),
    "GET /openapi.json": (set(RIGHTS), None),
} | {
    DASHBOARD + name: use
    for name, use in {
        "dashboard.pulse": (EITHER, {}),
        "dashboard.live": (READ, {}),
        "dashboard.tasks": (READ, {}),
        "dashboard.run": (READ, {"id": "<id>"}),
        "dashboard.span": (READ, {"run": "<id>", "id": "<span>"}),
        "dashboard.replay": (set(), {"run": "<id>", "id": "<span>"}),
        "dashboard.conversations": (READ, {}),
        "dashboard.conversation": (READ, {"id": "<id>"}),
        "dashboard.requests": (READ, {"id": "<id>"}),
        "dashboard.markdown": (READ, {"text": "hello"}),
        "observe.trace": (READ, {"id": "<id>"}),
        "web.submit": ({"submit"}, {"agent": "main", "task": {"prompt": "hello"}}),
        "cancel": ({"control"}, {"id": "<id>"}),
        "resume": ({"control"}, {"id": "<id>"}),
        "approvals.list": (EITHER, {"id": "<id>"}),
        "approvals.approve": ({"approve"}, {"id": "<id>"}),
        "approvals.deny": ({"approve"}, {"id": "<id>"}),
        "approvals.answer": ({"approve"}, {"id": "<id>", "text": "hello"}),
        "approvals.grants": (EITHER, {}),
        "approvals.revoke": ({"approve"}, {"id": "g0"}),
        "queue.show": (READ, {}),
    }.items()
}
OF_THE_WHOLE_DAEMON = ["usage", "dashboard.iterations", "daemon.status", "workers.list"]
OF_THE_WHOLE_DAEMON += [f"memory.{verb}" for verb in ("show", "log", "users", "rewrite", "remove", "revert")]
OF_THE_WHOLE_DAEMON += [f"skills.{verb}" for verb in ("list", "review", "approve", "reject")]
OF_THE_WHOLE_DAEMON += [f"schedule.{verb}" for verb in ("list", "tasks", "history", "run", "pause", "resume", "cancel")]
USES |= {DASHBOARD + name: (set(), {}) for name in OF_THE_WHOLE_DAEMON}


def value(name):
    return f"{name}-value-0c9a77e2b6"


def start(api, **tokens):
    configure(api, **tokens)
    api.site.start()


def configure(api, **tokens):
    named = {name: {"token": value(name)} | keys for name, keys in tokens.items()}
    main = {"tools": ["shell", "send_file", "delegate"], "children": {"agents": ["other"]}}
    api.configure(main, http={"tokens": named}, agents={"other": {"workspace": "work", "tools": main["tools"]}})


def use(api, name, token, **places):
    places = {"agent": "main", "name": "file.txt", "id": "none", "span": "none"} | places
    method, path = name.split()
    body = json.loads(re.sub(r"<(\w+)>", lambda found: places[found[1]], json.dumps(USES[name][1])))
    return api.request(method, path.format(**places), body, token=token)


def plant(api, model, owner, agent="main", **task):
    """A tree that has ended and sent a file, and a run that waits for an approval. All of it is marked."""
    mark, site = f"MARK{owner}", api.site
    (site.workspace / owner).mkdir()
    (site.workspace / owner / "file.txt").write_text(mark)
    model.on(f"{mark} below", say(mark))
    model.on(
        f"{mark} send", call("send_file", path=f"{owner}/file.txt"), call("delegate", task=f"{mark} below"), say(mark)
    )
    model.on(f"{mark} ask", call("shell", command=f"touch {mark}"), say(mark))
    done = site.run(f"{mark} send", agent, session=mark, **task)
    asking = site.submit(f"{mark} ask", agent, **task)
    (request,) = eventually(lambda: site.ask("approvals.list", id=asking))
    eventually(lambda: site.show(asking)["status"] == "waiting")
    ids = {"done": done["id"], "child": done["children"][0], "asking": asking, "request": request["id"]}
    return ids, site.ask("observe.trace", id=done["id"])["id"]


def test_every_route_and_operation_is_tried():
    routes = {f"{route.method} {route.path}" for route in routes_of(FEATURES) if takes_token(route.access)}
    assert set(USES) == routes - {DASHBOARD + "{name}"} | {DASHBOARD + name for name in OPERATIONS}


def test_each_right_opens_its_own_uses_and_no_other(api):
    start(api, **{right: {"can": right} for right in RIGHTS})
    for right in RIGHTS:
        signed_in = api.post("/dashboard/pass", headers={"X-Swarm-Code": value(right)}, token=None)
        assert signed_in.status == (200 if right in {*EITHER, "admin"} else 403)
        for token in [value(right), *([signed_in.json] if signed_in.status == 200 else [])]:
            opened = {name for name in USES if use(api, name, token).status not in (401, 403)}
            assert opened == {name for name, (rights, _) in USES.items() if right in {*rights, "admin"}}, right
        if signed_in.status == 200:
            offered = use(api, DASHBOARD + "dashboard.pulse", value(right)).json["operations"]
            assert {DASHBOARD + name for name in offered} == {name for name in opened if name.startswith(DASHBOARD)}


@pytest.mark.both_stores
@pytest.mark.parametrize(
    ("bounds", "theirs"),
    [({"user": "ann"}, {"user": "bob"}), ({"user": "ann"}, {}), ({"agents": "main"}, {"agent": "other"})],
    ids=["another user", "no user", "another agent"],
)
def test_what_is_outside_a_tokens_bounds_does_not_exist_for_it(api, model, site, bounds, theirs):
    start(api, ann={"can": "admin"} | bounds)
    (foreign, span), (own, own_span) = plant(api, model, "bob", **theirs), plant(api, model, "ann", user="ann")
    token, before = value("ann"), [site.show(foreign[key]) for key in ("done", "child", "asking")]
    pulse, live = (use(api, f"{DASHBOARD}dashboard.{name}", token).json for name in ("pulse", "live"))
    assert pulse["approvals"] == live["queue"]["waiting"] == len(live["trees"]) == 1
    assert [run["id"] for run in api.get("/v1/runs", token=token).json] == [own["asking"], own["child"], own["done"]]
    assert [each["id"] for each in api.get("/v1/approvals", token=token).json] == [own["request"]]
    for fields, expected in [
        ({"words": "MARKann below"}, [own["done"]]),
        ({"cause": "approval"}, [own["asking"]]),
        *(({"words": words}, []) for words in ("MARKbob", foreign["done"], foreign["child"][:6])),
        ({"user": "bob"}, []),
    ]:
        found = api.post("/dashboard/operations/dashboard.tasks", fields, token=token).json["tasks"]
        assert [each["id"] for each in found] == expected, fields
    assert api.get("/v1/runs?user=bob", token=token).json == []
    for query in (f"runs?before={foreign['done']}", f"approvals?run={foreign['asking']}"):
        assert api.get(f"/v1/{query}", token=token).status == 404
    beside = {"id": own["asking"], "approval": foreign["request"]}
    assert api.post("/dashboard/operations/approvals.approve", beside, token=token).status == 404
    for name, (_, body) in USES.items():
        if name.removeprefix(DASHBOARD) in OF_THE_WHOLE_DAEMON:
            assert use(api, name, token).status == 403
            continue
        takes_id = "{id}" in name or "<id>" in str(body)
        unknown = use(api, name, token, id="never-was", span=span)
        for id in foreign.values():
            reply = use(api, name, token, id=id, span=span)
            assert b"MARKbob" not in reply.body, name
            if takes_id:
                assert (reply.status, reply.body) == (404, unknown.body.replace(b"never-was", id.encode())), name
        if not name.endswith("revoke"):  # its id is no run's
            assert use(api, name, token, id=own["done"], span=own_span).status in (200, 202, 409), name
    assert [site.show(each["id"]) for each in before] == before and site.ask("approvals.list", id=foreign["asking"])
    assert use(api, "GET /v1/runs/{id}/files/{name}", token, id=own["done"]).body == b"MARKann"
    for state in ("open", "settled"):
        mine, everyones = (api.post("/dashboard/operations/dashboard.requests", token=each) for each in (token, TOKEN))
        assert b"MARKbob" not in mine.body and "MARKbob" in str(everyones.json[state])
        site.ask("cancel", id=foreign["asking"])


def test_a_tree_belongs_to_the_agent_at_its_top(api, model, site):
    model.on("split", call("delegate", task="part", agent="other"), say("done"))
    start(api, front={"agents": "main"}, back={"agents": "other"})
    (child,) = api.submit("split", "?wait", token=value("front")).json["children"]
    assert [api.get(f"/v1/runs/{child}", token=value(name)).status for name in ("front", "back")] == [200, 404]
    refused = api.post("/v1/agents/other/tasks", "hello", token=value("front"))
    assert refused.status == 404 and refused.json["message"].endswith("Valid names: main.")


@pytest.mark.both_stores
def test_two_users_may_choose_the_same_id(api, site):
    start(api, ann={"user": "ann"}, bob={"user": "bob"}, also_bob={"user": "bob"})
    task = {"id": "t1", "prompt": "the same words"}
    ann, bob, again = (api.submit(task, "?wait", token=value(name)).json for name in ("ann", "bob", "also_bob"))
    assert (ann["id"], ann["user"], bob["user"]) == ("t1", "ann", "bob") and again == bob
    assert [api.get(f"/v1/runs/{id}", token=value("bob")).json for id in ("t1", bob["id"])] == [bob, bob]
    assert api.get("/v1/runs/t1", token=value("ann")).json == ann and len(site.ask("runs")) == 2
    for other in (task, task | {"user": "bob"}):  # with no bounds, an id means one run
        assert "another user" in api.submit(other).json["message"]


def test_a_token_sees_all_its_users_accounts_and_one_session_name_is_two_conversations(api, model, site):
    tokens = {"ann": {"token": value("ann"), "user": "crm:7"}, "bob": {"token": value("bob"), "user": "bob"}}
    api.configure(http={"tokens": tokens})
    site.start()
    earlier, _ = site.run("hello", user="crm:7"), site.run("nobody's")
    api.configure(http={"tokens": tokens}, users={"ann": {"accounts": "crm:7", "owner": True}})
    site.ask("daemon.reload")
    later = api.submit({"prompt": "MARKann", "session": "s", "user": "ann"}, "?wait", token=value("ann")).json
    assert api.get("/v1/runs", token=value("ann")).json == [later, earlier] == api.get("/v1/runs?user=ann").json
    api.submit({"prompt": "What was said?", "session": "s"}, "?wait", token=value("bob"))
    assert "What was said?" in model.requests[-1].last and "MARKann" not in str(model.requests[-1].messages)


def test_a_bound_task_cannot_name_another_user_or_their_inbox(api, site):
    start(api, ann={"user": "ann", "reply_to": "inbox.ann.>"}, front={"agents": "main"})
    for name, fields, status in [
        ("ann", {"user": "ann", "reply_to": "inbox.ann.1"}, 202),
        ("ann", {"user": "bob"}, 403),
        ("ann", {"reply_to": "inbox.bob.1"}, 403),
        ("front", {"user": "bob"}, 202),
        ("front", {"reply_to": "inbox.ann.1"}, 403),
    ]:
        task = {"prompt": "hello", "not_before": "2099-01-01T00:00Z"} | fields
        assert api.submit(task, token=value(name)).status == status, fields
        by_dashboard = api.post("/dashboard/operations/web.submit", {"task": task}, token=value(name))
        assert by_dashboard.status == (200 if status == 202 else status), fields


def test_a_fork_stays_with_its_user_and_only_admin_chooses_its_model(api, site):
    start(api, ann={"user": "ann"})
    theirs, id = site.run("hello", user="bob")["id"], site.run("hello", user="ann")["id"]
    assert api.post(f"/v1/runs/{id}/fork", {"model": "default"}, token=value("ann")).status == 403
    fork = api.post(f"/v1/runs/{id}/fork", {"id": theirs}, token=value("ann")).json
    assert fork["user"] == "ann" and fork["id"].startswith(f"{theirs}-")


def test_to_control_a_run_is_not_to_read_it(api, site):
    start(api, button={"can": "control"})
    id = site.run("hello")["id"]
    for name in ("POST /v1/runs/{id}/cancel", DASHBOARD + "cancel"):
        assert use(api, name, value("button"), id=id).json == {"id": id, "status": "completed"}


@pytest.mark.parametrize(("given", "recorded"), [({}, "token desk"), ({"by": "Ann"}, "Ann (token desk)")])
def test_a_decision_records_the_token(api, model, site, given, recorded):
    start(api, desk={"can": "approve", "user": "ann"})
    ids, _ = plant(api, model, "ann", user="ann")
    path = f"/v1/approvals/{ids['request']}/approve"
    assert api.post(path, given, token=value("desk")).json["by"] == recorded
    assert site.wait(ids["asking"])["status"] == "completed"
    assert f"already approved by {recorded}." in api.post(path).json["message"]


def test_two_values_overlap_and_the_old_one_ends_with_its_streams(api, model, site, gate):
    model.on("slow", say("done").after(gate))
    start(api, ann={"user": "ann"})
    old, new = value("ann"), value("new")
    id = api.submit("slow", token=old).json["id"]
    held = api.post("/dashboard/pass", headers={"X-Swarm-Code": old}, token=None).json

    def statuses(**keys):
        configure(api, ann={"user": "ann", "token": new} | keys)
        site.ask("daemon.reload")
        return [api.get(f"/v1/runs/{id}", token=each).status for each in (old, held, new)]

    assert statuses(previous=old) == [200, 200, 200]
    with api.open("GET", f"/v1/runs/{id}/events", token=old) as response:
        assert next(stream := events(response))["type"] == "begun"
        assert statuses() == [401, 401, 200]
        gate.set()
        assert list(stream) == []


def test_named_tokens_are_enough_and_are_masked(api, site):
    api.start(http={"token": None, "tokens": {"ann": {"token": value("ann"), "previous": value("old")}}})
    assert [api.get("/v1/runs", token=each).status for each in (value("ann"), TOKEN, None)] == [200, 401, 401]
    assert {value("ann"), value("old")} <= load_config(site.config).secrets()
    assert "give a token there" in site.cli("dashboard", code=2).stderr


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"token": TOKEN}, "has the same value as http.token"),
        ({"previous": TOKEN}, "has the same value as http.token"),
        ({"can": ["raed"]}, "'read'"),
        ({"can": []}, "http.tokens.ann.can"),
        ({"agents": ["mian"]}, "Did you mean 'main'"),
        ({"agents": []}, "http.tokens.ann.agents"),
        ({"user": None}, "http.tokens.ann.user: has no value"),
        ({"user": ""}, "http.tokens.ann.user"),
    ],
)
def test_mistakes_in_a_token_are_named(api, site, keys, words):
    configure(api, ann=keys)
    with pytest.raises(ConfigError, match=re.escape(words)):
        toolbox_of(load_config(site.config))


def test_a_bound_token_sees_and_revokes_only_its_own_grants(api, model):
    can = {"can": "approve"}
    start(api, acme=can | {"user": "acme"}, globex=can | {"user": "globex"}, desk=can | {"agents": ["other"]})
    ids, _ = plant(api, model, "acme", user="acme")
    assert api.post(f"/v1/approvals/{ids['request']}/approve", {"grant": "always"}, token=value("acme")).status == 200
    (grant,) = use(api, "GET /v1/grants", value("acme")).json
    for name, seen, status in ("globex", [], 404), ("desk", [], 404), ("acme", [grant], 200):
        assert use(api, "GET /v1/grants", value(name)).json == seen
        assert use(api, "POST /v1/grants/{id}/revoke", value(name), id=grant["id"]).status == status
    assert grant["by"] == "token acme" and api.site.ask("approvals.grants") == []
