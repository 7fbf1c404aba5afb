import asyncio
import json

import pytest

from swarm.bus import jetstream
from swarm.daemon import doctor
from swarm.features import FEATURES
from tests.support.brokers import nats_cluster
from tests.support.model import call, say
from tests.support.site import Site
from tests.support.waiting import eventually


def test_settings_are_reconciled_and_results_kept_for_a_listener_that_was_away(site, nats_server):
    site.configure(bus=nats_server.url)
    site.start()
    site.stop()
    peer = nats_server.peer()
    peer.publish("swarm.task.main", {"id": "t1", "prompt": "x"})
    site.configure(bus={"url": nats_server.url, "ack_seconds": 7, "keep_results": "1m"})
    site.start()
    assert peer.run(peer.jetstream.consumer_info("SWARM_TASKS", "main")).config.ack_wait == 7
    assert peer.stream("SWARM_RESULTS").config.max_age == 60
    eventually(lambda: peer.stream("SWARM_RESULTS").state.messages)
    assert json.loads(peer.run(peer.jetstream.get_last_msg("SWARM_RESULTS", "swarm.result.t1")).data)["output"] == "ok"


@pytest.mark.slow
def test_a_removed_agents_tasks_are_swept_and_a_deleted_consumer_comes_back(site, nats_server):
    bus = {"url": nats_server.url, "sweep_seconds": 0.1}
    site.configure(bus=bus, agents={"old": {}})
    site.start()
    site.stop()
    peer = nats_server.peer()
    peer.publish("swarm.task.old", {"id": "orphan", "prompt": "x"})
    site.configure(bus=bus)
    site.start()
    assert eventually(lambda: site.ask("bus.dead"))[0]["agent"] == "old"
    eventually(lambda: peer.stream("SWARM_TASKS").state.messages == 0)
    peer.run(peer.jetstream.delete_consumer("SWARM_TASKS", "main"))
    peer.publish("swarm.task.main", {"id": "t1", "prompt": "x"})
    assert eventually(lambda: site.ask("runs"))[0]["id"] == "t1"


@pytest.mark.slow
def test_daemons_share_a_cluster_and_leave_each_others_agents_alone(site, model, tmp_path, request):
    servers = nats_cluster(tmp_path)
    other = Site(tmp_path / "other", model)
    for close in (*(server.stop for server in servers), other.close, site.close):
        request.addfinalizer(close)
    bus = {"url": [server.url for server in servers], "replicas": 3, "sweep_seconds": 0.1, "ack_seconds": 1}
    other.configure(bus=bus, agents={"night": {}})
    site.configure(bus=bus)
    for each in (other, site):
        each.start()
        eventually(lambda each=each: each.ask("daemon.status")["bus"]["connected"])
    other.stop()
    peer = servers[0].peer()
    assert peer.stream("SWARM_TASKS").config.num_replicas == 3
    for agent in ("night", "nobody"):
        peer.run(peer.jetstream.publish(f"swarm.task.{agent}", b"x"))
    assert [letter["agent"] for letter in eventually(lambda: site.ask("bus.dead"))] == ["nobody"]
    leader = servers[int(peer.stream("SWARM_TASKS").cluster.leader[1:])]
    leader.stop()
    other.start()
    assert eventually(lambda: other.ask("runs"))[0]["agent"] == "night"


def test_a_task_that_keeps_coming_back_is_a_dead_letter_unless_it_has_a_run(site, nats_server):
    site.configure(bus={"url": nats_server.url, "deliveries": 1})
    site.start()
    site.run("x", id="stored")
    site.stop()
    peer = nats_server.peer()
    for payload in (b'{"id": "stored", "prompt": "x"}', b"no id"):
        peer.run(peer.jetstream.publish("swarm.task.main", payload))
    for message in peer.run(peer.run(peer.jetstream.pull_subscribe_bind("main", "SWARM_TASKS")).fetch(2, 30)):
        peer.run(message.nak())
    site.start()
    eventually(lambda: peer.stream("SWARM_TASKS").state.messages == 0)
    (letter,) = site.ask("bus.dead")
    assert "bus.deliveries is 1" in letter["reason"]
    assert site.wait(site.ask("bus.retry", id=letter["id"])["id"])["output"] == "ok"


