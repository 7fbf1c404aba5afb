"""Seeded sequences of work and faults. Each unfinished run always has a reason and a waker, and at last all end.

The periodic sweep, which would hide a lost signal, wakes nothing here. SWARM_SOAK_SEED picks another sequence.
"""

import asyncio
import os
import random
import time

import pytest

from swarm.core.task import exact_time
from swarm.core.waits import Wait
from swarm.daemon.supervisor import Supervisor
from swarm.store import queue, waiting
from tests.support.model import call, say
from tests.support.queueing import statuses
from tests.support.strict import error
from tests.support.waiting import eventually

HOUR = 3600
NORMAL = {"slots": 4, "daily": None, "agent": None, "model": None, "rate": None, "user": None}
LIMITS = {"slots": [1, 2], "daily": [100, 30_000], "agent": [1, 2], "model": [1, 2], "rate": [1, 600], "user": [1]}


@pytest.fixture(autouse=True)
def no_sweep(monkeypatch):
    async def only_reap(self):
        while True:
            await asyncio.sleep(0.2)
            await self.reap()

    only_reap.__name__ = "sweep"
    monkeypatch.setattr(Supervisor, "sweep", only_reap)


class World:
    def __init__(self, site, model, set_clock, seed):
        self.site, self.set_clock, self.random = site, set_clock, random.Random(seed)
        self.limits, self.trouble, self.lead = dict(NORMAL), None, 0
        self.ids, self.cancelled, self.history = [], set(), []
        model.on("plain", self._unless_in_trouble(say("done")))
        model.on("long", *map(self._unless_in_trouble, [call("list_files"), say("done").after(0.05)]))
        children = call("delegate", task="plain") + call("delegate", task="long")
        model.on("parent", *map(self._unless_in_trouble, [children, say("done")]))
        self._configure()
        site.start()
        site.run("plain", "main")

    def step(self):
        weights = {"submit": 8, "limit": 3, "outage": 3, "cancel": 2, "kill": 1, "restart": 1, "move_clock": 2}
        (name,) = self.random.choices(list(weights), list(weights.values()))
        self.history.append((name, getattr(self, name)()))

    def submit(self):
        pick, now, before = self.random.choice, time.time() + self.lead, len(self.ids)
        for _ in range(pick([1, 2, 6])):
            task = {"user": pick([None, "a", "b"]), "session": pick([None, None, "s"]), "priority": pick([-1, 0, 0, 3])}
            task |= pick([{}, {}, {}, {"not_before": exact_time(now + HOUR)}, {"deadline": exact_time(now + HOUR)}])
            self.ids.append(self.site.submit(pick(["plain", "long", "parent"]), pick(["main", "other"]), **task))
        return len(self.ids) - before

    def limit(self):
        name = self.random.choice(list(LIMITS))
        self.limits[name] = self.random.choice([NORMAL[name], *LIMITS[name]])
        self._configure()
        self.site.ask("daemon.reload")
        return name, self.limits[name]

    def outage(self):
        self.trouble = self.random.choice([None, None, 401, 429, 503])
        return self.trouble

    def cancel(self):
        for id in self.random.sample(self.ids, min(2, len(self.ids))):
            self.cancelled.add(id)
            self.site.ask("cancel", id=id)

    def kill(self):
        """Its runs stop where they are, and it hands nothing back."""

        async def nothing():
            pass

        supervisor = self.site.node.supervisor
        self.site.node.harness.draining = True
        supervisor.drain, supervisor.leave = lambda seconds: supervisor.abandon(), nothing
        self.restart()

    def restart(self):
        self.site.stop()
        self.site.start()

    def move_clock(self, seconds=None):
        self.lead += (seconds := seconds or self.random.choice([-24 * HOUR, -5, 2 * HOUR, 24 * HOUR]))
        self.set_clock(self.lead)
        if seconds > 0:  # only the sweep notices that
            self.site.loop.call_soon_threadsafe(self.site.node.supervisor.wake)
        return seconds

    def calm(self):
        self.limits, self.trouble = dict(NORMAL), None
        self._configure()
        self.site.ask("daemon.reload")
        self.move_clock(100 * 24 * HOUR)

    def check(self, timeout=30):
        """A signal takes a moment, so a run may be stuck briefly."""
        deadline = time.monotonic() + timeout
        while stuck := self.site.inside(self.site.node.store.read(self._stuck)):
            assert time.monotonic() < deadline, f"stuck: {stuck}\nafter: {self.history}"
            time.sleep(0.02)

    async def _stuck(self, tx):
        reasons, runs = await waiting.reasons(tx), await tx.all("SELECT * FROM runs WHERE finished IS NULL")
        return {run["id"]: (run["status"], why) for run in runs if not self._goes_on(run, why := reasons.of(run), runs)}

    def _goes_on(self, run, why, runs):
        live = self.site.node.supervisor.live
        if run["status"] == "running":
            return run["id"] in live
        match why and why["reason"]:
            case Wait.SLOT:
                return len(live) >= self.limits["slots"]
            case Wait.SESSION:
                return any(_is_ahead(each, run) for each in runs)
            case Wait.CHILD:
                return any(each["parent"] == run["id"] for each in runs)
            case Wait.BUSY_AGENT:
                at_work = [each for each in runs if each["agent"] == "main" and each["placed"] and not each["depth"]]
                return len(at_work) >= (self.limits["agent"] or 1000)
            case Wait.BUSY_USER:
                theirs = [each for each in runs if (each["agent"], each["user_id"]) == (run["agent"], run["user_id"])]
                return any(each["placed"] or each["ready"] is not None for each in theirs)
            case Wait.BUSY_MODEL | Wait.RESERVATIONS:
                return bool(live)
            case Wait.DAILY_CAP:
                return self.limits["daily"] and why["until"]
            case Wait.MODEL | Wait.RATE if run["ready"] is not None:
                return self.site.node.supervisor._held
            case Wait.MODEL | Wait.NOT_BEFORE:
                return run["wake_at"] is not None
        return False

    def _unless_in_trouble(self, turn):
        return lambda request: error(self.trouble) if self.trouble else turn

    def _configure(self):
        limits = self.limits
        model = {"backoff_seconds": 0.05, "outage_seconds": "1000d", "concurrent": limits["model"]}
        self.site.configure(
            {
                "concurrent": limits["agent"],
                "daily": {"tokens": limits["daily"]},
                "per_user": {"concurrent": limits["user"]},
            },
            agents={"other": {"workspace": "work", "skills": {"learn": False}}},
            models={"default": model | {"rate": {"requests": limits["rate"]}}},
            limits={"concurrent_runs": limits["slots"], "recoveries": 100, "lease_seconds": 3, "drain_seconds": 0.01},
        )


