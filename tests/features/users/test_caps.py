"""Caps for each user and for a month, the alert before a cap, and usage by user."""

import time
from datetime import UTC, datetime

import pytest

from swarm.core.periods import renewal
from tests.support.model import say
from tests.support.queueing import backlog, reason_of, statuses
from tests.support.waiting import eventually

SMALL = {"default": {"max_output_tokens": 300}}
DAY = 86_400


def alerts(site):
    return [alert["text"] for alert in site.ask("daemon.status")["alerts"]]


@pytest.mark.both_stores
def test_a_user_s_runs_wait_for_each_other_and_for_nobody_else_s(site, model, gate):
    model.on("held", say("done").after(gate))
    site.configure({"per_user": {"concurrent": 2}})
    site.start()
    ids = backlog(site, 30, "held", user="ann")
    eventually(lambda: reason_of(site, ids[-1]) == "busy_user" and model.in_flight == 2)
    assert site.run("quick", user="bob")["status"] == site.run("quick")["status"] == "completed"
    urgent = site.submit("held, urgent", user="ann", priority=5)
    eventually(lambda: reason_of(site, urgent) == "busy_user")
    site.ask("cancel", id=ids[0])
    eventually(lambda: site.show(urgent)["status"] == "running" and model.in_flight == 2)
    model.most_in_flight = 0
    gate.set()
    eventually(lambda: statuses(site) == {"completed": 32, "cancelled": 1})
    assert model.most_in_flight <= 2


def test_a_reload_that_raises_a_user_s_limit_starts_their_tasks(site, model, gate):
    model.on("held", say("done").after(gate))
    site.configure({"per_user": {"concurrent": 1}})
    site.start()
    ids = backlog(site, 10, "held", user="ann")
    eventually(lambda: reason_of(site, ids[-1]) == "busy_user")
    for limit, at_work in [(4, 4), (None, 10)]:
        site.configure({"per_user": {"concurrent": limit}})
        site.ask("daemon.reload")
        eventually(lambda expected=at_work: statuses(site).get("running") == model.in_flight == expected)


@pytest.mark.both_stores
@pytest.mark.parametrize("period", ["daily", "monthly"])
def test_a_user_at_their_cap_waits_alone_until_it_renews(site, model, set_clock, period):
    model.on("go", say("done", usage=(4_500, 10)))
    main = {"per_user": {period: {"tokens": 5_000}}}
    site.configure(main, models=SMALL, users={"ann": {"accounts": "t:1"}}, limits={"concurrent_runs": 2})
    site.start()
    assert site.run("go", user="t:1")["status"] == "completed"
    ids = backlog(site, 20, "cheap", user="ann")
    eventually(lambda: {reason_of(site, id) for id in ids} == {"user_cap"})
    assert site.run("go", user="bob")["status"] == "completed"
    until = site.show(ids[-1])["waiting_for"]["until"]
    assert until == renewal({"daily": "day", "monthly": "month"}[period], time.time())
    eventually(lambda: alerts(site))
    assert [text.partition(".tokens")[0] for text in alerts(site)] == [
        f"User ann of agent main has reached per_user.{period}"
    ]
    model.on("cheap", say("done", usage=(10, 10)))
    set_clock(until + 1 - time.time())
    site.ask("daemon.reload")
    eventually(lambda: statuses(site) == {"completed": 22})


def test_a_user_s_backlog_passes_through_room_for_few_reservations(site, model):
    model.on("go", say("done", usage=(10, 10)))
    site.configure(
        {"tools": [], "per_user": {"daily": {"tokens": 3_000}}}, models=SMALL, limits={"concurrent_runs": 16}
    )
    site.start()
    backlog(site, 60, user="ann")
    eventually(lambda: statuses(site) == {"completed": 60})
    assert model.most_in_flight * 300 <= 3_000


def test_a_monthly_cap_counts_the_earlier_days_of_its_month_alone(site, model, set_clock):
    model.on("go", say("done", usage=(4_500, 10)))
    site.configure({"monthly": {"tokens": 5_000}}, models=SMALL)
    site.start()
    first = renewal("month", time.time()) - time.time() + 60
    set_clock(first)
    site.run("go")
    set_clock(first + 9 * DAY)
    id = site.submit("go")
    eventually(lambda: reason_of(site, id) == "monthly")
    set_clock(first + 31 * DAY)
    site.ask("daemon.reload")
    assert site.wait(id)["status"] == "completed"


@pytest.mark.parametrize(
    ("now", "renews"),
    [("2031-01-31T23:59", "2031-02-01"), ("2032-02-01T00:00", "2032-03-01"), ("2031-12-15T12:00", "2032-01-01")],
)
def test_a_month_renews_on_the_first(now, renews):
    now, renews = (datetime.fromisoformat(each).replace(tzinfo=UTC).timestamp() for each in (now, renews))
    assert renewal("month", now) == renews


def test_a_share_of_a_cap_raises_one_alert_as_soon_as_it_is_passed(site, model):
    model.on("go", say("done", usage=(29_990, 10)))
    caps = {
        "monthly": {"tokens": 200_000, "alert_at": "50%"},
        "per_user": {"daily": {"tokens": 100_000, "alert_at": 0.5}},
    }
    site.configure(caps, models=SMALL)
    site.start()
    for user in ("ann", "ann", "ann", "bob"):
        site.run("go", user=user)
    eventually(lambda: len(alerts(site)) == 2)
    assert sorted(alerts(site)) == [
        "Agent main has used 60% of monthly.tokens (200000).",
        "User ann of agent main has used 60% of per_user.daily.tokens (100000).",
    ]


def test_usage_by_user(site, model):
    model.on("go", say("done", usage=(100, 10)))
    site.start()
    for user in ("ann", "t:1", "bob", "bob", None):
        site.run("go", user=user)
    site.configure(users={"ann": {"accounts": "t:1"}})
    site.ask("daemon.reload")
    assert {row["user"]: row["input_tokens"] for row in site.json("usage", "--by-user")} == {
        "ann": 100,
        "t:1": 100,
        "bob": 200,
    }
    assert [row["user"] for row in site.json("usage", "--user", "ann")] == ["ann", "t:1"]
    assert [row["input_tokens"] for row in site.json("usage")] == [500]
    assert "USER" in site.cli("usage", "--by-user").stdout