def test_a_request_approves_or_denies_a_waiting_call(site, model, nats_server):
    site.configure({"permissions": {"write_file": "ask"}}, bus=nats_server.url)
    site.start()
    peer = nats_server.peer()
    for op, outcome in (("approve", "approved"), ("deny", "denied")):
        model.on(f"job {op}", call("write_file", path=op, content="x"), say("done"))
        site.submit(f"job {op}", id=op)
        eventually(lambda op=op: site.show(op)["status"] == "waiting")
        answer = peer.run(peer.client.request(f"swarm.control.{op}", json.dumps({"op": op, "by": "ann"}).encode(), 30))
        assert json.loads(answer.data)["outcome"] == outcome
        site.wait(op)
    assert [path.name for path in site.workspace.iterdir()] == ["approve"]


def test_a_task_that_the_consumer_no_longer_delivers_still_runs(site, nats_server, monkeypatch):
    monkeypatch.setattr(jetstream, "_PULL_SECONDS", 0.3)
    site.configure(bus={"url": nats_server.url, "sweep_seconds": 0.1, "ack_seconds": 0.5})
    site.start()
    site.stop()
    peer = nats_server.peer()
    peer.publish("swarm.task.main", {"id": "overlooked", "prompt": "x"})
    (message,) = peer.run(peer.run(peer.jetstream.pull_subscribe_bind("main", "SWARM_TASKS")).fetch(1))
    peer.run(message.nak(delay=3600))
    peer.run(peer.client.flush())
    site.start()
    assert eventually(lambda: site.ask("runs"))[0]["id"] == "overlooked"
    eventually(lambda: peer.stream("SWARM_TASKS").state.messages == 0)


def test_a_task_for_a_wildcard_is_a_dead_letter_and_takes_no_other_with_it(site, nats_server):
    site.configure(bus={"url": nats_server.url, "sweep_seconds": 0.1})
    site.start()
    peer = nats_server.peer()
    peer.run(peer.jetstream.add_consumer("SWARM_TASKS", durable_name="away", filter_subject="swarm.task.away"))
    for agent in ("away", "*", "away", ">", "*.x", "away"):
        peer.publish(f"swarm.task.{agent}", b"x")
    eventually(lambda: len(site.ask("bus.dead")) == peer.stream("SWARM_TASKS").state.messages == 3)
    assert sorted(letter["agent"] for letter in site.ask("bus.dead")) == ["*", "*.x", ">"]
    assert site.ask("runs") == []


def test_a_stream_keeps_what_its_operator_set_unless_the_configuration_says_otherwise(site, nats_server, caplog):
    peer = nats_server.peer()
    month = 30 * 86_400
    peer.run(peer.jetstream.add_stream(name="SWARM_RESULTS", subjects=["swarm.result.>"], max_age=month))
    site.configure(bus=nats_server.url)
    site.start()
    site.stop()
    kept = peer.stream("SWARM_RESULTS").config
    assert (kept.max_age, kept.max_msgs_per_subject) == (month, 1)
    site.configure(bus={"url": nats_server.url, "keep_results": "1d"})
    site.start()
    assert peer.stream("SWARM_RESULTS").config.max_age == 86_400
    assert f"Changing the stream SWARM_RESULTS from {{'max_age': {month * 10**9}" in caplog.text


def test_an_account_that_demands_a_size_is_found_by_the_doctor_and_gets_one(site, nats_server):
    def broker():
        findings = asyncio.run(doctor.examine(site.config, site.home, FEATURES))
        return next(each for each in findings if each.check == "broker")

    limits = "max_bytes_required: true, max_file: 100MB"
    nats_server.restart(
        f"accounts {{ A {{ jetstream {{ {limits} }}, users: [{{user: a, password: b}}] }} }}\nno_auth_user: a"
    )
    site.configure(bus=nats_server.url)
    assert (broker().verdict, "bus.max_stream_bytes" in broker().detail) == ("failed", True)
    site.configure(bus={"url": nats_server.url, "max_stream_bytes": 10**6})
    assert broker().verdict == "ok"
    site.start()
    peer = nats_server.peer()
    peer.publish("swarm.task.main", {"id": "t1", "prompt": "x"})
    assert eventually(lambda: site.ask("runs", status="completed"))[0]["id"] == "t1"
    assert peer.stream("SWARM_TASKS").config.discard == "new"
