import json

import pytest

from swarm.config.load import load_config
from swarm.core.entries import encode
from swarm.core.errors import ConfigError, Conflict, NotFound
from swarm.store import journal
from tests.features.strategies.support import HOSTILE, SHELL, asked, assert_replays, lines, said, traced
from tests.support.model import Raw, call, say
from tests.support.site import toolbox_of
from tests.support.waiting import eventually


def configure(site, nodes, main=None, top=None, **graph):
    """The first node starts. It is named, as the file's keys are sorted."""
    graph = {"nodes": nodes, "start": next(iter(nodes))} | graph
    agents = {"worker": {"workspace": "work", "skills": {"learn": False}}}
    site.configure(SHELL | {"strategy": "graph", "graph": graph} | (main or {}), agents=agents, **top or {})


def sh(command, **more):
    return {"tool": "shell", "arguments": {"command": command}, **more}


def note(name, **more):
    return sh(f"echo {name} >> ran; echo {name}", **more)


def worker(prompt, **more):
    return {"agent": "worker", "prompt": prompt, **more}


def test_agents_and_tools_pass_results_on_as_data(site, model):
    save = sh("printf %s {{results.ask}} > ran; echo saved")
    configure(site, {"ask": worker("errand: {{task}}", next="save"), "save": save})
    model.on("errand", call("list_files"), say(HOSTILE))
    site.start()
    result = site.run("count the stock")
    assert (result["status"], result["output"], result["iterations"]) == ("completed", "saved", 0)
    assert lines(site) == [HOSTILE] and model.requests[0].task.startswith("errand: count the stock")
    ask, save = site.ask("observe.trace", id=result["id"])["children"]
    assert (ask["step"], save["step"], [each["run"] for each in ask["children"]]) == ("ask", "save", result["children"])
    assert "step save: tool shell" in site.cli("trace", result["id"]).stdout
    assert_replays(site, result["children"][0], model.requests)
    with pytest.raises(NotFound, match="Replay a child"):
        site.ask("observe.replay", id=result["id"])


def test_an_edge_is_chosen_by_a_field(site, model):
    edges = [
        {"when": {"kind.name": ["bug", "crash"], "urgent": True}, "to": "page"},
        {"when": {"kind.name": "spam"}, "to": []},
        {"to": "file"},
    ]
    sort = worker("errand", schema={"type": "object"}, next=edges)
    configure(site, {"sort": sort, "page": note("page"), "file": note("file")})
    site.start()

    def outcome(**fields):
        model.on("errand", say(said(**fields)))
        return site.run("go")

    assert outcome(kind={"name": "crash"}, urgent=True)["output"] == "page"
    assert outcome(kind={"name": "crash"}, urgent=1)["output"] == "file"
    assert outcome(kind={"name": "__import__('os')"})["output"] == "file"
    assert json.loads(outcome(kind={"name": "spam"})["output"]) == {"kind": {"name": "spam"}}
    assert "no field 'kind.name'" in outcome()["reason"]


def test_an_edge_is_chosen_by_status_and_a_failure_without_one_ends_the_run(site, model):
    edges = [{"status": "exhausted", "to": "report"}, {"to": "fine"}]
    nodes = {"try": worker("errand", next=edges), "report": note("report"), "fine": note("fine")}
    configure(site, nodes, {"children": {"iterations": 1}})
    site.start()
    assert site.run("go")["output"] == "fine"
    model.on("errand", call("list_files"))
    assert site.run("go")["output"] == "report"
    model.on("errand", Raw("no", 400))
    result = site.run("go")
    assert result["status"] == "failed" and "the node try ended failed" in result["reason"]


def test_branches_run_at_once_and_a_join_waits_for_the_longest(site, model):
    nodes = {
        "fan": note("fan", next=["short", "long"]),
        "short": note("short", next="join"),
        "long": note("long", next="longer"),
        "longer": note("longer", next="join"),
        "join": sh("echo {{results.short}} {{results.longer}} >> ran", join=True),
    }
    nodes["short"]["arguments"]["command"] = "touch a; until [ -e b ]; do sleep 0.02; done; echo short"
    nodes["long"]["arguments"]["command"] = "touch b; until [ -e a ]; do sleep 0.02; done"
    configure(site, nodes)
    site.start()
    assert site.run("go")["status"] == "completed" and lines(site) == ["fan", "longer", "short longer"]


def test_a_join_does_not_wait_for_a_branch_that_was_not_taken(site):
    edges = [{"status": "failed", "to": "mend"}, {"to": "join"}]
    configure(
        site, {"try": note("try", next=edges), "mend": note("mend", next="join"), "join": note("join", join=True)}
    )
    site.start()
    assert site.run("go")["output"] == "join" and lines(site) == ["try", "join"]


