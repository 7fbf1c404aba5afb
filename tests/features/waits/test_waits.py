import asyncio
import time
from datetime import datetime, timedelta

import pytest

from swarm import Client, Sleep, Task, WaitFor, tool
from swarm.core.errors import Conflict, Full, NotFound, Refused, TooLarge
from swarm.core.task import Origin
from tests.features.http.support import Api
from tests.features.strategies.support import plan, step
from tests.support.model import call, say
from tests.support.waiting import eventually

WAITS = {"tools": ["wait", "files", "delegate"]}
PARCEL = call("wait_for", name="parcel", timeout="3d")


@pytest.fixture
def start(site):
    def start(main=None, tools=(), **top):
        site.configure(WAITS | (main or {}), **top)
        site.start(tools)

    return start


def parked(site, id, reason):
    return eventually(lambda: (why := site.show(id)["waiting_for"]) and why["reason"] == reason and why)


def signal(site, id, name="parcel", **fields):
    return site.ask("waits.signal", id=id, name=name, **fields)


@pytest.mark.both_stores
def test_a_sleep_holds_no_slot_and_spends_no_seconds(site, model, start):
    model.on("nap", call("sleep", seconds=1.5), say("rested"))
    start({"budget": {"seconds": 1.4}}, limits={"concurrent_runs": 1})
    id = site.submit("nap")
    parked(site, id, "sleep")
    eventually(lambda: not site.node.supervisor.live)
    result = site.wait(id)
    assert result["output"] == "rested" and result["finished"] - result["created"] >= 1.5


@pytest.mark.both_stores
def test_a_wait_outlasts_a_restart_and_a_reload_without_being_claimed(site, model, start):
    model.on("order", PARCEL, say("it came"))
    start()
    id = site.submit("order")
    why = parked(site, id, "signal")
    assert why["until"] == pytest.approx(time.time() + 3 * 86_400, abs=60)
    assert f"swarm signal {id} parcel" in site.ask("obstacles", id=id)[0]
    epoch = site.read(lambda tx: tx.value("SELECT epoch FROM runs"))
    site.stop()
    site.start()
    site.ask("daemon.reload")
    site.run("another")
    assert site.read(lambda tx: tx.value("SELECT epoch FROM runs WHERE id = ?", id)) == epoch
    site.stop()
    site.cli("signal", id, "parcel", '{"kg": 2}')
    site.start()
    assert site.wait(id)["output"] == "it came"
    assert model.asked("order")[-1].results[0].endswith('{"kg":2}')


@pytest.mark.both_stores
def test_early_signals_are_kept_in_order_and_an_id_counts_once(site, model, start, gate):
    last = call("wait_for", name="parcel", timeout=0)
    model.on("order", (PARCEL + PARCEL + last).after(gate), say("done"))
    start()
    id = site.submit("order")
    signal(site, id, "other")
    for number in (1, 1, 2):
        signal(site, id, data=number, signal_id=f"e{number}")
    with pytest.raises(Conflict, match="belongs to the signal 'parcel'"):
        signal(site, id, "other", signal_id="e1")
    gate.set()
    site.wait(id)
    first, second, third = model.requests[-1].results
    assert (first[-1], second[-1]) == ("1", "2") and "timed out" in third
    assert signal(site, id, signal_id="e1")["status"] == "completed"
    with pytest.raises(Conflict, match="is completed"):
        signal(site, id)


def test_bad_signals_are_refused(site, model, start):
    model.on("order", PARCEL, say("done"))
    start(limits={"inbox_messages": 1})
    parked(site, id := site.submit("order"), "signal")
    signal(site, id, "other")
    for error, run, fields in [
        (NotFound, "none", {}),
        (Refused, id, {"name": "a b"}),
        (Refused, id, {"name": "parcel\n"}),
        (TooLarge, id, {"data": "x" * 2**20}),
        (Full, id, {"name": "other"}),
    ]:
        with pytest.raises(error):
            signal(site, run, **fields)
    assert "not JSON" in site.cli("signal", id, "parcel", "{a: 1}", code=2).stderr
    signal(site, id)
    assert site.wait(id)["status"] == "completed"


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ({}, "either"),
        ({"seconds": 1, "until": "2030-01-01"}, "either"),
        ({"seconds": -1}, "from 0 seconds"),
        ({"seconds": "9999w"}, "10 years"),
        ({"seconds": "soon"}, "not a length of time"),
        ({"until": "tomorrow"}, "not an ISO time"),
        ({"until": "2020-01-01T00:00Z"}, "Slept"),
        ({"seconds": "10ms", "until": ""}, "Slept"),
    ],
)
def test_what_the_model_is_told_of_a_sleep(site, model, start, arguments, told):
    model.on("nap", call("sleep", **arguments), say("done"))
    start()
    site.run("nap")
    assert told in model.requests[-1].results[0]


