"""Schedules in a running daemon, and the commands that steer them."""

import json
import random
import time
from collections import Counter
from datetime import datetime

import pytest

from swarm.config.load import load_config
from swarm.core.errors import ConfigError, Conflict
from swarm.features.schedules import queries
from swarm.store import results
from tests.features.schedules.support import ticks
from tests.support.model import Raw, say
from tests.support.overhearing import overhear
from tests.support.site import toolbox_of, warnings_of
from tests.support.waiting import eventually

RARELY = {"cron": "0 0 29 2 *", "prompt": "digest"}


def test_a_schedule_runs_with_its_own_model_and_budget_and_delivers(site, model):
    model.on("digest", say("Three orders."))
    job = {"every": "200ms", "prompt": "digest", "model": "cheap", "budget": {"iterations": 2}, "deliver": "ops.digest"}
    site.configure(models={"cheap": {"base_url": model.url, "model": "small"}}, schedules={"digest": job})
    site.start()
    heard = overhear(site, "ops.digest")
    result = json.loads(eventually(lambda: len(heard) > 1 and heard[1]))
    assert (result["output"], result["source"]) == ("Three orders.", "schedule:digest")
    assert {(request.body["model"], len(request.messages)) for request in model.requests} == {("small", 2)}
    assert site.read(results.task_of, result["id"])[0].budget.iterations == 2


def test_a_slow_job_skips_its_own_slots_and_delays_no_other(site, model, gate):
    model.on("slow", say("done").after(gate))
    site.configure(schedules={name: {"every": "100ms", "prompt": name} for name in ("slow", "quick")})
    site.start()
    eventually(lambda: len(ticks(site, "quick", "completed")) > 2 and model.asked("slow"))
    eventually(lambda: any("has not ended" in tick["reason"] for tick in ticks(site, "slow", "skipped")))
    assert len(model.asked("slow")) == 1


@pytest.mark.parametrize("overlap", ["queue", "replace"])
def test_runs_of_one_schedule_follow_each_other(site, model, gate, overlap):
    model.on("slow", say("done").after(gate))
    site.configure(schedules={"slow": {"every": "200ms", "prompt": "slow", "overlap": overlap}})
    site.start()
    eventually(lambda: len(ticks(site, "slow", "queued" if overlap == "queue" else "cancelled")) > 1)
    site.ask("schedule.pause", name="slow")
    gate.set()
    runs = [site.wait(tick["run"]) for tick in reversed(ticks(site, "slow")) if tick["run"]]
    assert [run["status"] for run in runs[:-1]] == ["completed" if overlap == "queue" else "cancelled"] * len(runs[1:])
    assert runs[-1]["status"] == "completed"
    assert [run["finished"] for run in runs] == sorted(run["finished"] for run in runs)


@pytest.mark.parametrize(("status", "cause"), [(401, "key"), (402, "billing")])
def test_a_key_or_billing_error_pauses_and_alerts(site, model, caplog, status, cause):
    model.on("digest", Raw('{"error": {"message": "no"}}', status))
    site.configure(alerts="ops.alerts", schedules={"digest": RARELY})
    site.start()
    heard = overhear(site, "ops.alerts")
    site.ask("schedule.run", name="digest")
    assert f"paused by a {cause} error" in eventually(lambda: heard)[0].decode()
    (row,) = site.ask("daemon.status")["schedules"]
    assert (row["name"], row["agent"], row["next"], row["paused"]) == ("digest", "main", None, True)
    (alert,) = site.ask("daemon.status")["alerts"]
    assert "swarm schedule resume digest" in alert["text"] and datetime.fromisoformat(alert["at"]).tzinfo
    eventually(lambda: alert["text"] in caplog.text)


def test_a_reload_adds_and_removes_schedules(site):
    site.start()
    site.configure(schedules={"new": {"every": "100ms", "prompt": "hello"}})
    site.ask("daemon.reload")
    eventually(lambda: ticks(site, "new", "completed"))
    site.configure()
    site.ask("daemon.reload")
    assert site.ask("schedule.list") == []
    assert site.read(queries.find, "new").next_at is None


def test_a_run_by_hand_heeds_the_overlap_policy(site, model, gate):
    model.on("digest", say("done").after(gate))
    site.configure(schedules={"digest": RARELY})
    site.start()
    first = site.ask("schedule.run", name="digest")["id"]
    with pytest.raises(Conflict, match=first):
        site.ask("schedule.run", name="digest")


def test_the_commands_work_without_the_daemon_or_the_key_of_its_model(site):
    schedules = {"digest": RARELY | {"timezone": "utc"}, "poll": {"every": "1h30m", "prompt": "poll"}}
    site.configure(models={"default": {"api_key": "${UNSET_KEY}"}}, schedules=schedules)
    listed = site.cli("schedule", "list").stdout
    assert "02-29T00:00:00+00:00" in listed and "every 90 minutes" in listed
    assert site.json("schedule", "pause", "digest")["paused"]
    started = site.cli("schedule", "run", "digest")
    assert "no daemon" in started.stderr
    assert "active" in site.cli("schedule", "resume", "digest").stdout
    assert "Did you mean 'digest'" in site.cli("schedule", "history", "digets", code=2).stderr
    site.configure(schedules={"digest": RARELY})
    site.start()
    site.wait(id := started.stdout.strip())
    assert f"completed  {id}" in site.cli("schedule", "history").stdout


