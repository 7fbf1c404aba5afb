"""Waits that a changed clock or a changed configuration must not draw out."""

import time

import pytest

from swarm.store import results
from tests.features.schedules.support import ticks
from tests.support.model import Raw, call, say
from tests.support.waiting import eventually

DAY = 86_400


def held(site, id, reason):
    return eventually(lambda: (row := site.read(results.find, id))["hold"] == reason and row)


@pytest.mark.both_stores
def test_a_reload_that_names_a_working_server_ends_a_long_retry_after(site, model):
    model.on(
        "go", lambda request: say("done") if request.body["model"] == "b" else Raw("", 429, {"Retry-After": "3000"})
    )
    site.start()
    held(site, id := site.submit("go"), "model")
    site.ask("daemon.reload")
    eventually(lambda: len(model.requests) == 2)  # any reload tries it once more
    held(site, id, "model")
    site.configure(models={"default": {"model": "b"}})
    site.ask("daemon.reload")
    assert site.wait(id)["output"] == "done"


def test_a_run_handed_back_under_a_clock_that_was_ahead_goes_on(site, model, gate, set_clock):
    site.configure(limits={"drain_seconds": 0.01})
    model.on("go", say("done").after(gate))
    set_clock(DAY)
    site.start()
    id = site.submit("go")
    eventually(lambda: model.requests)
    site.stop()
    assert held(site, id, "restart")["wake_at"] > time.time() + DAY / 2
    set_clock(0)
    gate.set()
    site.start()
    assert site.wait(id)["output"] == "done"


def test_a_request_made_under_a_clock_that_was_ahead_expires(site, model, set_clock):
    site.configure({"tools": ["shell"], "approvals": {"expire": 2}})
    model.on("go", call("shell", command="true"), lambda request: say(request.last))
    set_clock(DAY)
    site.start()
    site.submit("go", id="t1")
    eventually(lambda: site.show("t1")["status"] in ("waiting", "completed"))
    set_clock(0)
    assert "expired" in site.wait("t1")["output"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_schedule_goes_on_when_the_clock_is_corrected(site, set_clock, restart):
    site.configure(schedules={"often": {"every": "200ms", "prompt": "x"}})
    set_clock(DAY)
    site.start()
    eventually(lambda: ticks(site, "often", "completed"))
    if restart:
        site.stop()
    set_clock(0)
    if restart:
        site.start()
    eventually(lambda: any(run["created"] < time.time() for run in site.ask("runs", status="completed")))


def test_a_daily_cap_holds_until_the_stores_midnight(site, model, set_clock):
    site.configure({"daily": {"tokens": 3000}, "tools": ["list_files"]})
    model.on("work", say("done", usage=(2900, 10)))
    midnight = (time.time() // DAY - 1) * DAY
    set_clock(midnight - 1000 - time.time())
    site.start()
    site.run("work")
    assert held(site, id := site.submit("hello"), "daily")["wake_at"] == midnight
    set_clock(midnight - time.time())
    assert site.wait(id)["status"] == "completed"