def _is_ahead(other, run):
    return (other["agent"], other["session"]) == (run["agent"], run["session"]) and other["ticket"] < run["ticket"]


@pytest.mark.both_stores
@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow), pytest.param(3, marks=pytest.mark.slow)])
def test_every_run_has_a_reason_and_a_waker_and_all_end(site, model, set_clock, seed):
    world = World(site, model, set_clock, f"{os.environ.get('SWARM_SOAK_SEED')} {seed}")
    for _ in range(40):
        world.step()
        time.sleep(world.random.choice([0, 0.02, 0.1]))
        world.check()
    world.calm()
    eventually(lambda: world.check() or statuses(site).keys() <= {"completed", "failed", "cancelled", "exhausted"})
    for result in map(site.show, world.ids):
        is_cancelled = result["cause"] == "cancelled" and result["id"] in world.cancelled
        is_capped = result["status"] == "exhausted" and "daily" in result["cause"]
        assert result["output"] == "done" or result["cause"] == "deadline" or is_cancelled or is_capped, result


@pytest.mark.parametrize("lost", ["next_in_session", "signal"])
def test_the_check_finds_a_lost_wakeup(site, model, set_clock, monkeypatch, gate, lost):
    async def nothing(*_):
        pass

    world = World(site, model, set_clock, 1)
    model.on("held", say("done").after(gate))
    if lost == "signal":
        monkeypatch.setattr(site.node.supervisor._wanted, "set", lambda: None)
        time.sleep(0.3)  # for the claim that follows the first run
    else:
        monkeypatch.setattr(queue, lost, nothing)
    for _ in range(2):
        site.submit("held", "main", session="s")
    gate.set()
    with pytest.raises(AssertionError, match="stuck"):
        eventually(lambda: world.check(timeout=0.5))