def test_several_ends_give_an_output_for_each(site):
    configure(site, {"a": note("a"), "b": note("b")}, start=["a", "b"])
    site.start()
    assert json.loads(site.run("go")["output"]) == {"a": "a", "b": "b"}


def test_a_cycle_ends_at_its_visit_cap_and_a_resume_goes_on_from_there(site):
    again = [{"status": "failed", "to": "work"}]
    nodes = {"once": note("once", next="work"), "work": note("work", next="test", visits=2)}
    configure(site, nodes | {"test": sh("sed -n 4p ran | grep work", next=again)})
    site.start()
    result = site.run("go")
    assert (result["status"], result["reason"]) == ("exhausted", "graph.nodes.work.visits (2) is used up")
    site.ask("resume", id=result["id"])
    assert site.wait(result["id"])["status"] == "completed" and lines(site) == ["once", "work", "work", "work"]


def test_a_resume_runs_only_the_node_that_failed(site):
    configure(
        site,
        {"a": note("a", next="join"), "b": sh("cat made", next="join"), "join": note("join", join=True)},
        start=["a", "b"],
    )
    site.start()
    result = site.run("go")
    assert result["status"] == "failed"
    (site.workspace / "made").touch()
    site.ask("resume", id=result["id"])
    assert site.wait(result["id"])["status"] == "completed" and lines(site) == ["a", "join"]


@pytest.mark.parametrize("between_checkpoints", [500, 0])
def test_a_resume_repeats_no_node_though_the_session_has_gone_on(site, monkeypatch, between_checkpoints):
    monkeypatch.setattr("swarm.agent.checkpoints.ENTRIES_BETWEEN", between_checkpoints)
    configure(site, {"a": sh("echo {{task}} | tee -a ran", next="b"), "b": sh("cat made && echo {{results.a}}")})
    site.start()
    first, second = (site.run(prompt, session="s")["id"] for prompt in ("one", "two"))
    (site.workspace / "made").touch()
    for id, prompt in (first, "one"), (second, "two"):
        site.ask("resume", id=id)
        assert site.wait(id)["output"] == prompt
    assert lines(site) == ["one", "two"]


def test_each_task_in_a_session_starts_the_graph_anew(site):
    configure(site, {"a": note("a", next="b", visits=1), "b": note("b")})
    site.start()
    assert [site.run("go", session="s")["output"] for _ in range(2)] == ["b", "b"] and lines(site) == [*"abab"]


def test_a_tool_node_waits_for_approval(site):
    configure(site, {"a": note("a", next="b"), "b": note("b")}, {"permissions": {"shell": "ask"}})
    site.start()
    site.ask("approvals.approve", id=asked(site, id := site.submit("go"))["id"])
    site.ask("approvals.deny", id=asked(site, id)["id"])
    assert "denied" in site.wait(id)["reason"] and lines(site) == ["a"]
    assert len(traced(site, id, "wait")) == 2


def test_nodes_count_toward_the_budgets(site, model):
    configure(site, {"a": worker("errand", next="a", visits=50)}, top={"limits": {"tree_iterations": 4}})
    site.start()
    assert site.run("go", budget={"tool_calls": 2})["cause"] == "budget.tool_calls" and len(model.requests) == 2
    result = site.run("go")
    assert result["status"] == "exhausted" and "limits.tree_iterations" in result["reason"] and len(model.requests) == 6


def test_a_graphs_output_is_verified_once(site):
    configure(site, {"a": sh("echo x >> ran; echo {{task}}")}, {"verify": {"schema": {"type": "integer"}}})
    site.start()
    assert [site.run(prompt)["cause"] for prompt in ("7", "seven")] == [None, "verify"] and len(lines(site)) == 2


def test_a_steer_reaches_later_agents_and_a_cancel_stops_the_nodes(site, model, gate):
    configure(site, {"a": worker("errand", next="b"), "b": worker("chore")})
    model.on("errand", say("ran").after(gate))
    model.on("chore", say("never").after(300))
    site.start()
    id = site.submit("go")
    eventually(lambda: model.in_flight)
    site.ask("steer", id=id, text="Use French.")
    gate.set()
    assert "Use French." in eventually(lambda: model.asked("chore"))[0].last
    site.ask("cancel", id=id)
    assert [site.wait(each)["status"] for each in site.wait(id)["children"]] == ["completed", "cancelled"]