def test_times_are_read_and_told_in_the_runs_own_zone(site, model, start):
    model.on("nap", call("sleep", until="2090-03-14T09:00"), say("done"))
    start(timezone="Asia/Kathmandu")
    why = parked(site, id := site.submit("nap"), "sleep")
    assert why["until"] == datetime.fromisoformat("2090-03-14T09:00+05:45").timestamp()
    site.ask("steer", id=id, text="Wake up.")
    site.wait(id)
    assert "until 2090-03-14T09:00:00+05:45" in model.requests[-1].results[0]


@pytest.mark.both_stores
def test_a_steer_wakes_a_sleeper_and_the_calls_behind_the_wait_do_not_run(site, model, start):
    model.on("order", PARCEL + call("write_file", path="refund", content="x"), say("stopped"))
    start()
    parked(site, id := site.submit("order"), "signal")
    site.ask("steer", id=id, text="Never mind.")
    assert site.wait(id)["output"] == "stopped"
    woken, refused = model.requests[-1].results
    assert "cut short" in woken and "Not run" in refused and not (site.workspace / "refund").exists()
    assert "Never mind." in model.requests[-1].last


def test_the_calls_behind_a_wait_that_timed_out_do_not_run(site, model, start):
    refund = call("write_file", path="refund", content="x")
    model.on("order", call("wait_for", name="parcel", timeout=0.01) + refund, say("none came"))
    start()
    site.run("order")
    assert "ended unmet" in model.requests[-1].results[1] and not (site.workspace / "refund").exists()


def test_a_child_takes_a_signal_to_its_tree_and_makes_way_for_a_steer_to_its_parent(site, model, start):
    model.on("boss", call("delegate", task="errand"), say("done"))
    model.on("errand", PARCEL, call("sleep", seconds="1d"), say("back"))
    start()
    id = site.submit("boss")
    parked(site, child := eventually(lambda: site.show(id)["children"])[0], "signal")
    signal(site, id)
    parked(site, child, "sleep")
    site.ask("steer", id=id, text="Hurry.")
    assert site.wait(id)["status"] == "completed"
    assert "the run that waits for you" in model.asked("errand")[-1].results[1]


@pytest.mark.parametrize("is_asleep", [False, True])
def test_no_run_sleeps_with_a_person_behind_it(site, model, start, gate, is_asleep):
    model.on("nap", call("sleep", seconds="1d").after(gate), say("later, then"))
    start()
    ids = [site.submit("nap", session="s"), site.submit("from a program", session="s")]
    if is_asleep:
        gate.set()
        parked(site, ids[0], "sleep")
    ids.append(site.admit(Task(prompt="hello", session="s"), Origin("chat:any", attended=True)))
    gate.set()
    assert [site.wait(id)["status"] for id in ids] == ["completed"] * 3
    assert "a new message from the user" in model.asked("nap")[-1].results[0]


def test_signals_come_over_http_and_from_python(site, model):
    model.on("order", PARCEL + PARCEL + PARCEL, say("done"))
    (api := Api(site)).start(WAITS)
    path = f"/v1/runs/{(id := site.submit('order'))}/signal"
    assert api.post(path, {"data": 1}).status == 400
    for _ in range(2):
        assert api.post(path, {"name": "parcel", "data": 1, "id": "first"}).json["id"] == id
        assert api.post(path, {"name": "parcel", "data": 2}, headers={"Idempotency-Key": "second"}).status == 200
    asyncio.run(Client(site.home.path).signal(id, "parcel", 3))
    site.wait(id)
    assert [text[-1] for text in model.requests[-1].results] == ["1", "2", "3"]
    assert api.post(path, {"name": "parcel"}).status == 409


def test_a_resumed_run_gets_the_signal_that_its_earlier_wait_was_for(site, model, start):
    model.on("order", PARCEL, say("done"))
    start()
    parked(site, id := site.submit("order"), "signal")
    site.execute("UPDATE runs SET deadline = 1")
    assert site.wait(id)["cause"] == "deadline"
    site.ask("resume", id=id)
    parked(site, id, "signal")
    signal(site, id)
    assert site.wait(id)["output"] == "done"


