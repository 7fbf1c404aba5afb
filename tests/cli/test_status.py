import os
import re

from swarm.store.base import StoreUnavailable
from tests.support.model import call, say
from tests.support.waiting import eventually

DIGEST = {"digest": {"agent": "main", "cron": "0 9 29 2 *", "prompt": "Sum up."}}
TICK = r"next +20\d\d-02-29 09:00:00 \S+  digest \(main\)"


def test_status_shows_the_queue_and_the_trees_with_the_daemon_up_or_down(site, model, gate):
    model.on("the parent", call("delegate", task="job"), say("done"))
    model.on("job", say("ok").after(gate))
    site.configure(agents={"extra": {}}, schedules=DIGEST)
    site.start()
    id = site.submit("the parent", "extra", session="s")
    site.submit("later", "extra", session="s")
    eventually(lambda: model.asked("job") and site.show(id)["status"] == "waiting")
    (child,) = site.show(id)["children"]
    text = site.cli("status").stdout
    assert f"running, pid {os.getpid()}" in text and "1 running, 1 waiting, 1 queued" in text
    assert re.search(rf"trees    {id}  extra  waiting.*\n {{11}}{child}  extra  running", text)
    assert "trouble" not in text and re.search(TICK, text) and "embedded, connected" in text

    site.stop()
    site.configure(models={"default": {"api_key": "${NOT_SET}"}}, schedules=DIGEST)
    text = site.cli("status").stdout
    assert "not running" in text and "0 running, 1 waiting, 2 queued" in text
    assert "3 unfinished run(s) of agent extra" in text and re.search(TICK, text)


def test_status_shows_what_features_report_and_what_is_broken(site, monkeypatch):
    async def bus():
        return {"kind": "nats", "connected": False}

    async def alerts():
        return [{"at": 0.0, "text": "Out of credit.\x1b[2J"}]

    async def broken():
        raise OSError("no luck")

    async def full(*_):
        raise StoreUnavailable("The disk is full.")

    site.start()
    site.node.reporters |= {"bus": bus, "alerts": alerts, "odd": broken}
    with monkeypatch.context() as patch:
        patch.setattr(site.node.store, "_commit", full)
        site.loop.call_soon_threadsafe(site.node.supervisor.wake)
        eventually(lambda: site.node.store.trouble)
        text = site.cli("status").stdout
    assert "nats, NOT CONNECTED" in text and "Out of credit." in text and "\x1b" not in text
    assert "trouble  The disk is full." in text and "odd failed: no luck" in text
