import json
import re
from types import SimpleNamespace

import pytest

from swarm.agent.act import RunContext
from swarm.core.conversation import Conversation
from swarm.core.task import Origin, Task
from swarm.features.retention import queries
from swarm.features.schedules.tool import schedule
from swarm.store import results
from tests.support.model import call, say
from tests.support.overhearing import overhear
from tests.support.waiting import eventually

TOOLS = {"tools": ["schedule", "delegate"]}
DAILY = call("schedule", action="set", prompt="water the plants", cron="@daily")


def results_of(site, model, *turns, user=None):
    model.on("go on", *turns, say("done"))
    site.wait(site.admit(Task(prompt="go on"), Origin("cli", user)))
    return model.asked("go on")[-1].results


def test_a_reminder_outlasts_a_restart_and_reaches_whoever_asked(site, model):
    model.on("remind me", call("schedule", action="set", prompt="say tea", after="2s"), say("I will."))
    model.on("say tea", say("Tea!"))
    site.configure(TOOLS)
    site.start()
    site.run("remind me", reply_to="my.inbox", tools=["schedule"], budget={"iterations": 5})
    (job,) = site.ask("schedule.list")
    site.ask("schedule.pause", name=job["name"])
    site.stop()
    site.start()
    heard = overhear(site, "my.inbox")
    site.ask("schedule.resume", name=job["name"])
    reminder = eventually(lambda: [each for each in map(json.loads, heard) if each["output"] == "Tea!"])[0]
    task, _ = site.read(results.task_of, reminder["id"])
    assert (task.tools, task.budget.iterations, model.asked("say tea")[0].tools) == (["schedule"], 5, [])
    assert site.ask("schedule.list") == []


def test_a_job_that_runs_late_is_told_when_it_was_due(site, model):
    model.on("say tea", say("Tea!"))
    site.configure(TOOLS, timezone="UTC")
    site.start()
    results_of(site, model, call("schedule", action="set", prompt="say tea", after="1h"))
    site.inside(_backdate(site.node.store))
    assert "It runs late: its time was 2001-09-09T01:46:40+00:00" in eventually(lambda: model.asked("say tea"))[0].last


async def _backdate(store):
    async def move(tx):
        await tx.run("UPDATE schedules SET next_at = 1e9")
        tx.signal("schedule")

    await store.write(move)


def test_jobs_are_capped_listed_and_cancelled_by_their_own_user(site, model):
    site.configure(TOOLS | {"schedule": {"max_jobs": 1}})
    site.start()
    made, refused, listed = results_of(site, model, DAILY, DAILY, call("schedule", action="list"), user="ann")
    assert "schedule.max_jobs is 1" in refused and json.loads(listed) == [json.loads(made)]
    cancel = call("schedule", action="cancel", id=json.loads(made)["id"])
    unseen, kept = results_of(site, model, call("schedule", action="list"), cancel, user="bob")
    assert "no reminders" in unseen and "no job with the id" in kept
    results_of(site, model, cancel, user="ann")
    assert site.ask("schedule.list") == []


def test_a_call_that_runs_again_after_a_crash_sets_no_second_job(site):
    site.start()
    lease = SimpleNamespace(id="r", root="r", session_id=1, agent="main", origin=Origin("cli"), task=Task(prompt="go"))
    node = site.node
    run = SimpleNamespace(
        timezone=None, lease=lease, agent=node.config.agents["main"], harness=node.harness, store=node.store
    )
    run.conversation, run.config, lease.user = Conversation(), node.config, None
    arguments = schedule.validate('{"action": "set", "prompt": "tea", "every": "1h"}')
    first, again = (site.inside(schedule.call(RunContext(run, "call_0"), arguments)) for _ in range(2))
    assert first == again and len(site.ask("schedule.list")) == 1


def test_a_wrong_time_gets_an_error_that_the_model_can_act_on(site, model):
    site.configure(TOOLS | {"schedule": {"min_interval": "10m"}})
    site.start()
    wrong = [
        ({}, "exactly one"),
        ({"every": "5s"}, "min_interval"),
        ({"cron": "0,1 9 * * *"}, "min_interval"),
        ({"cron": "0 0 30 2 *"}, "never fire"),
        ({"at": "2001-01-01T09:00"}, "has passed"),
        ({"after": "soon"}, "not a length of time"),
        ({"after": "07:00"}, 'every day, give `cron` "0 7 '),
        ({"at": "7:05"}, 'every day, give `cron` "5 7 '),
        ({"every": "18:30:00"}, 'every day, give `cron` "30 18 '),
    ]
    answers = results_of(site, model, *(call("schedule", action="set", prompt="tea", **times) for times, _ in wrong))
    assert all(re.match(f"Error: .*{hint}", answer) for answer, (_, hint) in zip(answers, wrong, strict=True)), answers
    assert site.ask("schedule.list") == []


@pytest.mark.parametrize("allowed", [False, True])
def test_children_and_scheduled_runs_lack_the_tool_unless_it_is_allowed(site, model, allowed):
    model.on("child work", say("done"))
    model.on("timed work", say("done"))
    site.configure(
        TOOLS | {"schedule": {"children": allowed, "scheduled_runs": allowed}},
        schedules={"timed": {"cron": "@yearly", "prompt": "timed work"}},
    )
    site.start()
    results_of(site, model, call("delegate", task="child work"))
    site.wait(site.ask("schedule.run", name="timed")["id"])
    has_it = ["schedule" in model.asked(key)[0].tools for key in ("go on", "child work", "timed work")]
    assert has_it == [True, allowed, allowed]


def test_a_task_id_that_retention_forgot_sets_a_job_of_its_own(site, model):
    async def forget():
        await site.node.store.write(queries.prune, -1, 0)

    model.on("go on", DAILY, say("done"))
    site.configure(TOOLS)
    site.start()
    for _ in range(2):
        site.run("go on", id="t1")
        site.inside(forget())
    assert len(site.ask("schedule.list")) == 2
