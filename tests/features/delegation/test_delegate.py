import json
import re

import pytest

from tests.support.model import Turn, call, say
from tests.support.waiting import eventually


def delegating(*tasks, **arguments):
    return Turn(calls=[("delegate", {"task": task, **arguments}) for task in tasks])


def busy(request):
    return call("list_files", path="./" * request.turn + ".")


def test_children_run_in_parallel_with_fresh_contexts_and_the_parent_gets_each_outcome(site, model, gate):
    model.on("parent", delegating("child one", "child two"), say("done"))
    model.on("child one", say("first").after(gate))
    model.on("child two", say("second").after(gate))
    site.start()
    id = site.submit("parent")
    eventually(lambda: model.in_flight == 2)
    assert site.show(id)["status"] == "waiting"
    gate.set()
    children = site.wait(id)["children"]
    assert [json.loads(result) for result in model.asked("parent")[-1].results] == [
        {"id": children[0], "status": "completed", "output": "first"},
        {"id": children[1], "status": "completed", "output": "second"},
    ]
    assert len(model.asked("child one")[0].messages) == 2
    assert site.show(children[0])["parent"] == id


def test_each_child_has_its_own_counter_and_is_told_its_size(site, model):
    model.on("the parent", *[busy] * 30, delegating("job a", "job b", "job c"), say("done"))
    model.on("job", busy)
    site.start()
    result = site.run("the parent")
    assert (result["status"], result["iterations"]) == ("completed", 32)
    children = [site.show(child) for child in result["children"]]
    assert [(child["status"], child["iterations"]) for child in children] == [("exhausted", 50)] * 3
    assert "50 iterations" in model.asked("job")[0].last
    assert json.loads(model.asked("the parent")[-1].results[-1])["status"] == "exhausted"


def test_with_one_slot_three_generations_finish_and_a_fourth_is_refused(site, model):
    site.configure(limits={"concurrent_runs": 1})
    for number in range(3):
        model.on(f"level {number}", delegating(f"level {number + 1}"), say("done"))
    result = site.json("run", "level 0")
    assert result["status"] == "completed"
    assert [run["status"] for run in site.json("runs")] == ["completed"] * 3
    assert "delegate" not in model.asked("level 2")[0].tools
    assert "children.depth is 2" in model.asked("level 2")[1].last


def test_children_beyond_the_limit_queue(site, model, gate):
    model.on("the parent", delegating(*(f"job {n}" for n in range(12))), say("done"))
    model.on("job", say("ok").after(gate))
    site.start()
    id = site.submit("the parent")
    eventually(lambda: model.in_flight == 8)
    assert [site.show(child)["status"] for child in site.show(id)["children"]] == ["running"] * 8 + ["queued"] * 4
    gate.set()
    assert [site.show(child)["status"] for child in site.wait(id)["children"]] == ["completed"] * 12
    assert model.most_in_flight == 8


def test_a_tree_has_a_cap_on_runs(site, model):
    site.configure(limits={"tree_runs": 3})
    model.on("the parent", delegating("job a", "job b", "job c"), say("done"))
    site.start()
    assert len(site.run("the parent")["children"]) == 2
    assert "limits.tree_runs (3)" in model.asked("the parent")[-1].results[2]


def test_a_tree_has_a_cap_on_iterations(site, model):
    site.configure(limits={"tree_iterations": 20})
    model.on("the parent", delegating(*(f"job {n}" for n in range(6))), say("done"))
    model.on("job", busy)
    site.start()
    result = site.run("the parent")
    assert (result["status"], result["cause"]) == ("exhausted", "limits.tree_iterations")
    assert sum(run["iterations"] for run in site.ask("runs")) == len(model.requests) == 20


def test_only_listed_agents_take_children_and_each_has_its_own_tools_and_budget(site, model):
    others = {"reader": {"tools": ["list_files"], "budget": {"iterations": 3}, "description": "Reads."}, "payer": {}}
    site.configure({"children": {"agents": ["reader"]}, "tools": ["delegate"]}, agents=others)
    model.on("the parent", delegating("job", agent="reader") + delegating("job", agent="payer"), say("done"))
    model.on("job", busy)
    site.start()
    (child,) = map(site.show, site.run("the parent")["children"])
    assert (child["agent"], child["iterations"]) == ("reader", 3)
    assert model.asked("job")[0].tools == ["list_files"]
    assert b"reader: Reads." in model.asked("the parent")[0].raw
    assert "children.agents" in model.asked("the parent")[-1].results[1]


def test_a_child_of_the_same_agent_inherits_its_parents_tools(site, model):
    model.on("the parent", delegating("job"), say("done"))
    model.on("job", say("ok"))
    site.start()
    site.run("the parent", tools=["delegate", "read_file"])
    assert model.asked("job")[0].tools == ["delegate", "read_file"]


@pytest.mark.parametrize("background", [False, True])
def test_a_childs_long_answer_is_cut_like_any_result_and_can_be_recalled(site, model, background):
    def page(request):
        (id,) = re.findall(r'recall with id \\"([\w-]+)', request.raw.decode())
        assert len(request.last) < 1500
        return call("recall", id=id, offset=25_000)

    site.configure(limits={"tool_output_chars": 1000})
    model.on("[part]", say("a" * 25_000 + "needle" * 50 + "z" * 24_700).after(0.1 * background))
    start = call("delegate", task="[part]", background=background)
    model.on("[whole]", start, *[say("Waiting.")] * background, page, lambda request: say(request.last))
    site.start()
    assert "needle" in site.run("[whole]")["output"]


def test_background_answers_that_overflow_the_window_together_are_shortened(site, strict, setup, gate):
    setup({"children": {"concurrent": 12}}, context_window=32_000)
    strict.on("[part]", say("word " * 2400))
    starts = sum(
        (call("delegate", task=f"[part] {n}", background=True) for n in range(11)),
        call("delegate", task="[part]", background=True),
    )
    strict.on("[whole]", starts, say("Waiting.").after(gate), say("All in."))
    site.start()
    id = site.submit("[whole]")
    eventually(lambda: len(site.ask("runs", status="completed")) == 12)
    gate.set()
    result = site.wait(id)
    assert (result["status"], result["reason"]) == ("completed", None)
    assert len(result["children"]) == 12
    assert all(child in strict.requests[-1].raw.decode() for child in result["children"])
    assert strict.requests[-1].tokens < 16_000
