from swarm.daemon import supervisor
from swarm.store import leases
from tests.support.model import say
from tests.support.waiting import eventually


def failing(api):
    reply = api.get("/readyz", token=None)
    names = [name for name, passed in reply.json["checks"].items() if not passed]
    assert (reply.status, reply.json["ready"]) == ((503, False) if names else (200, True))
    return names


def test_not_ready_while_claims_fail(api, site, monkeypatch):
    async def broken(*_):
        raise RuntimeError("no claim gets through")

    monkeypatch.setattr(supervisor, "_STUCK_SECONDS", 0.2)
    api.start()
    eventually(lambda: failing(api) == [])
    with monkeypatch.context() as patch:
        patch.setattr(leases, "claim", broken)
        id = site.submit("hello")
        eventually(lambda: failing(api) == ["claims"])
        assert api.get("/healthz").status == 200
        assert 'swarm_ready{check="claims"} 0.0' in site.ask("observe.metrics")
    assert site.wait(id)["status"] == "completed"
    eventually(lambda: failing(api) == [])


def test_ready_with_full_slots_but_not_while_stopping(api, site, model, gate, monkeypatch):
    monkeypatch.setattr(supervisor, "_STUCK_SECONDS", 0)
    model.on("hold", say("done").after(gate))
    api.start(limits={"concurrent_runs": 1})
    site.submit("hold"), site.submit("behind")
    eventually(lambda: model.requests)
    assert failing(api) == []
    site.node.harness.draining = True
    assert failing(api) == ["serving"]


def test_not_ready_while_the_broker_is_away(api, site, broker):
    api.start(bus=broker.url)
    eventually(lambda: failing(api) == [])
    broker.peer().publish("swarm.task.main", {"no": "prompt"})
    eventually(lambda: "\nswarm_dead_letters 1.0\n" in site.ask("observe.metrics"))
    broker.stop()
    eventually(lambda: failing(api) == ["broker"])
    broker.start()
    eventually(lambda: failing(api) == [])
