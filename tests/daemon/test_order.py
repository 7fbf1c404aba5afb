"""What runs next."""

import time

import pytest

from swarm.core import turns
from swarm.core.task import Origin, Task, exact_time
from tests.support.model import call, say
from tests.support.queueing import backlog, reason_of, statuses
from tests.support.waiting import eventually

pytestmark = pytest.mark.both_stores


@pytest.fixture
def order(site, model, gate):
    """The daemon's one slot is taken. Calling this frees it, and gives the prompts in the order that they ran."""
    site.configure(agents={"other": {"skills": {"learn": False}}}, limits={"concurrent_runs": 1})
    model.on("block", say("done").after(gate))
    site.start()
    site.submit("block")
    eventually(lambda: model.requests)

    def ran():
        gate.set()
        eventually(lambda: statuses(site).keys() == {"completed"})
        return [request.last.splitlines()[-1] for request in model.requests[1:]]

    return ran


def test_higher_priorities_go_first_and_a_person_goes_before_a_batch(site, order):
    for prompt, priority in [("low", -10), ("usual", None), ("high", 1), ("highest", 10)]:
        site.submit(prompt, priority=priority)
    site.admit(Task(prompt="person"), Origin("chat:tg", attended=True))
    assert order() == ["highest", "person", "high", "usual", "low"]


def test_agents_take_turns_and_then_users(site, order):
    backlog(site, 6, "big", user="big")
    backlog(site, 2, "small", user="small")
    backlog(site, 2, "other", agent="other")
    ran = order()
    assert ran[:4].count("other") == 2
    assert [each for each in ran if each != "other"][:4].count("small") == 2


def test_a_session_keeps_its_order_and_an_urgent_task_speeds_up_those_before_it(site, order):
    backlog(site, 2, "batch")
    site.submit("first", session="s", priority=-5)
    site.submit("second", session="s", priority=5)
    assert order() == ["first", "second", "batch", "batch"]


def test_a_low_priority_is_not_passed_for_ever(site, order, monkeypatch):
    monkeypatch.setattr(turns, "PATIENCE_SECONDS", 0)
    site.submit("low", priority=-10)
    backlog(site, 15, "high", priority=10)
    assert order().index("low") == turns.MOST_PASSES


def test_a_task_waits_for_its_not_before_through_a_restart(site, set_clock):
    site.start()
    id = site.submit("later", not_before=exact_time(at := round(time.time()) + 3600))
    site.stop()
    site.start()
    assert site.show(id)["waiting_for"] == {"reason": "not_before", "detail": "its not_before", "until": at}
    set_clock(3600)
    assert site.wait(id)["finished"] >= at


def test_a_deadline_ends_a_task_that_is_queued_at_work_or_parked(site, model, gate, set_clock):
    site.configure({"tools": ["shell"]}, limits={"concurrent_runs": 1})
    model.on("asks", call("shell", command="true"))
    model.on("works", say("done").after(gate))
    site.start()
    deadline, ids = exact_time(time.time() + 600), []
    for prompt, status in [("asks", "waiting"), ("works", "running"), ("queued", "queued")]:
        ids.append(site.submit(prompt, deadline=deadline))
        eventually(lambda status=status: site.show(ids[-1])["status"] == status)
    set_clock(601)
    assert {(result["status"], result["cause"]) for result in map(site.wait, ids)} == {("failed", "deadline")}
    assert not model.asked("queued")


def test_an_agents_concurrent_counts_its_top_level_runs_and_holds_no_other_agent(site, model, gate):
    site.configure({"concurrent": 2}, agents={"other": {}})
    model.on("parent", call("delegate", task="child"), say("done"))
    model.on("child", say("dug").after(gate))
    site.start()
    ids = backlog(site, 5, "parent")
    eventually(lambda: statuses(site) == {"waiting": 2, "running": 2, "queued": 3})
    eventually(lambda: reason_of(site, ids[-1]) == "busy_agent")
    assert site.run("hello", "other")["status"] == "completed"
    gate.set()
    eventually(lambda: statuses(site) == {"completed": 11})
