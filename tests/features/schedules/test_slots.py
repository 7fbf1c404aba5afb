"""Claiming slots in a real store, under a clock that the test sets."""

import asyncio
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from swarm.config.home import Home
from swarm.config.limits import Limits
from swarm.config.root import Config
from swarm.core.entries import Ended
from swarm.core.subjects import Subjects
from swarm.core.text import Masker
from swarm.daemon.intake import Intake
from swarm.features.schedules import listing, queries, slots
from swarm.features.schedules.jobs import declared
from swarm.features.schedules.slots import Work
from swarm.store import endings, open_store, outbox

START = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
HOUR = 3600
DONE, FAILED = Ended("completed", output="done"), Ended("failed", "boom", cause="transient")


INTAKE = Intake(["main"], Masker(), Subjects, Limits())


def configured(**keys):
    return Config.model_validate({"schedules": {"job": {"prompt": "work", **keys}}})


def at(store, now, operation, *arguments, **options):
    async def then(tx):
        tx.now = now
        return await operation(tx, *arguments, **options)

    return store.write(then)


async def tick(tx, job, ending=DONE, up_since=0):
    """What a ticker does on waking, and how the runs then end."""
    for state in (await queries.due(tx, [job.agent]))[0]:
        for _ in ("this host", "another that read the same"):
            await slots.claim(tx, INTAKE, job, state.next_at, Work("work"), seen=tx.now, up_since=up_since)
    for run in await queries.open_runs(tx, job.name) if ending else ():
        await endings.end(tx, run, ending)


async def begin(store, **keys):
    jobs = declared(configured(**keys))
    await at(store, START, slots.declare, ["main"], jobs)
    return jobs["job"]


async def history(store):
    """Each tick's hours since the start, and its status."""
    ticks = await store.read(queries.history, "job", 100_000)
    return [((each["slot"] - START) / HOUR, each["status"]) for each in reversed(ticks)]


def debian_cron(zone, fits, *, wildcard):
    """The year's slots, found by watching the wall clock as the cron daemon does."""
    step, latest = timedelta(minutes=15), datetime.fromtimestamp(START, zone).replace(tzinfo=None)
    for quarter in range(1, 365 * 96 + 1):
        wall = datetime.fromtimestamp(START + quarter * 900, zone).replace(tzinfo=None)
        unseen = [latest + step * count for count in range(1, (wall - latest) // step + 1)]
        if any(map(fits, [wall] if wildcard else unseen)):
            yield quarter / 4
        latest = max(latest, wall)


@pytest.mark.slow
@pytest.mark.parametrize(
    "zone", ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu"]
)
@pytest.mark.parametrize(
    ("cron", "fits"),
    [
        ("15 0,2 * * *", lambda wall: wall.minute == 15 and wall.hour in (0, 2)),
        ("30 1,23 * * 6,7", lambda wall: wall.minute == 30 and wall.hour in (1, 23) and wall.weekday() > 4),
        ("*/30 0-3,23 * * 6,0", lambda wall: wall.minute % 30 == 0 and wall.hour % 23 < 4 and wall.weekday() > 4),
    ],
)
async def test_a_simulated_year_fires_each_slot_exactly_once(store, zone, cron, fits):
    job = await begin(store, cron=cron, timezone=zone, history=10_000)

    async def year(tx):
        while (due := (await queries.find(tx, "job")).next_at) <= START + 365 * 24 * HOUR:
            tx.now = due + 0.014
            await slots.declare(tx, ["main"], {"job": job})  # a restart
            await tick(tx, job)

    await store.write(year)
    expected = debian_cron(ZoneInfo(zone), fits, wildcard=cron.startswith("*"))
    assert await history(store) == [(hour, "completed") for hour in expected]


async def test_two_processes_that_share_a_due_slot_make_one_run(store, tmp_path):
    job = await begin(store, every="1h", overlap="queue")
    other = await open_store("sqlite", Home(tmp_path / "home"))
    due = START + HOUR
    await asyncio.gather(
        *(at(each, due, slots.claim, INTAKE, job, due, Work("work"), seen=due, up_since=0) for each in (store, other))
    )
    await other.close()
    assert await history(store) == [(1, "queued")]
    assert await store.read(queries.open_runs, "job") == ["schedule-job-20260101T010000Z"]


async def test_a_host_leaves_the_schedules_of_other_agents_alone(store):
    job = await begin(store, every="1h")
    await at(store, START, slots.declare, ["other"], {})
    assert await at(store, START + HOUR, queries.due, ["other"]) == ([], None)
    await at(store, START + HOUR, tick, job)
    assert await history(store) == [(1, "completed")]


@pytest.mark.parametrize(("missed", "status"), [("catch-up", "completed"), ("skip", "skipped")])
async def test_downtime_gives_one_catch_up_or_none_and_listing_changes_nothing(store, missed, status):
    keys = {"cron": "@hourly", "timezone": "UTC", "missed": missed}
    job, back = await begin(store, **keys), START + 5000.5 * HOUR
    (row,) = await at(store, back, listing.listing, configured(**keys))
    assert row["next"] == "2026-01-01T01:00:00+00:00"
    await at(store, back, tick, job, up_since=back)
    await at(store, START + 5001 * HOUR, tick, job, up_since=back)
    assert await history(store) == [(1, "skipped"), (5000, status), (5001, "completed")]


async def test_a_one_off_fires_once_even_if_it_is_removed_and_put_back(store):
    job = await begin(store, at="2026-01-01 03:00", timezone="Europe/Berlin")
    for hour in (1, 2, 3):
        await at(store, START + hour * HOUR, tick, job)
    for jobs in ({}, {"job": job}):
        await at(store, START + 4 * HOUR, slots.declare, ["main"], jobs)
    await at(store, START + 4 * HOUR, tick, job)
    assert await history(store) == [(2, "completed"), (2, "skipped")]


async def test_the_queue_and_the_history_are_bounded(store):
    job = await begin(store, every="1h", overlap="queue", max_queued=1, history=2)
    for hour in range(1, 7):
        await at(store, START + hour * HOUR, tick, job, None)
    assert await history(store) == [(1, "queued"), (2, "queued"), (5, "skipped"), (6, "skipped")]


async def test_repeated_failures_back_off_and_alert_once_until_a_success(store):
    job = await begin(store, every="1h", failures={"backoff": "3h", "longest": "12h"})
    for hour in range(1, 41):
        await at(store, START + hour * HOUR, tick, job, FAILED)
    statuses = [status for _, status in await history(store)]
    assert statuses[:4] == ["failed", "failed", "failed", "skipped"] and 5 <= statuses.count("failed") <= 10
    (alert,) = await store.read(outbox.due, "alert", 10)
    assert b"3 times in a row" in alert.payload and b"boom" in alert.payload
    for hour in range(41, 64):
        await at(store, START + hour * HOUR, tick, job, DONE if hour < 60 else FAILED)
    assert len(await store.read(outbox.due, "alert", 10)) == 2


async def test_slots_that_pass_in_a_pause_are_not_caught_up(store):
    job = await begin(store, every="1h")
    await at(store, START, slots.pause, job)
    await at(store, START + 2 * HOUR, tick, job)
    await at(store, START + 3.5 * HOUR, slots.resume, job)
    for hour in (3.5, 4):
        await at(store, START + hour * HOUR, tick, job)
    assert await history(store) == [(1, "skipped"), (4, "completed")]