def test_next_needs_no_configuration_or_state(site):
    site.config.write_text("not: [valid")
    options = ("--timezone", "Europe/Berlin", "--after", "2026-03-28T12:00:00Z", "--count", 2)
    out = site.cli("schedule", "next", "30 2 * * *", *options).stdout
    assert out.split() == ["2026-03-29T03:00:00+02:00", "2026-03-30T02:30:00+02:00"]
    site.env["TZ"] = "America/New_York"
    times = site.json("schedule", "next", "@hourly", "--after", "2026-11-01T00:30", "--count", 2)
    assert times == ["2026-11-01T01:00:00-04:00", "2026-11-01T01:00:00-05:00"]
    assert "never fire" in site.cli("schedule", "next", "0 0 30 2 *", code=2).stderr
    assert not site.home.path.exists()


@pytest.mark.slow
def test_a_daemon_killed_around_ticks_fires_no_slot_twice(site):
    site.configure(
        limits={"recoveries": 100},
        schedules={"often": {"every": "100ms", "prompt": "hello", "overlap": "queue", "max_queued": 1000}},
    )
    moments = random.Random(1)
    for _ in range(4):
        site.serve()
        before = len(ticks(site, "often"))
        eventually(lambda before=before: len(ticks(site, "often")) > before + 1)
        time.sleep(moments.uniform(0.09, 0.11))  # about when the next tick commits
        site.kill()
    site.serve()
    site.ask("schedule.pause", name="often")
    history = site.read(queries.history, "often", 10_000)
    assert max(Counter(tick["slot"] for tick in history).values()) == 1
    first = min(tick["slot"] for tick in history)
    assert {round((tick["slot"] - first) * 1000) % 100 for tick in history} == {0}
    runs = [tick["run"] for tick in history if tick["run"]]
    assert sorted(runs) == sorted(run["id"] for run in site.ask("runs", limit=10_000))
    assert {(run["status"], run["iterations"]) for run in map(site.wait, runs)} == {("completed", 1)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cron": None}, "needs a time"),
        ({"every": "5m"}, "Keep one"),
        ({"cron": "0 0 31 2 *"}, "never fire"),
        ({"cron": "* 2 25-31 3 */7", "timezone": "Europe/Berlin"}, "never fire"),
        ({"cron": None, "at": "tomorrow"}, "not an ISO time"),
        ({"cron": None, "every": "1ms"}, "100ms"),
        ({"timezone": "Mars/Olympus"}, "no time zone"),
        ({"prompt": " "}, "is empty"),
        ({"agent": "mian"}, "Did you mean 'main'"),
        ({"model": "large"}, "no model named"),
        ({"budget": {"cost": 1}}, "price"),
        ({"overlap": "queu"}, "Did you mean 'queue'"),
        ({"deliver": "ops.*"}, "wildcard"),
        ({"deliver": "$JS.API.INFO"}, "broker's own"),
        ({"deliver": "swarm/task/main"}, "between its parts"),
        ({"deliver": ["ops", "swarm.task.main"]}, "swarm's own"),
        ({"deliver": "swarm.control.x"}, "swarm's own"),
    ],
)
def test_a_mistake_is_refused_with_its_line(site, change, message):
    site.configure(schedules={"digest": RARELY | change})
    with pytest.raises(ConfigError, match=rf"agents.yaml:\d+: schedules.digest.*{message}"):
        toolbox_of(load_config(site.config))


def test_a_budget_above_the_agents_gets_a_warning(site):
    site.configure(schedules={"digest": RARELY | {"budget": {"iterations": 500}}})
    config = load_config(site.config)
    assert any("so 90 applies" in each for each in warnings_of(config))


@pytest.mark.parametrize(("every", "is_warned"), [(30, True), ("30", True), ("30s", False), (1800, False)])
def test_a_number_that_may_have_meant_minutes_gets_a_warning(site, every, is_warned):
    site.configure({"heartbeat": {"every": every}}, schedules={"digest": {"prompt": "Sum up.", "every": every}})
    warned = [each.split()[0] for each in warnings_of(load_config(site.config)) if "write 30m" in each]
    assert sorted(warned) == ["agents.main.heartbeat.every", "schedules.digest.every"] * is_warned


@pytest.mark.both_stores
def test_status_says_that_a_renamed_agents_run_blocks_its_schedule(site, model):
    model.on("away", Raw("later", 429, {"Retry-After": "600"}))
    job = {"every": "200ms", "prompt": "away", "agent": "before"}
    site.configure(agents={"before": {}}, schedules={"digest": job})
    site.start()
    (run,) = eventually(lambda: site.ask("runs", status="waiting"))
    assert "blocked" not in site.cli("status").stdout
    site.stop()
    site.configure(agents={"after": {}}, schedules={"digest": job | {"agent": "after", "prompt": "hello"}})
    site.start()
    assert f"Schedule digest is blocked by one of those. `swarm cancel {run['id']}`" in site.cli("status").stdout
    assert "blocked" in site.cli("schedule", "list").stdout
    site.cli("cancel", run["id"])
    eventually(lambda: ticks(site, "digest", "completed"))


@pytest.mark.both_stores
def test_a_job_that_cannot_be_read_ends_alone_with_an_alert(site):
    site.configure(schedules={"often": {"every": "200ms", "prompt": "x"}})
    site.cli("submit", "hello")
    sql = "INSERT INTO schedules (name, agent, timing, job, created, next_at) VALUES ('job:1', 'main', 'x', ?, 1, 1)"
    site.execute(sql, b'{"settings": 3}')
    site.start()
    eventually(lambda: ticks(site, "often", "completed"))
    (alert,) = eventually(lambda: site.ask("daemon.status")["alerts"])
    assert "job:1 of main cannot be read" in alert["text"]
    assert [each["name"] for each in site.ask("daemon.status")["schedules"]] == ["often"]
