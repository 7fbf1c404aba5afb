import os
import random
import signal
import time
from contextlib import suppress

import pytest

from swarm.store import outbox
from tests.crash import defects, workload
from tests.crash.trial import CLEAN
from tests.support.model import call, say
from tests.support.waiting import eventually

KILLS = int(os.environ.get("SWARM_SOAK_KILLS", 25))
IN_FLIGHT = 8  # trees
SPARE_KILLS = 150  # made only until one has fallen inside a tool
SEED = int(os.environ.get("SWARM_SOAK_SEED", 1))
STEPS = ("Begun", "Reserve", "Reply", "Started", "ToolResult", "Ended")


def kill_at(trial, id, at, **options):
    trial.start(at, **options)
    deadline = time.monotonic() + 60
    while not trial.submit(id) and _is_running(trial.pid):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    eventually(lambda: not _is_running(trial.pid))
    assert trial.died() == -signal.SIGKILL, at
    trial.start(**options)
    eventually(lambda: trial.submit(id))  # as any publisher does that is not sure
    trial.site.wait(id)
    eventually(lambda: not any(trial.site.read(outbox.due, lane, 1) for lane in ("task", "result")))
    os.kill(trial.pid, signal.SIGTERM)
    assert trial.died() == 0


def _is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.mark.slow
@pytest.mark.both_stores
@pytest.mark.timeout(600)
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_at_each_kind_of_commit_loses_and_repeats_nothing(site, trials, moment):
    trial = trials()
    trial.start()
    eventually(lambda: trial.submit("undisturbed"))
    assert trial.settle() == CLEAN
    eventually(lambda: "outbox.remove" in (site.folder / "commits.log").read_text())
    trial.kill()
    kinds = set((site.folder / "commits.log").read_text().split())
    assert kinds >= {f"{who}.{step}" for who in ("parent", "child") for step in STEPS}
    assert kinds >= {"intake.admit", "parent.Waiting", "parent.Park"}
    assert kinds & {"leases.claim", "fleet.claim"}
    for number, kind in enumerate(sorted(kinds)):
        kill_at(trial, f"t{number}", [kind, moment])
    trial.start()
    assert trial.settle() == CLEAN


def test_the_trial_finds_a_repeated_effect_when_the_started_mark_is_broken(trials):
    trial = trials()
    kill_at(trial, "t1", ["parent.ToolResult", "before"], defects=["forget_started"])
    trial.start()
    assert trial.settle() == CLEAN | {"repeated effects": 1}


@pytest.mark.slow
@pytest.mark.both_stores
@pytest.mark.timeout(180 + 3 * (KILLS + SPARE_KILLS))
def test_soak_of_random_kills(site, workloads):
    (work, trial), chance = workloads(places=2), random.Random(SEED)
    for kill in range(KILLS + SPARE_KILLS):
        if kill >= KILLS and site.read(_unknown_outcomes):
            break
        trial.start(defects=defects.chosen())
        if chance.random() < 0.9:  # the rest die while starting and recovering
            eventually(site.is_up)
            if work.in_flight < IN_FLIGHT:
                _submit(work, trial, f"k{kill}")
            _let_it_commit(site, chance.randrange(1000))
        time.sleep(chance.uniform(0, 0.01))
        trial.kill()
    trial.start()
    faults = trial.settle() | work.faults(site)
    unknown = site.read(_unknown_outcomes)
    print(f"\n{kill} kills, {len(trial.accepted)} trees, {unknown} unknown outcomes: {faults}")
    assert faults == CLEAN | workload.CLEAN
    assert unknown, "no kill fell inside a tool"


def test_each_of_the_workloads_counts_finds_its_defect(site, model, workloads, gate):
    work, trial = workloads(places=1, nap=3600, users=["ann"])
    model.on("brisk", say("done").after(gate))
    trial.start(defects=defects.OF_THE_WORKLOAD)
    eventually(site.is_up)
    for id in ("t1", "t2"):
        _submit(work, trial, id)
    eventually(lambda: len(model.asked("brisk")) == 2)
    gate.set()
    assert trial.settle() == CLEAN
    assert [name for name, count in work.faults(site).items() if not count] == []


def _submit(work, trial, id):
    assert trial.submit(id, **work.fields(id))
    work.follow(id)


def _let_it_commit(site, more_bytes):
    """Measured by the log of commits, so that kills fall all over the work on a slow machine too."""
    log, deadline = site.folder / "commits.log", time.monotonic() + 1
    size = log.stat().st_size
    while log.stat().st_size < size + more_bytes and time.monotonic() < deadline:
        time.sleep(0.001)


async def _unknown_outcomes(tx):
    return sum(b"Outcome unknown" in body for (body,) in await tx.all("SELECT body FROM journal"))


@pytest.mark.both_stores
def test_a_run_that_keeps_crashing_the_daemon_is_failed_and_takes_no_other_with_it(site, model, trials, gate):
    model.on("bystander", say("done").after(gate))
    model.on("poison", call("explode"))
    trial = trials(recoveries=2)
    trial.start()
    eventually(site.is_up)
    bystander = site.submit("bystander")
    eventually(lambda: model.in_flight)
    poison = site.submit("poison")
    for crashes in range(1, 4):
        assert trial.died() == -signal.SIGKILL
        if crashes == 2:
            gate.set()
        trial.start()
    eventually(site.is_up)
    assert (site.wait(poison)["status"], site.wait(poison)["cause"]) == ("failed", "limits.recoveries")
    assert site.wait(bystander)["status"] == "completed"


@pytest.mark.both_stores
def test_a_reply_that_only_reads_commits_with_its_result_and_is_paid_for_if_a_kill_loses_it(site, model, trials):
    trial = trials(main={"tools": ["read_file"]})
    (site.workspace / "orders.txt").write_text("4471 ships Friday")
    model.on("order", call("read_file", path="orders.txt"), lambda request: say(request.last))
    trial.start(["parent.ToolResult", "before"])
    eventually(site.is_up)
    with suppress(OSError):
        site.run("Where is my order?", id="t1")
    assert trial.died() == -signal.SIGKILL
    trial.start()
    eventually(site.is_up)
    result = site.wait("t1")
    lost, again, _ = model.asked("order")
    assert (result["output"], result["iterations"], lost.raw) == ("4471 ships Friday", 2, again.raw)
    assert result["usage"]["output_tokens"] == lost.body["max_tokens"] + 20
