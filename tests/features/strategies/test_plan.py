import json
from itertools import count

import pytest

from benchmarks import planning
from swarm.core.entries import Compressed
from tests.features.strategies.support import HOSTILE, SHELL, asked, assert_replays, lines, meeting, plan, step, traced
from tests.support.model import call, say
from tests.support.waiting import eventually

PLANNER = SHELL | {"strategy": "plan"}


def note(id, after=None):
    return step(id, "shell", after, command=f"echo {id} >> ran")


@pytest.fixture(autouse=True)
def planner(site):
    site.configure(PLANNER)


def test_a_plan_takes_two_calls_and_its_steps_read_earlier_results(site, model):
    (site.workspace / "order.json").write_text(json.dumps({"items": [{"name": "kettle"}], "line": 2}))
    (site.workspace / "kettle.txt").write_text("one\ntwo\n")
    steps = (
        step("order", "read_file", path="order.json"),
        step("item", "read_file", path="{{results.order.items.0.name}}.txt", start_line="{{results.order.line}}"),
        step("save", "write_file", path="out", content="{{results.order.line}}"),
    )
    model.on("go", plan(*steps), say("done"))
    site.start()
    result = site.run("go")
    assert (result["status"], result["iterations"], len(model.requests)) == ("completed", 2, 2)
    (told,) = model.requests[-1].results
    assert "two" in told and "one" not in told and lines(site, "out") == ["2"]
    assert_replays(site, result["id"], model.requests)
    whole = traced(site, result["id"], "tool")[0]
    assert [(each["step"], each["fault"]) for each in whole["children"]] == [(each["id"], None) for each in steps]
    assert json.loads(whole["children"][1]["input"]) == {"path": "kettle.txt", "start_line": 2}
    session = json.loads(site.cli("export").stdout)
    assert [each["kind"] for each in session["messages"] if each.get("calls")] == ["turn", "steps", "steps", "steps"]


def test_the_benchmark_needs_two_calls_and_a_third_of_the_tokens():
    plain, planned = planning.measure("react", 0), planning.measure("plan", 0)
    assert (plain.calls, planned.calls) == (11, 2) and planned.tokens * 3 <= plain.tokens


def test_independent_steps_run_at_once(site, model):
    model.on("go", plan(*(step(f"s{n}", "meet", []) for n in range(3))), say("done"))
    site.start([meeting(3)])
    site.run("go")
    assert model.requests[-1].results[0].count("met") == 3


def test_a_child_works_while_a_command_beside_it_does(site, model):
    wait = step("wait", "shell", [], command="until [ -e made ]; do sleep 0.02; done")
    model.on("go", plan(wait, step("child", "delegate", [], task="errand")), say("done"))
    model.on("errand", call("write_file", path="made", content="x"), say("made it"))
    site.start()
    assert site.run("go")["status"] == "completed" and "Failed" not in model.requests[-1].results[0]


def test_steps_with_effects_keep_their_order_unless_the_plan_says_otherwise(site, model):
    slow = step("slow", "shell", command="sleep 0.1; echo slow >> ran")
    model.on("go", plan(slow, note("quick"), step("look", "read_file", path="ran")), say("done"))
    site.start()
    site.run("go")
    assert "slow\nquick" in model.requests[-1].results[0]


def test_a_result_stays_data_in_a_command_and_is_not_filled_again(site, model):
    (site.workspace / "in").write_text(HOSTILE)
    command = """printf %s {{results.first}} > bare; printf %s "<{{results.first}}>" > quoted"""
    model.on("go", plan(step("first", "read_file", path="in"), step("use", "shell", command=command)), say("done"))
    site.start()
    site.run("go")
    assert (lines(site, "bare"), lines(site, "quoted")) == ([HOSTILE], [f"<{HOSTILE}>"])
    assert not (site.workspace / "pwned").exists()


def test_a_step_gets_the_whole_of_a_result_that_the_model_sees_cut(site, model):
    site.configure(PLANNER, limits={"tool_output_chars": 1000})
    steps = (
        step("long", "shell", command="seq 2000"),
        step("save", "write_file", path="out", content="{{results.long}}"),
    )
    model.on("go", plan(*steps), call("recall"), say("done"))
    site.start()
    site.run("go")
    told, listed = model.requests[-1].results
    assert len(lines(site, "out")) == 2000 and len(told) < 1200 and "seq 2000" in listed


def test_a_step_can_be_a_child_in_the_plain_loop_whose_json_feeds_the_next(site, model):
    schema = {"type": "object", "required": ["file"]}
    child = step("find", "delegate", task="errand", output_schema=schema)
    model.on("go", plan(child, step("save", "write_file", path="{{results.find.file}}", content="x")), say("done"))
    model.on("errand", call("list_files"), say('{"file": "found"}'))
    site.start()
    result = site.run("go")
    assert lines(site, "found") == ["x"] and "run_plan" not in model.asked("errand")[0].tools
    (find,) = [span for span in traced(site, result["id"], "tool") if span.get("step") == "find"]
    assert [each["run"] for each in find["children"]] == result["children"]


def test_an_invalid_plan_runs_nothing_and_is_told_why(site, model):
    faults = {
        "Did you mean 'shell'": step("b", "shel"),
        "no earlier step is called 'c'": step("b", "read_file", path="{{results.c}}"),
        "no earlier step is called 'b'": step("b", "list_files", ["b"]),
        "another step has this id": step("a", "list_files"),
        "needs the argument 'content'": step("b", "write_file", path="{{results.a}}"),
        "has no argument 'pth'": step("b", "list_files", pth="{{results.a}}"),
        "could run a result as code": step("b", "shell", command="sh -c {{results.a}}"),
        "'run_plan' cannot be called": step("b", "run_plan", steps=[]),
        "steps.1.tool": {"id": "b"},
    }
    site.start()
    for why, bad in faults.items():
        model.on("go", plan(note("a"), bad), say("done"))
        site.run("go")
        assert why in model.requests[-1].results[0]
    model.on("go", plan(*(note(f"s{n}") for n in range(31))), say("done"))
    site.run("go")
    assert "plan.steps is 30" in model.requests[-1].results[0] and not lines(site)


