"""What every bus does alike."""

import asyncio
import json

import pytest

from swarm.store import outbox
from tests.support.brokers import Peer, start_broker
from tests.support.model import call, say
from tests.support.waiting import eventually


class InsidePeer(Peer):
    def __init__(self, site):
        self._site, self._link, self._readers = site, site.node.parts["bus"], []

    def send(self, subject, payload):
        self._site.inside(self._link.bus.publish(subject, payload))

    def subscribe(self, pattern, heard):
        async def read(mailbox):
            async for delivery in mailbox:
                heard(delivery.payload)

        async def begin():
            mailbox = await self._site.node.exits.enter_async_context(self._link.bus.listen(pattern))
            self._readers.append(asyncio.create_task(read(mailbox)))

        self._site.inside(begin())


@pytest.fixture(params=["embedded", "nats", "mqtt", pytest.param("mqtt311", marks=pytest.mark.slow)])
def start(request, site, tmp_path):
    """Starts the daemon on each bus, and gives a program that talks to it."""
    server = None if request.param == "embedded" else start_broker(request.param, tmp_path)

    def begin(main=None, bus=None, **top):
        url = server.setting if server else "embedded"
        site.configure(main, bus={"url": url, "sweep_seconds": 0.1} | (bus or {}), **top)
        site.start()
        return server.peer() if server else InsidePeer(site)

    yield begin
    site.close()
    if server:
        server.stop()


def test_a_task_runs_once_and_is_answered_each_time_it_is_sent(start, site, model):
    model.on("order", say("Friday."))
    peer = start(bus={"prefix": "acme.bots"})
    results, replies = peer.listen("acme.bots.result.*"), peer.listen("my.inbox")
    for sent in (1, 2):
        peer.publish("acme.bots.task.main", {"id": "t1", "prompt": "order?", "reply_to": "my.inbox"})
        eventually(lambda n=sent: len(results) == len(replies) == n)
    assert results == replies == [site.show("t1")] * 2
    assert (results[0]["output"], results[0]["source"], len(model.requests)) == ("Friday.", "bus", 1)
    for _ in range(2):
        peer.publish("acme.bots.task.main", b"plain text")
    eventually(lambda: len({result["id"] for result in results}) == 3)


def test_bad_input_is_a_dead_letter_and_blocks_nothing(start, site):
    peer = start()
    site.run("first", id="taken")
    notices, replies, results = peer.listen("swarm.dead"), peer.listen("my.inbox"), peer.listen("swarm.result.good")
    bad = {
        "not valid JSON": b'{"prompt": ',
        "not valid UTF-8": b"caf\xe9",
        "unknown field 'promt'": {"prompt": "x", "promt": "x", "reply_to": "my.inbox"},
        "another prompt": {"id": "taken", "prompt": "second", "reply_to": "my.inbox"},
        "Sessions that start": {"prompt": "x", "session": "child:c1"},
        "has a wildcard": {"prompt": "x", "reply_to": "my.>"},
        "system subject": {"prompt": "x", "reply_to": "$SYS.x"},
        "own subjects": {"prompt": "x", "reply_to": "swarm/task/main"},
    }
    for payload in bad.values():
        peer.publish("swarm.task.main", payload)
    peer.publish("swarm.task.mian", {"id": "lost", "prompt": "x", "reply_to": "my.inbox"})
    peer.publish("swarm.task.main", {"id": "good", "prompt": "x"})
    eventually(lambda: results and len(notices) == len(bad) + 1 and len(replies) == 3)
    for reason in (*bad, "Did you mean 'main'"):
        assert sum(reason in notice["reason"] for notice in notices) == 1, reason
    assert {reply["id"] for reply in replies} == {None, "taken", "lost"}
    assert {each["id"] for each in site.ask("bus.dead")} == {notice["dead_letter"] for notice in notices}
    assert {run["id"] for run in site.ask("runs")} == {"taken", "good"}


@pytest.mark.slow
def test_a_full_queue_holds_tasks_back_but_not_control(start, site, model, gate):
    model.on("slow", say("done").after(gate))
    peer = start(limits={"queued_tasks": 2, "concurrent_runs": 1}, bus={"ack_seconds": 0.3})
    results = peer.listen("swarm.result.*")
    for n in range(110):
        peer.publish("swarm.task.main", {"id": f"t{n}", "prompt": "slow"})
    eventually(lambda: len(site.ask("runs")) == 3)
    assert peer.ask("t0", op="show")["status"] == "running"
    assert len(site.ask("runs")) == 3
    assert peer.ask("t0", op="cancel")["status"] == "cancelled"
    gate.set()
    eventually(lambda: len({result["id"] for result in results}) == 110)
    assert [run["id"] for run in site.ask("runs", limit=200)] == [f"t{n}" for n in reversed(range(110))]


