"""What every store must do."""

import asyncio
from functools import partial

import pytest

from swarm.core.capacity import AgentRoom, Capacity
from swarm.core.entries import Ended, Message
from swarm.core.errors import Conflict, Full
from swarm.core.task import Origin, Task
from swarm.store import admission, endings, inbox, journal, kv, leases, outbox, queue, results, steps
from swarm.store.outbox import Destination
from swarm.store.steps import Park, Stale, Step

pytestmark = pytest.mark.both_stores
DONE = Ended("completed", output="done")


def admit(store, id, session=None, prompt="hello", **options):
    return store.write(
        partial(admission.admit, **options), "main", Task(id=id, prompt=prompt, session=session), Origin("cli")
    )


def spawning(id):
    task, origin = Task(id=id, prompt="job", session=f"child:{id}"), Origin("child", call="call_1")
    return lambda tx: admission.spawn(tx, "t1", "main", task, origin, 8, 100)


async def claim(store, worker="w1", room=10):
    return (await store.write(leases.claim, worker, Capacity(room, {"main": AgentRoom()}))).leases


async def test_an_id_is_admitted_once_however_many_race(store):
    assert sum(await asyncio.gather(*(admit(store, "t1") for _ in range(20)))) == 1
    with pytest.raises(Conflict):
        await admit(store, "t1", prompt="other")
    assert await store.read(queue.length) == 1


async def test_a_full_queue_refuses_new_tasks_but_not_known_ones_or_children(store):
    await admit(store, "t1", queue_limit=1)
    (lease,) = await claim(store)
    await admit(store, "t2", queue_limit=1)
    with pytest.raises(Full, match=r"limits\.queued_tasks"):
        await admit(store, "t3", queue_limit=1)
    assert not await admit(store, "t2", queue_limit=1)
    await store.write(steps.commit, lease, Step(effects=[spawning("c1")]))
    assert [lease.id for lease in await claim(store)] == ["c1", "t2"]


async def test_a_run_goes_to_one_worker_and_a_session_has_one_writer(store):
    for number in range(6):
        await admit(store, f"t{number}", session=f"s{number % 3}")
    claims = await asyncio.gather(*(claim(store, f"w{number}", room=2) for number in range(4)))
    assert sorted(lease.id for taken in claims for lease in taken) == ["t0", "t1", "t2"]


async def test_a_stale_workers_commit_fails_and_writes_nothing(store):
    await admit(store, "t1")
    (old,) = await claim(store)
    await store.write(leases.retire, "w1", 2)
    (new,) = await claim(store, "w2")
    with pytest.raises(Stale):
        await store.write(steps.commit, old, Step([journal.encoded(Message("late"))]), DONE)
    assert await store.read(journal.lines, new.session_id) == []


async def test_a_step_commits_whole_or_not_at_all_and_harms_no_neighbour(store):
    async def explode(tx):
        raise ZeroDivisionError

    await admit(store, "t1")
    (lease,) = await claim(store)
    step = Step([journal.encoded(Message("lost"))], [spawning("c1"), explode])
    group = store.write(kv.count, "n", 1), store.write(steps.commit, lease, step), store.write(kv.count, "n", 1)
    assert isinstance((await asyncio.gather(*group, return_exceptions=True))[1], ZeroDivisionError)
    assert await store.read(kv.counted, "n") == 2
    assert await store.read(journal.lines, lease.session_id) == []
    assert await store.read(outbox.due, "task", 10) == []
    assert (await store.read(results.show, "t1"))["children"] == []


async def test_concurrent_writes_share_commits(store, monkeypatch):
    sizes, commit = [], store._commit
    monkeypatch.setattr(store, "_commit", lambda group, track: sizes.append(len(group)) or commit(group, track))
    await asyncio.gather(*(admit(store, f"t{number}") for number in range(100)))
    assert max(sizes) >= 99


@pytest.mark.parametrize("leave", [Park("child"), DONE])
async def test_parking_and_finishing_commit_only_with_nothing_unread(store, leave):
    await admit(store, "t1")
    (lease,) = await claim(store)
    await store.write(inbox.post, "t1", Message("wait"))
    refused = await store.write(steps.commit, lease, Step(), leave)
    assert (refused.left, refused.inbox) == (False, [Message("wait")])
    assert (await store.write(steps.commit, lease, Step(), leave)).left


async def test_mail_makes_a_parked_run_claimable(store):
    await admit(store, "t1")
    await store.write(steps.commit, (await claim(store))[0], Step(), Park("child"))
    assert await claim(store) == []
    await store.write(inbox.post, "t1", Message("news"))
    assert len(await claim(store)) == 1


async def test_a_cancelled_run_starts_no_child_and_cannot_complete(store):
    await admit(store, "t1")
    (lease,) = await claim(store)
    await store.write(endings.cancel, "t1", "no more")
    assert (await store.write(steps.commit, lease, Step(effects=[spawning("c1")]))).cancel == "no more"
    await store.write(steps.commit, lease, Step(), DONE)
    result = await store.read(results.show, "t1")
    assert (result["status"], result["children"]) == ("cancelled", [])


async def test_a_result_goes_to_the_outbox_with_the_ending_and_again_for_a_known_id(store):
    await admit(store, "t1", deliver=[Destination("reply", "a"), Destination("chat", "x")])
    await store.write(steps.commit, (await claim(store))[0], Step(), DONE)
    await admit(store, "t1", deliver=[Destination("reply", "b"), Destination("chat", "x")])
    sent = {
        lane: [each.address for each in await store.read(outbox.due, lane, 9)] for lane in ("result", "reply", "chat")
    }
    assert sent == {"result": ["t1", "t1"], "reply": ["a", "b"], "chat": ["x"]}


async def test_quarantined_runs_go_one_at_a_time_and_only_the_running_one_is_failed(store):
    for id in ("t1", "t2"):
        await admit(store, id)
    for _ in range(2):
        assert len(await claim(store)) == 2
        await store.write(leases.retire, "w1", 2)
    await admit(store, "t3")
    assert [lease.id for lease in await claim(store)] == ["t1", "t3"]
    assert await claim(store) == []
    await store.write(leases.retire, "w1", 2)
    assert (await store.read(results.show, "t1"))["cause"] == "limits.recoveries"
    assert [lease.id for lease in await claim(store)] == ["t2", "t3"]
