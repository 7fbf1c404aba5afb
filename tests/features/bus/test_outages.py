"""Brokers and daemons that come and go."""

import pytest

from swarm.store import outbox
from tests.support.brokers import start_broker
from tests.support.model import say
from tests.support.waiting import eventually


def test_the_daemon_starts_without_its_broker_and_results_wait(site, broker):
    broker.stop()
    site.configure(bus=broker.setting)
    site.start()
    site.run("hello", id="t1")
    report = site.ask("daemon.status")["bus"]
    assert not report["connected"] and "Check that the broker is running" in report["trouble"]
    assert len(site.read(outbox.due, "result", 10)) == 1
    for id in ("t2", "t3"):
        broker.restart()
        peer = broker.peer()
        eventually(lambda: site.ask("daemon.status")["bus"]["connected"] and not site.read(outbox.due, "result", 10))
        results = peer.listen(f"swarm.result.{id}")
        peer.publish("swarm.task.main", {"id": id, "prompt": "x"})
        assert eventually(results.copy)[0]["status"] == "completed"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["nats", "mqtt"])
def test_a_thousand_tasks_sent_twice_through_crashes_make_a_thousand_runs(site, model, tmp_path, kind, request):
    broker = start_broker(kind, tmp_path)
    request.addfinalizer(broker.stop)
    model.on("job", say("done").after(0.05))
    site.configure(bus={"url": broker.url, "ack_seconds": 1}, limits={"queued_tasks": 100, "recoveries": 10})
    site.serve()
    ids = [f"t{n}" for n in range(1000)]
    tasks = [f'{{"id": "{id}", "prompt": "job"}}'.encode() for id in ids]

    def publish():
        if kind == "mqtt":
            return broker.pub("swarm/task/main", "-l", input=b"\n".join(tasks) + b"\n")
        peer = broker.peer()

        async def send():
            for task in tasks[:-1]:
                await peer.client.publish("swarm.task.main", task)
            await peer.jetstream.publish("swarm.task.main", tasks[-1])

        return peer.run(send())

    if kind == "mqtt":  # a listener with a persistent session, which leaves at once
        broker.sub("swarm/result/+", "-c", "-i", "listener", "-E")
    publish()
    eventually(lambda: len(model.requests) > 100)
    site.kill()
    publish()
    site.serve()
    asked = len(model.requests)
    eventually(lambda: len(model.requests) > min(asked + 50, 999))
    broker.restart()
    site.kill()
    site.serve()
    eventually(lambda: len(site.ask("runs", limit=2000, status="completed")) == 1000, timeout=150)
    assert sorted(run["id"] for run in site.ask("runs", limit=2000)) == sorted(ids)
    if kind == "nats":
        peer = broker.peer()
        eventually(lambda: peer.stream("SWARM_TASKS").state.messages == 0)
        eventually(lambda: peer.stream("SWARM_RESULTS").state.messages == 1000)
    else:
        heard = set()

        def collect():
            heard.update(broker.sub("swarm/result/+", "-c", "-i", "listener", "-F", "%t", "-W", "1").split())
            return heard == {f"swarm/result/{id}" for id in ids}

        eventually(collect)
    assert site.ask("bus.dead") == []
    assert "Traceback" not in site.log