def test_a_failed_step_leads_to_a_new_plan_that_builds_on_the_old(site, model):
    first = plan(step("a", "shell", command="echo kept"), step("b", "shell", command="exit 3"), note("never"))
    model.on("go", first, plan(step("c", "shell", command="echo {{results.a}} >> ran")), say("done"))
    site.start()
    assert site.run("go")["status"] == "completed" and lines(site) == ["kept"]
    assert all(text in model.requests[1].last for text in ("Failed: b", "Not run: never", "Write a new plan"))


def test_plans_that_keep_failing_lead_to_the_plain_loop(site, model):
    site.configure(PLANNER | {"plan": {"replans": 1}})
    failing = [plan(step("a", "read_file", path=f"missing{n}")) for n in range(2)]
    model.on("go", *failing, plan(note("refused")), call("shell", command="echo plain >> ran"), say("done"))
    site.start()
    assert site.run("go")["status"] == "completed" and lines(site) == ["plain"]
    assert ["plan.replans is 1" in told for told in model.requests[-1].results] == [False, True, True, False]


def test_a_step_waits_for_approval_of_its_filled_arguments_and_a_denial_fails_it(site, model):
    site.configure(PLANNER | {"permissions": {"shell": "ask"}})
    (site.workspace / "in").write_text("word")
    steps = step("a", "read_file", path="in"), step("b", "shell", command="echo {{results.a}} >> ran"), note("c")
    model.on("go", plan(*steps, note("d")), say("done"))
    site.start()
    request = asked(site, id := site.submit("go"))
    assert "echo 'word'" in request["text"] and not lines(site)
    site.stop()
    site.start()
    site.ask("approvals.approve", id=request["id"])
    site.ask("approvals.deny", id=asked(site, id)["id"])
    assert site.wait(id)["iterations"] == 2 and lines(site) == ["word"]
    assert "Failed: c" in model.requests[-1].last and "Not run: d" in model.requests[-1].last
    assert [span["name"] for span in traced(site, id, "wait")] == ["approval", "approval"]


def test_a_plan_cannot_use_a_tool_that_its_task_has_dropped(site, model):
    model.on("go", plan(note("a")), say("done"))
    site.start()
    site.run("go", tools=["files"])
    assert "this task may not use it" in model.requests[-1].last and not lines(site)


def test_steps_count_toward_the_budget_and_a_resume_knows_what_was_done(site, model):
    site.configure(PLANNER | {"budget": {"tool_calls": 2}})
    model.on("go", plan(*(note(f"s{n}") for n in range(4))))
    site.start()
    result = site.run("go")
    assert (result["cause"], lines(site)) == ("budget.tool_calls", ["s0", "s1"]) and "shell" in result["output"]
    model.on("go", say("done"))
    site.ask("resume", id=result["id"])
    assert site.wait(result["id"])["status"] == "completed"
    (told,) = model.requests[-1].results
    assert "## s1" in told and "[exit status 0]" in told and lines(site) == ["s0", "s1"]


def test_a_steer_stops_the_steps_that_have_not_begun(site, model, gate):
    model.on("go", plan(step("a", "delegate", task="errand"), note("b")), say("done"))
    model.on("errand", say("ran").after(gate))
    site.start()
    id = site.submit("go")
    eventually(lambda: model.asked("errand"))
    site.ask("steer", id=id, text="Leave it.")
    gate.set()
    site.wait(id)
    assert "as a message came: b" in model.requests[-1].results[0] and not lines(site)


def test_results_outlast_a_compression(site, model):
    site.configure(PLANNER, models={"default": {"context_window": 8000}})
    turns = count()

    def turn(request):
        if (number := next(turns)) == 0:
            return plan(step("first", "shell", command="echo early"))
        if number < 9:
            return plan(step("fill", "shell", command=f"seq {number}000 {number}600"))
        return plan(step("z", "shell", command="echo {{results.first}} > ran")) if number == 9 else say("done")

    model.on("go", lambda request: turn(request) if request.tools else say("A summary."))
    site.start()
    result = site.run("go")
    assert result["status"] == "completed" and lines(site) == ["early"]
    assert any(isinstance(entry, Compressed) for entry in site.entries(result["id"]))
    assert_replays(site, result["id"], [request for request in model.requests if request.tools])


def test_the_todo_list_survives_compression_word_for_word(site, model):
    site.configure(
        {"tools": ["todo", "files"], "plan": {"todo_chars": 50}}, models={"default": {"context_window": 6000}}
    )
    first = [call("todo", items=["[x] read", "[ ] pay Ada"]), call("todo", items=["x" * 60])]
    turns = iter([*first, *(call("list_files", path=f"{n}") + say("so " * 900) for n in range(7)), call("todo")])
    model.on("go", lambda request: next(turns, say("done")) if request.tools else say("A summary."))
    site.start()
    id = site.run("go")["id"]
    last = model.requests[-1]
    assert "plan.todo_chars is 50" in model.requests[2].last and "run_plan" not in last.tools
    assert any(isinstance(entry, Compressed) and entry.summary for entry in site.entries(id))
    assert "- [x] read\n- [ ] pay Ada" in last.messages[1]["content"] and last.last == "- [x] read\n- [ ] pay Ada"
