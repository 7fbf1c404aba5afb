"""Daemons that share NATS as well as PostgreSQL."""

from collections import Counter

import pytest

from swarm.core.entries import ToolResult
from swarm.store import outbox
from tests.support.brokers import NatsServer, nats_cluster
from tests.support.model import call, say
from tests.support.waiting import eventually
from tests.support.wire import Wire

pytestmark = pytest.mark.slow

TRIGGER = {"triggers": {"doors": {"subject": "doors.*", "prompt": "door {{payload}}"}}}


def connect(*sites):
    for site in sites:
        site.start()
        eventually(lambda site=site: site.node.parts["bus"].bus)


def test_three_workers_on_a_cluster_share_the_work_and_take_each_message_once(hosts, model, gate, tmp_path, request):
    servers = nats_cluster(tmp_path)
    model.on("boss", call("delegate", task="dig"), say("all done"))
    model.on("dig", say("found gold").after(gate))
    sites = [hosts(TRIGGER, bus={"url": each.url, "replicas": 3}, limits={"concurrent_runs": 2}) for each in servers]
    for close in (*(server.stop for server in servers), *(site.close for site in sites)):
        request.addfinalizer(close)
    connect(*sites)
    peer = servers[0].peer()
    results, answers = peer.listen("my.results"), peer.listen("my.answers")
    ids = [f"t{number}" for number in range(6)]
    for id in ids:
        peer.publish("swarm.task.main", {"id": id, "prompt": "boss", "reply_to": "my.results"})
    eventually(lambda: model.in_flight == 6)
    assert [len(site.node.supervisor.live) for site in sites] == [2, 2, 2]
    for number in range(12):
        peer.publish("doors.front", b"%d" % number)
        peer.publish("swarm.control.t0", {"op": "steer", "text": f"hint-{number}.", "reply_to": "my.answers"})
    eventually(lambda: len(answers) >= 12)
    gate.set()
    eventually(lambda: len(results) >= 6 and len(sites[0].ask("runs", status="completed")) >= 24)
    assert Counter((result["id"], result["output"]) for result in results) == {(id, "all done"): 1 for id in ids}
    assert all(sum(isinstance(entry, ToolResult) for entry in sites[0].entries(id)) == 1 for id in ids)
    heard = b" ".join(repr(entry).encode() for entry in sites[0].entries("t0"))
    assert [heard.count(b"hint-%d." % number) for number in range(12)] == [1] * 12
    assert (len(answers), len(sites[0].ask("runs"))) == (12, 24)


def test_results_leave_through_whichever_host_can_reach_the_broker(hosts, nats_server, tmp_path):
    unreachable = NatsServer(tmp_path / "down").start()
    unreachable.stop()
    cut_off, other = hosts(bus=unreachable.url), hosts(bus=nats_server.url)
    cut_off.start()
    cut_off.run("alone")
    connect(other)
    peer = nats_server.peer()
    eventually(lambda: peer.stream("SWARM_RESULTS").state.messages == 1)
    nats_server.stop()
    other.run("while the broker is down")
    assert other.read(outbox.due, "result", 1)
    peer = nats_server.start().peer()
    eventually(lambda: peer.stream("SWARM_RESULTS").state.messages == 2)
    other.stop()


def test_messages_that_come_while_the_database_is_away_are_kept(hosts, nats_server, postgres, database):
    wire = Wire(postgres, database)
    site = hosts(TRIGGER, store=wire.url, bus={"url": nats_server.url, "sweep_seconds": 0.1})
    connect(site)
    bus, peer = site.node.parts["bus"].bus, nats_server.peer()
    wire.cut()
    for number in range(5):
        peer.publish("doors.front", b"%d" % number)
        peer.publish("swarm.task.main", b"%d" % number)
        eventually(lambda seen=wire.refused: wire.refused > seen + 1)
    wire.refusing = False
    eventually(lambda: len(site.ask("runs", status="completed")) == 10)
    assert site.node.parts["bus"].bus is bus
    site.stop()
    wire.close()


def test_hosts_share_a_stream_and_make_one_run_for_each_message(hosts, nats_server):
    peer = nats_server.peer()
    peer.run(peer.jetstream.add_stream(name="DOORS", subjects=["doors.*"]))
    trigger = {"triggers": {"doors": TRIGGER["triggers"]["doors"] | {"stream": "DOORS"}}}
    stays, dies = (hosts(trigger, bus={"url": nats_server.url, "ack_seconds": 0.5}) for _ in range(2))
    connect(stays)
    dies.serve()
    for number in range(100):
        peer.run(peer.jetstream.publish("doors.front", b"%d" % number))
        if number == 60:
            dies.kill()
    eventually(lambda: peer.run(peer.jetstream.consumer_info("DOORS", "swarm_main_doors")).ack_floor.stream_seq == 100)
    eventually(lambda: not stays.read(lambda tx: tx.value("SELECT count(*) FROM firings")))
    assert len(stays.ask("runs", limit=200)) == 100
    stays.stop()