@pytest.mark.both_stores
def test_a_sleep_that_began_while_the_clock_was_ahead_does_not_wait_for_it(site, model, start):
    model.on("nap", call("sleep", seconds="1h"), say("rested"))
    start()
    parked(site, id := site.submit("nap"), "sleep")
    site.stop()
    site.execute("UPDATE waits SET seconds = 0.1")
    site.start()
    assert site.wait(id)["output"] == "rested"


def test_a_plug_in_waits_after_its_effect_which_is_not_repeated(site, model, start):
    labels = []

    @tool
    def send_label() -> WaitFor:
        """Send a label."""
        labels.append(1)
        return WaitFor("parcel", timedelta(days=3), note="Label 7 is sent.")

    @tool
    def breathe() -> Sleep:
        """Pause."""
        return Sleep("10ms")

    model.on("order", call("breathe"), call("send_label"), say("done"))
    start({"tools": []}, tools=[send_label, breathe])
    parked(site, id := site.submit("order"), "signal")
    site.stop()
    site.start([send_label, breathe])
    signal(site, id, data="dented")
    site.wait(id)
    told = model.requests[-1].results[1]
    assert labels == [1] and '"dented"' in told and "Label 7 is sent." in told


def test_a_plan_waits_and_a_later_step_gets_the_signals_data(site, model, start):
    write = step("note", "write_file", path="note", content="{{results.parcel.state}}")
    model.on("order", plan(step("parcel", "wait_for", name="parcel"), write), say("done"))
    start({"strategy": "plan"})
    parked(site, id := site.submit("order"), "signal")
    signal(site, id, data={"state": "whole"})
    site.wait(id)
    assert (site.workspace / "note").read_text() == "whole"


@pytest.mark.parametrize(("timeout", "written"), [("1d", "whole"), (0.05, "lost")])
def test_a_graph_branches_on_a_signal_or_its_timeout(site, start, timeout, written):
    def write(content):
        return {"tool": "write_file", "arguments": {"path": "note", "content": content}}

    edges = [{"when": {"kg": {"above": 1}}, "to": "came"}, {"status": "failed", "to": "lost"}]
    parcel = {"tool": "wait_for", "arguments": {"name": "parcel", "timeout": timeout}, "next": edges}
    nodes = {"parcel": parcel, "came": write("{{results.parcel.state}}"), "lost": write("lost")}
    start({"strategy": "graph", "graph": {"nodes": nodes, "start": "parcel"}})
    id = site.submit("order")
    if written == "whole":
        parked(site, id, "signal")
        signal(site, id, data={"state": "whole", "kg": 2})
    assert site.wait(id)["status"] == "completed"
    assert (site.workspace / "note").read_text() == written


def test_a_step_that_waits_after_its_effect_does_not_hold_back_one_that_is_approved(site, start):
    code = "from swarm import WaitFor, tool\n@tool\ndef ship():\n    'Ship.'\n    return WaitFor('parcel')"
    (site.folder / "post.py").write_text(code)
    nodes = {"a": {"tool": "ship"}, "b": {"tool": "write_file", "arguments": {"path": "note", "content": "x"}}}
    graph = {"strategy": "graph", "graph": {"nodes": nodes, "start": ["a", "b"]}}
    start(graph | {"tools": ["ship", "files"], "permissions": {"write_file": "ask"}}, plugins=["post.py"])
    parked(site, id := site.submit("order"), "signal")
    site.ask("approvals.approve", id=id)
    eventually((site.workspace / "note").exists)
    signal(site, id)
    assert site.wait(id)["status"] == "completed"


@pytest.mark.both_stores
def test_awaited_unread_and_duplicate_signals_are_named(site, model, start):
    model.on("order", PARCEL, say("done"))
    start()
    why = parked(site, id := site.submit("order"), "signal")
    assert (why["detail"], why["signals"]) == ("the signal parcel", ["parcel"])
    assert "is kept" in site.cli("signal", id, "parcle", "--id", "e1").stderr
    assert asyncio.run(Client(site.home.path).signal(id, "parcle", signal_id="e1")).duplicate
    assert "unread_signals: parcle" in site.cli("show", id).stdout
    status = site.cli("status").stdout
    assert "for the signal parcel" in status and "waiting (signal parcel)" in status
    assert signal(site, id)["duplicate"] is False
    assert site.wait(id)["unread_signals"] == ["parcle"]