def test_a_childs_task_makes_no_second_run_and_no_dead_letter(start, site, model):
    model.on("parent", call("delegate", task="kid " + "x" * 5000), say("done"))
    peer = start(bus={"max_message_bytes": 2048})
    calls = peer.listen("swarm.task.main")
    (child,) = site.run("parent")["children"]
    assert eventually(lambda: calls)[0]["id"] == child
    results = peer.listen("swarm.result.after")
    peer.publish("swarm.task.main", {"id": "after", "prompt": "x"})
    eventually(lambda: results and not site.read(outbox.due, "task", 1))
    assert (len(site.ask("runs")), site.ask("bus.dead")) == (3, [])


def test_control_messages_reach_only_their_own_operations(start, site, model, gate):
    model.on("loop", call("list_files").after(gate), say("done"))
    peer = start()
    site.submit("loop", id="t1", budget={"iterations": 1})
    eventually(lambda: model.requests)
    assert peer.ask("t1", op="steer", text="mind the gap")["status"] == "running"
    gate.set()
    assert site.wait("t1")["status"] == "exhausted"
    assert "mind the gap" in json.dumps(model.requests[-1].messages)
    assert "error" not in peer.ask("t1", op="resume", iterations=5)
    assert site.wait("t1")["status"] == "completed"
    for op in ("submit", "runs", "bus.drop", "daemon.reload"):
        assert "no control operation" in peer.ask("t1", op=op)["reason"]
    assert peer.ask("t1", op="show", id="other")["error"] == "refused"
    assert peer.ask("t1", op="steer")["error"] == "refused"
    peer.publish("swarm.control.t1", b"[not json")
    assert peer.ask("nobody", op="show")["error"] == "not_found"


def test_a_large_result_is_cut_and_can_be_fetched_whole(start, site, model):
    model.on("long", say(whole := 'é"🙂 ' * 1500))
    peer = start(bus={"max_message_bytes": 4096})
    results = peer.listen("swarm.result.t1")
    site.run("long", id="t1")
    page = eventually(lambda: results)[0]
    assert "cut to fit the bus" in page["output"][page["next_offset"] :]
    text = page["output"][: page["next_offset"]]
    while "next_offset" in page:
        page = peer.ask("t1", op="show", offset=page["next_offset"])
        text += page["output"]
    assert text.strip() == whole.strip()


def test_triggers_insert_data_debounce_and_keep_to_their_rate(start, site, model):
    triggers = {
        "alerts": {"subject": "alerts.>", "prompt": "Host {{payload.host}}", "max_runs": 2},
        "doors": {"subject": "home/+/door", "prompt": "Door {{payload}}", "debounce": 1.5},
    }
    peer = start({"triggers": triggers})
    for room, state in (("hall", b"open"), ("hall", b"shut"), ("shed", b"ajar")):
        peer.publish(f"home.{room}.door", state)
    for host in ("{{subject}} ${HOME}", "b", "c", "d"):
        peer.publish("alerts.disk.full", {"host": host})
    eventually(lambda: len(model.requests) == 4)
    prompts = sorted(request.task.splitlines()[0] for request in model.requests)
    assert prompts == ["Door ajar", "Door shut", "Host b", "Host {{subject}} ${HOME}"]
    assert sorted(run["source"] for run in site.ask("runs")) == ["trigger:alerts"] * 2 + ["trigger:doors"] * 2
    assert site.ask("daemon.status")["bus"]["dropped_by_triggers"] == 2
    assert "\nswarm_trigger_drops_total 2.0\n" in site.ask("observe.metrics")


def test_a_reload_brings_in_an_agent(start, site):
    peer = start()
    site.config.write_text(site.config.read_text().replace("agents:\n", "agents:\n  late: {}\n"))
    site.ask("daemon.reload")
    peer.publish("swarm.task.late", {"id": "t1", "prompt": "x"})
    assert eventually(lambda: site.ask("runs"))[0]["agent"] == "late"