@pytest.mark.parametrize(
    ("nodes", "why"),
    [
        ({"a": note("a"), "b": note("b")}, "b.*is unreachable"),
        ({"a": note("a", next="b", visits=2), "b": note("b", next=["a", "b"])}, "the cycle b -> b is unbounded"),
        ({"first": note("a", next="frist")}, "Did you mean 'first'"),
        ({"a": {"agent": "wroker"}}, "Did you mean 'worker'"),
        ({"a": {"tool": "todo"}}, "Add it to the agent's `tools`"),
        ({"a": {"tool": "shell"}}, "command"),
        ({"a": {"tool": "shell", "agent": "worker"}}, "either `agent` or `tool`"),
        ({"a": worker("{{results.b}}")}, "no node"),
        ({"a": worker("{{a}}")}, "is not {{task}}"),
        ({"a": sh("sh -c {{task}}")}, "could run a result as code"),
        ({"a": note("a", next=[{"to": []}, {"to": []}])}, "is never taken"),
    ],
)
def test_a_faulty_graph_is_refused_with_its_place(site, nodes, why):
    configure(site, nodes)
    with pytest.raises(ConfigError, match=rf"(?s)agents\.yaml:\d+.*{why}"):
        toolbox_of(load_config(site.config))


def test_the_commands_check_and_draw_a_graph(site):
    edges = [{"when": {"say": 'a"b'}, "to": []}, {"status": "failed", "to": "end"}, {"to": "ask"}]
    nodes = {"ask": worker("errand", next=edges), "end": note("end")}
    configure(site, nodes)
    assert "unbounded" in site.cli("check", code=2).stderr
    nodes["ask"]["visits"] = 2
    configure(site, nodes)
    assert [line.strip() for line in site.cli("graph", "main").stdout.splitlines()] == [
        "flowchart TD",
        "start((start))",
        'n1(["ask<br>agent worker<br>at most 2 visits"])',
        'n2["end<br>tool shell"]',
        "start --> n1",
        'n1 -->|"say = a#34;b"| done((done))',
        'n1 -->|"failed"| n2',
        'n1 -->|"otherwise"| n1',
    ]
    assert "has no graph" in site.cli("graph", "worker", code=2).stderr


def _graph(site, **nodes):
    agents = {"worker": {"workspace": "work", "skills": {"learn": False}}}
    graph = {"strategy": "graph", "graph": {"nodes": nodes}, "tools": ["shell", "files", "delegate"]}
    site.configure(graph, agents=agents, limits={"tool_output_chars": 1000})
    site.start()


WAITS = {"tool": "shell", "arguments": {"command": "true"}}  # for an approval


@pytest.mark.parametrize(
    "nodes",
    [{"a": WAITS}, {"a": {"agent": "worker", "prompt": "Look.", "next": "b"}, "b": WAITS}],
    ids=["never", "over"],
)
def test_a_steer_that_no_agent_would_see_is_refused(site, nodes):
    _graph(site, **nodes)
    asked(site, id := site.submit("go"))
    with pytest.raises(Conflict, match="asks no model"):
        site.ask("steer", id=id, text="Wait!")


def test_a_steer_reaches_the_last_agent_until_that_has_started(site, model, gate):
    model.on("Look.", say("seen").after(gate))
    _graph(site, a=WAITS | {"next": "b"}, b={"agent": "worker", "prompt": "Look."})
    request = asked(site, id := site.submit("go"))
    site.ask("steer", id=id, text="In French!")
    site.ask("approvals.approve", id=request["id"])
    assert "In French!" in eventually(lambda: model.requests)[0].last
    with pytest.raises(Conflict, match="asks no model"):
        site.ask("steer", id=id, text="In German!")
    gate.set()
    assert site.wait(id)["output"] == "seen"


def test_a_graphs_session_does_not_grow_with_its_tasks(site, monkeypatch):
    async def checkpoint(tx):
        return await tx.value("SELECT length(checkpoint) FROM sessions WHERE name = 's'")

    def size_after(tasks):
        assert all(site.run("x" * 30_000, session="s")["status"] == "completed" for _ in range(tasks))
        return site.read(checkpoint)

    monkeypatch.setattr("swarm.agent.checkpoints.ENTRIES_BETWEEN", 5)
    _graph(site, a={"tool": "list_files"})
    assert size_after(3) == size_after(12) < 30_000


def test_long_outputs_reach_later_nodes_whole_and_are_not_loaded_at_each_wake(site, model):
    model.on("Write.", say(said(text="é" * 50_000, verdict="good")))
    _graph(
        site,
        a={"agent": "worker", "prompt": "Write.", "next": [{"when": {"verdict": "good"}, "to": "b"}]},
        b={"tool": "shell", "arguments": {"command": "seq 100000"}, "next": "c"},
        c=WAITS | {"next": "d"},
        d={"tool": "write_file", "arguments": {"path": "out", "content": "{{results.a.text}}{{results.b}}"}},
    )
    id = site.submit("go")
    site.ask("approvals.approve", id=asked(site, id)["id"])
    request = asked(site, id)
    assert sum(len(encode(line.entry)[1]) for line in site.read(journal.lines_of_run, id)) < 20_000
    site.ask("approvals.approve", id=request["id"])
    assert site.wait(id)["status"] == "completed"
    assert (site.workspace / "out").read_text() == "é" * 50_000 + "\n".join(map(str, range(1, 100_001)))
