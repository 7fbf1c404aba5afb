import asyncio
import json

import pytest

from swarm import tool
from swarm.core.entries import Call, Reply, SideCall, ToolResult
from swarm.core.errors import NotFound
from swarm.features.strategies.todo import Todo
from tests.support.model import Raw, call, say
from tests.support.waiting import eventually

SHELL = {"tools": ["shell", "files", "delegate"]}
LOOK = call("list_files", path=".")


@tool(effect="read_only")
async def nap(seconds: float) -> str:
    """Do nothing."""
    await asyncio.sleep(seconds)
    return "z" * 3000


def walk(span):
    yield span
    for child in span["children"]:
        yield from walk(child)


def shape(span):
    return [(each["kind"], each["name"]) for each in walk(span)][1:]


def of_kind(top, kind):
    return [span for span in walk(top) if span["kind"] == kind]


def trace(site, id):
    """A run's tree, checked for what holds of every tree."""
    top = site.ask("observe.trace", id=id)
    assert len({span["id"] for span in walk(top)}) == len(list(walk(top)))
    for span in walk(top):
        assert span["end"] is None or span["start"] <= span["end"]
        for child in span["children"]:
            assert span["start"] <= child["start"]
            assert span["end"] is None or child["kind"] == "run" or child["end"] <= span["end"]
        if span["kind"] == "iteration":
            assert all(span["children"][0]["end"] <= tool["start"] for tool in span["children"][1:])
        if span["kind"] == "run" and span["end"]:
            assert sum(span["time"].values()) == pytest.approx(span["end"] - span["start"], abs=1e-4)
    return top


@pytest.mark.both_stores
def test_the_tree_has_each_step_with_its_input_output_tokens_and_cost(site, model):
    site.configure(models={"default": {"price": {"input": 1, "output": 2}}})
    model.on("parent", LOOK + call("delegate", task="child") + call("nonsense"), say("done", usage=(1000, 500)))
    site.start()
    result = site.run("parent")
    top = trace(site, result["id"])
    assert shape(top) == [
        *[("iteration", "iteration 1"), ("model", "default"), ("tool", "list_files"), ("tool", "delegate")],
        *[("run", "main"), ("iteration", "iteration 1"), ("model", "default")],
        *[("tool", "nonsense"), ("iteration", "iteration 2"), ("model", "default")],
    ]
    assert (top["input"], top["output"], top["status"]) == ("parent", "done", "completed")
    listing, delegation, nonsense = of_kind(top, "tool")
    assert (json.loads(listing["input"]), listing["output"]) == ({"path": "."}, "(The folder is empty.)")
    assert [delegation["children"][0]["run"], nonsense["fault"]] == [*result["children"], "invalid"]
    last = top["children"][1]
    assert (last["iteration"], last["tokens"], last["cost"]) == (2, {"input": 1000, "cached": 0, "output": 500}, 0.002)
    assert top["cost"] == pytest.approx(sum(each["cost"] for each in top["children"]))
    site.stop()
    assert site.json("trace", result["id"]) == top
    text = site.cli("trace", result["id"]).stdout
    assert all(span["id"] in text for span in walk(top))
    assert "✗ invalid" in text and "time: queue" in text and "In all: 2 runs, 3 iterations" in text
    assert "cut short" not in text


def test_time_is_split_and_calls_side_by_side_count_once(site, model):
    naps = call("nap", seconds=0.3) + call("nap", seconds=0.1)
    model.on("parent", naps.after(0.2), call("delegate", task="child"), say("done"))
    model.on("child", say("ok").after(0.2))
    site.start([nap])
    first, behind = site.submit("parent", session="s"), site.submit("next", session="s")
    site.wait(behind)
    top = trace(site, first)
    long, short, _ = of_kind(top, "tool")
    assert long["start"] == short["start"] and short["end"] < long["end"]
    assert top["time"]["tools"] == pytest.approx(long["end"] - long["start"])
    assert top["time"]["model"] > 0.19 and top["time"]["tools"] > 0.29 and top["time"]["waiting"] > 0.19
    assert long["output"].endswith("[1000 more characters]")
    assert "z" * 3000 in site.cli("trace", first, "--full").stdout
    later = trace(site, behind)
    assert shape(later) == [("iteration", "iteration 1"), ("model", "default")]
    assert later["time"]["queue"] > 0.3 and of_kind(later, "model")[0]["model"] == "scripted"


def test_a_live_run_shows_the_call_in_flight_and_a_queued_one_nothing(site, model, gate):
    model.on("go", LOOK, say("done").after(gate))
    site.start()
    id, behind = site.submit("go", session="s"), site.submit("later", session="s")
    eventually(lambda: len(model.requests) == 2)
    live = trace(site, id)
    assert [span["kind"] for span in walk(live) if span["end"] is None] == ["run", "iteration", "model"]
    assert [trace(site, behind)[name] for name in ("status", "input", "children")] == ["queued", "later", []]
    site.ask("cancel", id=behind)
    assert trace(site, behind)["status"] == "cancelled"
    gate.set()
    site.wait(id)
    assert [each["id"] for each in trace(site, id)["children"]] == [each["id"] for each in live["children"]]


