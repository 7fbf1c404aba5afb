import asyncio
from itertools import pairwise

import pytest

from swarm import Context, tool
from tests.support.model import Turn, call, say
from tests.support.waiting import eventually


def counting(request):
    return call("list_files", path="./" * request.turn + ".")


def test_a_tool_result_reaches_the_model_and_its_answer_ends_the_run(site, model):
    (site.workspace / "orders.txt").write_text("4471 ships Friday")
    model.on("order", call("read_file", path="orders.txt"), lambda request: say(request.last))
    result = site.json("run", "Where is my order?", "--id", "t1", "--session", "s1")
    expected = {"id": "t1", "agent": "main", "session": "s1", "parent": None, "status": "completed", "reason": None}
    assert result | expected == result
    assert (result["output"], result["iterations"], result["children"]) == ("4471 ships Friday", 2, [])
    assert result["usage"]["output_tokens"] == 20


def test_at_the_cap_one_closing_call_without_tools_reports_and_the_run_is_exhausted(site, model):
    model.on("work", counting)
    site.start()
    result = site.run("work")
    assert (result["status"], result["iterations"], result["output"]) == ("exhausted", 90, "Closing report.")
    assert "budget.iterations (90)" in result["reason"]
    assert [request.body.get("tool_choice") for request in model.asked("work")] == [None] * 90 + ["none"]


def test_a_task_lowers_its_budget_and_cannot_raise_it(site, model):
    site.configure({"budget": {"iterations": 4}})
    model.on("work", counting)
    site.start()
    assert [site.run("work", budget={"iterations": n})["iterations"] for n in (2, 400)] == [2, 4]


def test_each_request_repeats_the_one_before_byte_for_byte(site, model):
    model.on("work", counting, counting, counting, say("done"))
    site.start()
    site.run("work", session="s")
    site.run("work again", session="s")
    assert len(model.asked("work")) == 8
    for before, after in pairwise(model.asked("work")):
        assert after.raw.startswith(before.raw[: before.raw.rindex(b"]")])


def test_read_only_calls_run_together_and_the_others_in_order(site, model):
    both, trace = asyncio.Barrier(2), []

    @tool(effect="read_only")
    async def look(name: str) -> str:
        """Look."""
        await both.wait()
        trace.append("look")
        return name

    @tool
    async def change(name: str, pause: float) -> str:
        """Change."""
        await asyncio.sleep(pause)
        trace.append(name)
        return name

    turn = call("change", name="a", pause=0.05) + call("change", name="b", pause=0)
    model.on("go", turn + call("look", name="c") + call("look", name="d"), say("done"))
    site.start([look, change])
    site.run("go")
    assert trace == ["a", "b", "look", "look"]
    assert model.asked("go")[-1].results == ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    ("name", "arguments", "told"),
    [
        ("no_such_tool", {}, "read_file"),
        ("read_fil", {"path": "a"}, "Did you mean 'read_file'?"),
        ("read_file", {}, "path: Field required"),
        ("read_file", {"path": "a", "start_lin": 2}, "Did you mean 'start_line'?"),
        ("list_files", '{"path": ', "must be one JSON object"),
        ("list_files", "[]", "must be one JSON object"),
    ],
)
def test_a_bad_call_gets_an_error_to_act_on_and_three_in_a_row_fail_the_run(site, model, name, arguments, told):
    model.on("go", Turn(calls=[(name, arguments)]))
    site.start()
    result = site.run("go")
    assert (result["status"], result["iterations"], result["cause"]) == ("failed", 3, "guards.bad_turns")
    assert told in model.asked("go")[-1].results[0]


def test_a_good_turn_starts_the_count_of_bad_ones_anew(site, model):
    model.on("go", call("a"), call("b"), call("list_files"), call("c"), call("d"), say("done"))
    site.start()
    assert site.run("go")["status"] == "completed"


def test_an_answer_cut_at_the_output_limit_is_continued_and_cut_calls_never_run(site, model):
    cut_call = Turn(calls=[("write_file", {"path": "x", "content": "y"})], finish="length")
    model.on("go", say("It ships ", finish="length"), say("Friday."))
    model.on("write", cut_call)
    site.start()
    assert site.run("go")["output"] == "It ships Friday."
    assert site.run("write")["status"] == "failed"
    assert not (site.workspace / "x").exists()


def test_an_empty_reply_is_not_an_answer(site, model):
    model.on("go", say(""))
    site.start()
    assert site.run("go")["status"] == "failed"
    assert "was empty" in model.asked("go")[-1].last


def test_a_tool_that_raises_gives_an_error_and_one_that_times_out_an_unknown_outcome(site, model):
    @tool
    def pay(context: Context, how: str) -> str:
        """Pay."""
        raise {"bug": KeyError("card"), "slow": TimeoutError()}[how]

    model.on("go", call("pay", how="bug") + call("pay", how="slow"), say("done"))
    site.start([pay])
    assert site.run("go")["status"] == "completed"
    bug, slow = model.asked("go")[-1].results
    assert bug == "Error: KeyError: 'card'"
    assert slow.startswith("Outcome unknown")


def test_a_task_can_drop_tools_but_not_add_them(site, model):
    model.on("go", call("write_file", path="x", content="y"), say("done"))
    site.start()
    site.run("go", tools=["read_file", "shell"])
    assert model.asked("go")[0].tools == ["read_file"]
    assert "not available" in model.asked("go")[1].last
    assert not (site.workspace / "x").exists()


def test_the_answer_to_a_steer_is_not_glued_to_a_reply_that_was_cut(site, model, gate):
    model.on("story", say("Once upon a ti", finish="length").after(gate))
    model.on("2+2", say("4"))
    site.start()
    id = site.submit("story")
    eventually(lambda: model.in_flight)
    site.ask("steer", id=id, text="what is 2+2?")
    gate.set()
    assert site.wait(id)["output"] == "4" and "Continue" not in model.requests[-1].last
