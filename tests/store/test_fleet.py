"""The operations by which workers share a store."""

import asyncio

import pytest

from swarm.core.capacity import AgentRoom, Capacity
from swarm.core.task import Origin, Task
from swarm.store import admission, endings, fleet, leases, outbox, results
from swarm.store.outbox import Destination

pytestmark = pytest.mark.both_stores
LEASE = 100


def at(store, now, operation, *arguments):
    async def then(tx):
        tx.now = now
        return await operation(tx, *arguments)

    return store.write(then)


def beat(store, now, worker, agents=("main",), slots=10):
    return at(store, now, fleet.beat, worker, fleet.Offer(LEASE, agents, slots))


async def join(store, *workers, **offer):
    for worker in workers:
        await at(store, 0, leases.register, worker, LEASE)
        await beat(store, 0, worker, **offer)


async def admit(store, *ids):
    for id in ids:
        await store.write(admission.admit, "main", Task(id=id, prompt="x"), Origin("cli"))


async def claim(store, worker, overdue=(), now=0):
    claimed, left = await at(store, now, fleet.claim, worker, Capacity(10, {"main": AgentRoom()}), overdue)
    return [lease.id for lease in claimed.leases], left


async def test_a_silent_worker_is_retired_when_its_lease_ends_and_can_take_nothing_more(store):
    await join(store, "a", "b")
    for now, retired in ((40, []), (80, []), (99, []), (101, ["b"])):
        await beat(store, now, "a")
        assert await at(store, now, fleet.retire_silent, "a", 2) == retired
    await admit(store, "t1")
    await store.write(outbox.add, Destination("x"), "text", b"")
    assert not await beat(store, 102, "b")
    assert await claim(store, "b") == ([], set())
    assert await store.write(outbox.take, "x", 9, [], "b") == []
    assert not await store.write(fleet.take_duty, "chat", "b")


async def test_after_an_outage_the_others_get_time_to_come_back(store):
    await join(store, "first", "slow", "dead")
    for now, retired in ((1000, []), (1040, []), (1060, ["dead"])):
        await beat(store, now, "first")
        assert await at(store, now, fleet.retire_silent, "first", 2) == retired
        if now == 1040:
            await beat(store, now, "slow")


@pytest.mark.parametrize("step", [-60, -86_400])
async def test_a_dead_worker_is_retired_a_lease_after_the_clock_was_set_back(store, step):
    await join(store, "observer", "alive", "dead")
    for later, retired in ((0, []), (40, []), (80, []), (99, []), (101, ["dead"])):
        await beat(store, step + later, "observer")
        assert await at(store, step + later, fleet.retire_silent, "observer", 2) == retired
        await beat(store, step + later, "alive")


async def test_a_burst_is_split_by_slots(store):
    await join(store, "a", slots=10)
    await join(store, "b", slots=5)
    await admit(store, *(f"t{number}" for number in range(6)))
    assert [len((await claim(store, worker))[0]) for worker in "aab"] == [4, 0, 2]


async def test_a_busy_worker_leaves_work_to_an_idle_one_but_not_for_ever(store):
    await join(store, "busy", "idle")
    await admit(store, "t1")
    assert await claim(store, "busy") == (["t1"], set())
    await admit(store, "t2")
    assert await claim(store, "busy") == ([], {"t2"})
    assert await claim(store, "busy", overdue={"t2"}) == (["t2"], set())


@pytest.mark.parametrize(("offer", "now"), [({"agents": ["other"]}, 0), ({"slots": 0}, 0), ({}, 60)])
async def test_nothing_is_left_to_a_worker_that_would_not_take_it(store, offer, now):
    await join(store, "a")
    await join(store, "b", **offer)
    await admit(store, "t1", "t2")
    assert await claim(store, "a", now=now) == (["t1", "t2"], set())


async def test_an_address_and_a_duty_belong_to_one_worker_until_it_is_retired(store):
    async def take(worker):
        messages = await store.write(outbox.take, "chat", 9, [], worker)
        return [message.payload for message in messages], await store.write(fleet.take_duty, "bridge", worker)

    await join(store, "a", "b")
    await store.write(outbox.add, Destination("chat", "ann"), "text", b"1")
    assert await take("a") == ([b"1"], True)
    await store.write(outbox.add, Destination("chat", "ann"), "text", b"2")
    await store.write(outbox.add, Destination("chat", "bob"), "text", b"3")
    assert await take("b") == ([b"3"], False)
    await store.write(leases.retire, "a", 2)
    assert await take("b") == ([b"1", b"2", b"3"], True)


async def test_a_cancel_ends_the_run_of_a_silent_worker_with_no_other_about(store):
    await join(store, "a")
    await admit(store, "t1")
    await claim(store, "a")
    await store.write(endings.cancel, "t1", "enough")
    for now, status in ((99, "running"), (101, "cancelled")):
        await at(store, now, fleet.end_cancelled)
        assert (await store.read(results.show, "t1"))["status"] == status


async def test_a_hurried_write_does_not_wait_for_a_backlog(store):
    async def note(tx, name):
        order.append(name)

    order = []
    await asyncio.gather(
        *(store.write(note, "backlog") for _ in range(3)), store.write(note, "lease", retry=True, first=True)
    )
    assert order == ["lease", "backlog", "backlog", "backlog"]
