import asyncio
import concurrent.futures

import pytest

from swarm.agent.post_run import post_run_call
from swarm.store import outbox, queue, results
from tests.support.model import Turn, call, say
from tests.support.waiting import eventually

PRICED = {"default": {"price": {"input": 1000, "output": 1000}, "max_output_tokens": 300}}  # a thousandth a token


def busy(request):
    """Uses all the output that it is allowed, as the worst case does."""
    calls = [("list_files", {"path": "./" * request.turn + "."})]
    return Turn(calls=calls, usage=(len(request.raw) // 4, request.body["max_tokens"]), delay=0.01)


def tokens(*runs):
    return sum(run["usage"]["input_tokens"] + run["usage"]["output_tokens"] for run in runs)


@pytest.mark.parametrize(
    ("name", "main", "limits"),
    [
        ("budget.tokens", {"budget": {"tokens": 5000}}, {}),
        ("budget.cost", {"budget": {"cost": 5}}, {}),
        ("limits.tree_tokens", {}, {"tree_tokens": 5000}),
        ("limits.tree_cost", {}, {"tree_cost": 5}),
        ("daily.tokens", {"daily": {"tokens": 5000}}, {}),
        ("daily.cost", {"daily": {"cost": 5}}, {}),
    ],
)
def test_a_hard_cap_ends_the_run_with_a_report_from_the_journal(site, model, name, main, limits):
    site.configure(main | {"tools": ["list_files"]}, limits=limits, models=PRICED)
    model.on("work", busy)
    site.start()
    result = site.run("work")
    assert (result["status"], result["cause"]) == ("exhausted", name)
    assert name in result["reason"]
    assert 3500 < tokens(result) <= 5050
    assert result["usage"]["cost"] == pytest.approx(tokens(result) / 1000)
    assert f"list_files × {result['iterations']}" in result["output"]
    assert len(model.requests) == result["iterations"]


def test_fifty_children_cannot_overshoot_together_and_wait_for_each_others_reservations(site, model):
    def frugal(request):
        return Turn(**vars(busy(request)) | {"usage": (len(request.raw) // 4, 100)})

    main = {"children": {"concurrent": 50}, "tools": ["list_files", "delegate"]}
    site.configure(main, limits={"tree_tokens": 40_000}, models={"default": {"max_output_tokens": 2000}})
    model.on("the parent", Turn(calls=[("delegate", {"task": f"job {n}"}) for n in range(50)]), say("done"))
    model.on("job", frugal)
    site.start()
    site.run("the parent")
    everyone = site.ask("runs", limit=100)
    assert 38_000 < tokens(*everyone) <= 40_400
    assert {run["cause"] for run in everyone} == {"limits.tree_tokens"}
    assert 1 < model.most_in_flight < 20


def test_tasks_over_a_daily_cap_stay_queued_and_alert_once(site, model):
    site.configure({"daily": {"tokens": 3000}, "tools": ["list_files"]}, models=PRICED)
    model.on("work", busy)
    first = site.json("run", "work", code=3)
    site.start()
    asked, later = len(model.requests), [site.submit("hello " * 500) for _ in range(2)]
    site.ask("resume", id=first["id"])
    eventually(lambda: all(site.read(results.find, id)["hold"] == "daily" for id in later))
    assert [site.show(id)["status"] for id in later] == ["queued"] * 2
    assert site.read(queue.length) >= 2  # so `limits.queued_tasks` bounds them
    assert not [request for request in model.requests[asked:] if "hello" in request.last]
    site.stop()
    site.configure()
    site.start()
    assert [site.wait(id)["status"] for id in later] == ["completed"] * 2


def test_swarm_run_says_when_it_waits_for_a_new_day(site, model):
    site.configure({"daily": {"tokens": 3000}, "tools": ["list_files"]})
    model.on("work", say("done", usage=(2900, 10)))
    site.start()
    site.run("work")
    command = site.spawn("run", "hello")
    eventually(lambda: site.read(results.find, site.ask("runs")[0]["id"])["hold"] == "daily")
    site.ask("cancel", id=site.ask("runs")[0]["id"])
    assert "queued until midnight UTC: daily.tokens (3000) is used up" in command.stderr.read()


def test_the_operator_hears_of_a_daily_cap_once(site, model):
    site.configure({"daily": {"tokens": 10}})
    for _ in range(2):
        assert site.json("run", "hello", code=3)["cause"] == "daily.tokens"
    (message,) = site.read(outbox.due, "alert", 10)
    assert b"daily.tokens" in message.payload


def test_calls_beyond_the_cap_on_tool_calls_do_not_run(site, model):
    writes = [("write_file", {"path": f"f{n}", "content": ""}) for n in range(5)]
    model.on("write", Turn(calls=writes), say("done"))
    site.start()
    result = site.run("write", budget={"tool_calls": 3})
    assert (result["status"], result["cause"]) == ("exhausted", "budget.tool_calls")
    assert sorted(path.name for path in site.workspace.glob("f*")) == ["f0", "f1", "f2"]


def test_seconds_cut_a_call_short_and_leave_out_queueing(site, model, gate):
    model.on("slow", say("never").after(gate))
    model.on("quick", say("ok"))
    site.start()
    slow = site.submit("slow", session="s", budget={"seconds": 2.5})
    quick = site.submit("quick", session="s", budget={"seconds": 2.4})
    assert site.wait(slow)["cause"] == "budget.seconds"
    assert site.wait(quick)["status"] == "completed"


def test_a_childs_time_is_its_parents_too(site, model, gate):
    model.on("the parent", call("delegate", task="job"), say("done"))
    model.on("job", say("never").after(gate))
    site.start()
    result = site.run("the parent", budget={"seconds": 1})
    assert {run["cause"] for run in site.ask("runs")} == {"budget.seconds"}
    assert '"status":"exhausted"' in result["output"]  # what its child answered


def test_seconds_leave_out_the_queue_for_a_model(site, model, gate):
    site.configure(models={"default": {"concurrent": 1}})
    model.on("slow", say("never").after(gate))
    site.start()
    site.submit("slow", budget={"seconds": 2.5})
    eventually(lambda: model.in_flight)
    quick, slow = site.submit("quick", budget={"seconds": 2}), site.submit("slow", budget={"seconds": 0.5})
    assert site.wait(quick)["status"] == "completed"
    assert site.wait(slow)["cause"] == "budget.seconds"


def test_a_cost_cap_without_a_price_is_a_configuration_error(site, model):
    site.start()
    assert "no `price`" in site.run("hello", budget={"cost": 1})["reason"]
    site.configure({"budget": {"cost": 1}})
    assert "agents.main.budget.cost: a cost cap needs a price" in site.cli("check", code=2).stderr


def test_usage_adds_up_by_day_agent_and_source(site, model):
    site.configure(models=PRICED)
    model.on("the parent", Turn(calls=[("delegate", {"task": "job"})], usage=(100, 10)), say("done", usage=(200, 10)))
    model.on("job", say("ok", usage=(50, 30)))
    site.json("run", "the parent")
    (row,) = site.json("usage")
    assert (row["agent"], row["source"], row["iterations"], row["input_tokens"]) == ("main", "cli", 3, 350)
    assert row["cost"] == pytest.approx(0.4)
    assert "0.4000" in site.cli("usage").stdout


@pytest.mark.both_stores
@pytest.mark.parametrize("first", ["lesson", "run"])
def test_a_call_after_a_run_and_another_run_share_the_days_cap(site, model, gate, first):
    def learn():
        return asyncio.run_coroutine_threadsafe(
            post_run_call(site.node.harness, ended, "skill", "Teach.", "[lesson]"), site.loop
        )

    site.configure({"daily": {"tokens": 10_000}, "tools": []})
    model.on("[short]", say("ok", usage=(10, 10)))
    model.on("[lesson]", say("learnt", usage=(10, 10)).after(gate))
    model.on("[run]", say("done", usage=(10, 10)).after(gate))
    site.start()
    ended = site.run("[short]")["id"]
    if first == "lesson":
        lesson = learn()
        eventually(lambda: model.in_flight)
        id = site.submit("[run]")
        eventually(lambda: (site.show(id)["waiting_for"] or {}).get("reason") == "reservations")
    else:
        id = site.submit("[run]")
        eventually(lambda: model.in_flight)
        lesson = learn()
        assert not concurrent.futures.wait([lesson], 0.2).done
    gate.set()
    assert (lesson.result(30), site.wait(id)["output"], model.most_in_flight) == ("learnt", "done", 1)


def test_runs_that_wait_for_a_new_day_count_as_queued_until_they_go_on_or_end(site, model):
    site.configure({"daily": {"tokens": 9000}, "tools": []})
    model.on("go", say("done", usage=(9000, 10)))
    site.start()
    site.run("go")
    ids = [site.submit("go") for _ in range(3)]
    eventually(lambda: [tree["hold"] for tree in site.ask("daemon.status")["trees"]] == ["daily"] * 3)
    assert site.read(queue.length) == 3
    site.ask("cancel", id=ids.pop())
    assert site.read(queue.length) == 2
    site.configure()
    site.ask("daemon.reload")
    assert [site.wait(id)["status"] for id in ids] == ["completed"] * 2 and site.read(queue.length) == 0
