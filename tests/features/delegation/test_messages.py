import pytest

from swarm.config.load import load_config
from swarm.core.errors import ConfigError
from swarm.store import outbox
from tests.features.strategies.support import asked, assert_replays, lines, statuses, traced
from tests.support.model import call, say
from tests.support.site import toolbox_of
from tests.support.waiting import eventually

BACKGROUND = call("delegate", task="errand", background=True)


def pair(site, main=None, **top):
    def agent(other):
        return {"tools": ["send_message"], "messages": {"agents": [other]}, "skills": {"learn": False}}

    site.configure(agent("peer") | (main or {}), agents={"peer": agent("main"), "stranger": {}}, **top)


def test_a_background_child_returns_at_once_and_its_parent_does_not_end_without_it(site, model, gate):
    model.on("go", BACKGROUND, call("write_file", path="ran", content="meanwhile"), say("early"), say("with it"))
    model.on("errand", say("the finding").after(gate))
    site.start()
    id = site.submit("go")
    eventually(lambda: len(model.asked("go")) == 3 and site.show(id)["status"] == "waiting")
    assert lines(site) == ["meanwhile"]
    gate.set()
    result = site.wait(id)
    assert result["output"] == "with it" and "the finding" in model.requests[-1].last
    assert_replays(site, id, model.asked("go"))
    (wait,) = traced(site, id, "wait")
    assert [each["run"] for each in wait["children"]] == result["children"] and "the finding" in wait["output"]


def test_a_result_that_comes_during_a_call_is_read_at_the_next_turn(site, model):
    site.configure({"tools": ["delegate", "shell"]})
    model.on("go", BACKGROUND + call("shell", command="true"), say("done"))
    model.on("errand", say("the finding"))
    site.start()
    request = asked(site, id := site.submit("go"))
    site.wait(site.show(id)["children"][0])
    site.ask("approvals.approve", id=request["id"])
    assert site.wait(id)["iterations"] == 2 and "the finding" in model.requests[-1].last


def test_a_parent_that_stops_early_cancels_its_children_and_names_them(site, model):
    model.on("go", BACKGROUND, call("list_files"))
    model.on("errand", say("never").after(300))
    site.start()
    result = site.run("go", budget={"iterations": 2})
    (child,) = result["children"]
    assert result["status"] == "exhausted" and f"cancelled with it: {child}" in result["reason"]
    assert site.wait(child)["status"] == "cancelled"


def test_a_background_child_is_remembered_through_a_compression(site, model, gate):
    site.configure({"tools": ["delegate", "files"]}, models={"default": {"context_window": 6000}})
    turns = iter([BACKGROUND, *(call("list_files", path=f"{n}") + say("so " * 900) for n in range(7))])

    def turn(request):
        if request.task.startswith("errand"):
            return say("the finding").after(gate)
        return next(turns, say("early")) if request.tools else say("A summary.")

    model.on("go", turn)
    model.on("errand", turn)
    site.start()
    id = site.submit("go")
    eventually(lambda: site.show(id)["status"] == "waiting")
    (child,) = site.show(id)["children"]
    assert f"have not answered yet:\n- {child}: errand" in model.requests[-1].messages[1]["content"]
    gate.set()
    assert site.wait(id)["status"] == "completed" and "the finding" in model.requests[-1].last


def test_a_background_child_that_cannot_start_is_reported(site, model):
    site.configure(limits={"tree_runs": 1})
    model.on("go", BACKGROUND, say("done"))
    site.start()
    assert site.run("go")["status"] == "completed" and "limits.tree_runs" in model.requests[-1].last


def test_a_message_reaches_an_allowed_agent_whose_answer_comes_back(site, model):
    pair(site)
    sends = call("send_message", to="peer", text="errand") + call("send_message", to="stranger", text="errand")
    model.on("go", sends, say("done"))
    model.on("errand", say("fourteen"))
    site.start()
    (child,) = site.run("go")["children"]
    assert (site.show(child)["agent"], site.show(child)["source"]) == ("peer", "message")
    assert "The agent main sent this" in model.asked("errand")[0].last
    last = model.asked("go")[-1]
    assert "may not address 'stranger'" in last.results[1] and "fourteen" in last.last


def test_a_message_reaches_a_named_target_and_no_other(site, model):
    pair(site, {"messages": {"deliver": {"team": "shop.notices"}}})
    sends = call("send_message", to="team", text="é, sold out") + call("send_message", to="shop.other", text="x")
    model.on("go", sends, say("done"))
    site.cli("run", "go")
    messages = site.read(outbox.due, "subject", 9)
    assert [(each.address, each.payload.decode()) for each in messages] == [("shop.notices", "é, sold out")]


def test_the_hop_limit_ends_a_ping_pong(site, model):
    pair(site, {"messages": {"agents": ["peer"], "hops": 3}})
    model.on("ping", call("send_message", to="peer", text="pong"), say("done"))
    model.on("pong", call("send_message", to="main", text="ping"), say("done"))
    site.start()
    site.run("ping")
    assert statuses(site) == {"completed": 4}
    assert sum("messages.hops (3)" in request.last for request in model.requests) == 1


def test_the_trees_budget_ends_agents_that_never_stop_writing(site, model):
    pair(site, limits={"tree_iterations": 12})
    model.on("ping", lambda request: call("send_message", to="peer", text=f"pong {request.turn}"))
    model.on("pong", lambda request: call("send_message", to="main", text=f"ping {request.turn}"))
    site.start()
    assert site.run("ping")["cause"] == "limits.tree_iterations" and len(model.requests) <= 12
    eventually(lambda: set(statuses(site)) <= {"exhausted", "cancelled"})


def test_a_message_to_oneself_wins_no_tool_back(site, model):
    pair(site, {"tools": ["send_message", "files"], "messages": {"agents": ["main"]}})
    model.on("go", call("send_message", to="main", text="errand"), say("done"))
    model.on("errand", say("ran"))
    site.start()
    site.run("go", tools=["send_message"])
    assert model.asked("errand")[0].tools == ["send_message"]


def test_a_message_can_need_approval(site, model):
    pair(site, {"permissions": {"send_message": "ask"}})
    model.on("go", call("send_message", to="peer", text="errand"), say("done"))
    site.start()
    request = asked(site, id := site.submit("go"))
    assert not site.show(id)["children"]
    site.ask("approvals.approve", id=request["id"])
    assert len(site.wait(id)["children"]) == 1


@pytest.mark.parametrize(
    ("main", "why"),
    [
        ({"messages": {"agents": ["pear"]}}, "Did you mean 'peer'"),
        ({"messages": {"agents": ["peer"], "deliver": {"peer": "a.b"}}}, "Rename it"),
        ({"messages": {"deliver": {"team": "webhook:ops"}}}, "deliver.team: webhooks.outgoing has no 'ops'"),
        ({"messages": {"deliver": {"team": "chat:nowhere:1"}}}, "deliver.team: there is no bridge named 'nowhere'"),
        ({"verify": {"judge": "defalt"}}, "Did you mean 'default'"),
        ({"verify": {"schema": {"type": 3}}}, "not a valid JSON Schema"),
        ({"strategy": "graph"}, "needs a `graph`"),
    ],
)
def test_a_mistake_in_the_settings_is_named(site, main, why):
    pair(site, main)
    with pytest.raises(ConfigError, match=why):
        toolbox_of(load_config(site.config))