def test_a_call_that_a_cancel_cut_short_leaves_its_tokens_on_the_run(site, model, gate):
    model.on("go", LOOK, say("never").after(gate))
    site.start()
    id = site.submit("go")
    eventually(lambda: len(model.requests) == 2)
    site.ask("cancel", id=id)
    assert site.wait(id)["status"] == "cancelled"
    steps = [(step["name"], step.get("fault")) for step in trace(site, id)["children"]]
    assert steps == [("iteration 1", None), ("iteration 2", "cancelled")]
    assert "were cut short" in site.cli("trace", id).stdout


def test_an_approval_is_a_wait_and_a_cancel_closes_what_was_open(site, model):
    site.configure(SHELL)
    model.on("go", call("shell", command="echo one"), call("shell", command="echo two"))
    site.start()
    id = site.submit("go")
    (request,) = eventually(lambda: site.ask("approvals.list", id=id))
    assert [(each["name"], each["end"]) for each in of_kind(trace(site, id), "wait")] == [("approval", None)]
    site.ask("approvals.approve", id=request["id"])
    eventually(lambda: len(of_kind(trace(site, id), "wait")) == 2)
    site.ask("cancel", id=id)
    top = trace(site, id)
    assert all(span["end"] for span in walk(top))
    ran, never = of_kind(top, "tool")
    assert "one" in ran["output"] and never["fault"] in ("interrupted", "skipped")


def test_a_resumed_run_counts_on_and_its_closing_report_is_no_iteration(site, model):
    site.configure({"budget": {"iterations": 1}})
    model.on("go", LOOK)
    site.start()
    id = site.run("go")["id"]
    site.ask("resume", id=id)
    site.wait(id)
    steps = [(each["name"], each.get("purpose")) for each in trace(site, id)["children"]]
    report = ("default", "closing")
    assert steps == [("iteration 1", None), report, ("resume", None), ("iteration 2", None), report]


def test_an_outage_is_a_wait_with_its_reason(site, model):
    site.configure(models={"default": {"retries": 0, "outage_seconds": 60, "backoff_seconds": 0.05}})
    model.on("go", Raw("overloaded", 503))
    site.start()
    id = site.submit("go")
    (wait,) = eventually(lambda: of_kind(trace(site, id), "wait"))
    assert wait["name"] == "model" and "503" in wait["input"]
    model.on("go", say("done"))
    site.wait(id)
    failed, wait, iteration = trace(site, id)["children"]
    assert (failed["fault"], failed["iteration"], iteration["iteration"]) == ("transient", 1, 1)
    assert wait["end"] == iteration["start"]


def test_what_a_feature_writes_shows_as_what_it_is(site, model):
    def closer(run, ending):
        run.record(Todo("unknown to traces"))
        run.record(SideCall("critique", "default", "fine"))
        run.record(Reply("", [Call("own", "check", "{}")], purpose="verify"))
        run.record(ToolResult("own", "passed"))
        run.record(ToolResult("of no call", "?"))

    site.start()
    site.node.harness.hooks.before_end.append(closer)
    id = site.run("go")["id"]
    assert shape(trace(site, id))[2:] == [("model", "default"), ("tool", "check")]
    assert site.ask("observe.replay", id=id)["exact"]


@pytest.mark.slow
def test_following_outlasts_a_kill_and_prints_each_step_once(site, model):
    site.configure(SHELL | {"permissions": {"shell": "allow"}})
    model.on("go", call("shell", command="touch began; sleep 60"), call("delegate", task="child"), say("done"))
    site.serve()
    id = site.submit("go")
    eventually((site.workspace / "began").exists)
    text, lines = site.spawn("trace", id, "--follow"), site.spawn("trace", id, "--follow", "--json")
    assert f"run {id} (main) running" in text.stdout.readline()
    first = lines.stdout.readline()
    site.kill()
    site.serve()
    site.wait(id)
    spans = [json.loads(line) for line in (first, *lines.stdout)]
    assert sorted(each["id"] for each in spans) == sorted(each["id"] for each in walk(trace(site, id)))
    assert (spans[-1]["status"], spans[-1]["parent"]) == ("completed", None)
    told = text.stdout.read()
    assert told.count("✗ unknown") == told.count("iteration 2") == told.count(f"run {id} (main) completed") == 1
    assert (text.wait(), lines.wait()) == (0, 0)


def test_an_unknown_run_is_named(site):
    site.start()
    with pytest.raises(NotFound):
        site.ask("observe.trace", id="nope")
    assert "no run 'nope'" in site.cli("trace", "nope", "--follow", code=2).stderr
