"""Each test holds a transaction open on one host, and shows who waits for it on another, and who does not."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import pytest

from swarm.core.budget import Cap, Contended, Granted
from swarm.core.entries import Message, Tokens
from swarm.core.errors import Conflict, Full
from swarm.core.task import Origin, Task
from swarm.features.memory import search
from swarm.features.memory.archive import Within
from swarm.store import admission, endings, feed, fleet, journal, kv, leases, ledger, outbox, queue, results
from swarm.store.base import concurrent
from swarm.store.outbox import Destination
from swarm.store.pg import tracks
from swarm.store.steps import Park, Stale, Step
from tests.store.pg.hosts import DONE, reserving, saying, until

DAY = Cap("daily.tokens", "day", "tokens", 1500)


async def until_one_waits_for(sql, lock):
    async with asyncio.timeout(60):
        while not await sql.fetchval("SELECT count(*) FROM pg_locks WHERE locktype = $1 AND NOT granted", lock):
            await asyncio.sleep(0.005)


@pytest.mark.parametrize("then", [DONE, Park("child"), reserving(1000, seal=True)])
async def test_an_open_step_holds_up_no_other_tree_from_its_task_to_its_result(hosts, then):
    a, b = hosts
    await b.join()
    frozen = await a.start("frozen", user="ann")
    async with a.holding(lambda: a.step(frozen, then, saying(used=Tokens(5, 0, 5)))):
        lease = await b.start("other", user="ann", limit=10)
        assert (await b.step(lease, reserving(1000, DAY))).verdict == Granted(300)
        await b.step(lease, DONE, saying(used=Tokens(7, 0, 7)))
        assert [each.address for each in await b.write(outbox.take, "result", 9, [], b.worker)] == ["other"]
        assert await b.write(fleet.beat, b.worker, fleet.Offer(3600, ["main"], 10))
        assert await b.write(fleet.retire_silent, b.worker, 2) == []
        assert not b.refused
    assert [row["input_tokens"] for row in await b.read(ledger.report, "")] == [12]
    assert [row["input_tokens"] for row in await b.read(ledger.report_by_user, "")] == [12]
    assert await b.read(kv.counted, "runs:completed") == 1 + (then is DONE)


async def test_a_write_that_waits_for_its_tree_holds_up_none_of_its_group(hosts):
    a, b = hosts
    blocked, free = await b.start("blocked"), await b.start("free")
    async with a.holding(lambda: a.write(endings.cancel, "blocked", "no more")):
        for then in (None, DONE):
            waiting, passing = b.step(blocked, then and Park("child")), b.step(free, then)
            await passing
            assert await b.is_held_up(waiting)
    assert (await waiting).cancel == "no more"


@pytest.mark.parametrize("then", [None, DONE])
async def test_a_row_that_somebody_else_has_locked_holds_up_only_its_run(hosts, sql, then):
    a, _ = hosts
    started = [await a.start(f"t{number}") for number in range(3)]
    async with sql.transaction():
        await sql.execute("SELECT FROM runs WHERE id = 't0' FOR UPDATE")
        waiting, *others = (a.step(lease, then) for lease in started)
        await asyncio.gather(*others)
        await a.write(kv.put, "alone", True)
        assert not waiting.done()
    await waiting
    assert [len(await a.read(journal.lines, each.session_id)) for each in started] == [2 if then else 1] * 3


async def test_a_message_that_comes_while_a_run_parks_wakes_it(hosts):
    a, b = hosts
    lease = await a.start("t1")
    async with a.holding(lambda: a.step(lease, Park("child"))):
        steer = b.write(_steer, "t1")
        assert await b.is_held_up(steer)
    await steer
    assert await b.take() == ["t1"]


@pytest.mark.parametrize("then", [None, Park("child"), DONE])
async def test_a_run_sees_a_childs_result_that_was_committing_when_it_stepped(hosts, then):
    a, b = hosts
    parent = await a.start("t1")
    (child,) = await b.spawn(parent, "c1")
    async with b.holding(lambda: b.step(child, DONE)):
        step = a.step(parent, then)
        assert await a.is_held_up(step)
    assert (not (await step).left, len((await step).inbox)) == (True, 1)


async def test_a_task_that_comes_while_the_run_before_it_ends_gets_its_turn(hosts):
    a, b = hosts
    lease = await a.start("t1", session="s")
    async with a.holding(lambda: a.step(lease, DONE)):
        admitted = b.admit("t2", "s")
        assert await b.is_held_up(admitted)
    await admitted
    assert await b.take() == ["t2"]


async def test_a_run_that_ends_while_a_task_comes_gives_it_its_turn(hosts):
    a, b = hosts
    lease = await a.start("t1", session="s")
    async with b.holding(lambda: b.admit("t2", "s")):
        ended = a.step(lease, DONE)
        assert await a.is_held_up(ended)
    await ended
    assert await b.take() == ["t2"]


async def test_tasks_keep_their_order_in_a_session_whose_lock_they_had_to_wait_for(hosts, sql):
    a, b = hosts
    async with a.holding(lambda: a.admit("t0", "s")):
        early = [b.admit(f"t{number}", "s") for number in range(1, 5)]
        assert await b.is_held_up(early[0])
    await asyncio.gather(*early, *(b.admit(f"t{number}", "s") for number in range(5, 10)))
    assert await sql.fetchval("SELECT array_agg(id ORDER BY ticket) FROM runs") == [f"t{n}" for n in range(10)]


async def test_an_id_is_admitted_once_though_two_hosts_give_it_different_sessions(hosts):
    a, b = hosts
    async with a.holding(lambda: a.admit("t1", "one")) as first:
        second = b.admit("t1", "two")
        assert await b.is_held_up(second)
    assert (await first, await second, await a.read(queue.length)) == (True, False, 1)


async def test_a_task_that_is_sent_again_while_its_run_ends_has_its_result_sent_again(hosts):
    a, b = hosts
    lease = await a.start("t1", session="one")
    async with a.holding(lambda: a.step(lease, DONE)):
        again = b.admit("t1", "two")
        assert await b.is_held_up(again)
    await again
    assert len(await a.read(outbox.due, "result", 9)) == 2


async def test_the_queues_limit_is_exact_across_hosts_and_within_a_group(hosts):
    a, b = hosts
    async with a.holding(lambda: a.admit("t0", limit=3)):
        others = [b.admit(f"t{number}", limit=3) for number in range(1, 5)]
        assert await b.is_held_up(others[0])
    outcomes = await asyncio.gather(*others, return_exceptions=True)
    assert sorted(type(each).__name__ for each in outcomes) == [Full.__name__] * 2 + ["bool"] * 2
    assert await a.read(queue.length) == len(await a.take()) == 3


async def test_a_source_that_catches_a_full_queue_keeps_nothing_of_the_task_that_lost_the_last_place(hosts, sql):
    @concurrent("test")
    async def admit_if_room(tx):
        with suppress(Full):
            await admission.admit(tx, "main", Task(id="t2", prompt="hello"), Origin("cli"), (), 1)

    a, b = hosts
    async with a.holding(lambda: a.admit("t1", limit=1)):
        late = b.write(admit_if_room)
        await until_one_waits_for(sql, "transactionid")
    await late
    assert await a.take() == ["t1"]


@pytest.mark.parametrize("seal", [False, True])
@pytest.mark.parametrize("cap", [DAY, replace(DAY, scope="month", user=("ann", "old")), replace(DAY, scope="tree")])
async def test_two_reservations_do_not_both_get_the_last_room(hosts, cap, seal):
    a, b = hosts
    first = await a.start("t1", user="ann")
    second = (await b.spawn(first, "c1"))[0] if cap.scope == "tree" else await b.start("t2", user="ann")
    async with a.holding(lambda: a.step(first, reserving(1000, cap, seal=True))) as winner:
        loser = b.step(second, reserving(1000, cap, seal=seal))
        assert await b.is_held_up(loser)
    assert ((await winner).verdict, (await loser).verdict) == (Granted(300), Contended(cap))


async def test_a_settlement_that_has_yet_to_commit_still_counts_as_reserved(hosts):
    a, b = hosts
    first, second = await a.start("t1"), await b.start("t2")
    await a.step(first, reserving(1000, DAY))
    async with a.holding(lambda: a.step(first, DONE, saying(used=Tokens(700, 0, 300)))):
        assert (await b.step(second, reserving(1000, DAY))).verdict == Contended(DAY)


async def test_two_calls_that_pass_the_alerts_mark_only_together_raise_it_once(hosts):
    def settling():
        return Step(effects=[watch], used=Tokens(300, 0, 100))

    def watch(tx):
        return ledger.alert_if_near(tx, "main", [replace(DAY, alert_at=0.5)])

    watch.is_within_tree, (a, b) = True, hosts
    first, second = await a.start("t1"), await b.start("t2")
    await asyncio.gather(a.step(first, reserving(600)), b.step(second, reserving(600)))
    async with a.holding(lambda: a.step(first, None, settling())):
        other = b.step(second, None, settling())
        await asyncio.wait([other], timeout=0.1)
    await other
    assert len(await a.read(outbox.due, "alert", 9)) == 1


async def test_a_claim_passes_over_the_runs_of_an_open_one_and_soon_looks_again(hosts):
    a, b = hosts
    await asyncio.gather(*(a.admit(f"t{number}") for number in range(5)))
    async with a.holding(lambda: a.claim(slots=2)) as first:
        second = await b.claim()
    assert [[lease.id for lease in each.leases] for each in (await first, second)] == [["t0", "t1"], ["t3", "t4"]]
    assert second.next_wake < 1
    assert (await b.take(), (await b.claim()).next_wake) == (["t2"], None)


async def test_a_cancel_that_meets_an_open_claim_goes_to_the_worker(hosts):
    a, b = hosts
    await a.admit("t1")
    async with a.holding(a.claim) as claimed:
        cancel = b.write(endings.cancel, "t1", "no more")
        assert await b.is_held_up(cancel)
    await cancel
    assert (await a.step((await claimed).leases[0])).cancel == "no more"


async def test_a_run_that_is_being_cancelled_is_not_claimed(hosts):
    a, b = hosts
    await a.admit("t1")
    async with a.holding(lambda: a.write(endings.cancel, "t1", "no more")):
        assert await b.take() == []
    assert (await b.take(), await b.status("t1")) == ([], "cancelled")


@pytest.mark.parametrize("limit", ["concurrent", "per_user"])
async def test_two_claims_do_not_both_give_the_last_place(hosts, limit):
    a, b = hosts
    await asyncio.gather(*(a.admit(f"t{number}", user="ann") for number in range(5)))
    async with a.holding(lambda: a.claim(slots=1, **{limit: 1})):
        second = await b.claim(**{limit: 1})
        assert second.leases == [] and second.next_wake < 1
    assert await b.take(**{limit: 1}) == []
    assert await b.take(**{limit: 2}) == (["t1"] if limit == "concurrent" else [])  # a user's tasks have stepped out


async def test_a_users_task_does_not_step_out_behind_a_run_that_is_ending(hosts):
    a, b = hosts
    lease = await a.start("t1", user="ann")
    await a.admit("t2", user="ann")
    async with a.holding(lambda: a.step(lease, DONE)):
        assert await b.take(per_user=1) == []
    assert await b.take(per_user=1) == ["t2"]


async def test_a_run_that_ends_while_its_users_task_steps_out_lets_that_back_in(hosts):
    a, b = hosts
    lease = await a.start("t1", user="ann")
    await a.admit("t2", user="ann")
    async with b.holding(lambda: b.claim(per_user=1)):
        ended = a.step(lease, DONE)
        assert await a.is_held_up(ended)
    await ended
    assert await b.take(per_user=1) == ["t2"]


async def test_an_address_that_is_being_taken_is_passed_over(hosts):
    a, b = hosts
    await asyncio.gather(a.join(), b.join())
    for address in ("ann", "ann", "bob"):
        await a.write(outbox.add, Destination("chat", address), "text", b"")
    async with a.holding(lambda: a.write(outbox.take, "chat", 1, [], a.worker)):
        assert [each.address for each in await b.write(outbox.take, "chat", 1, [], b.worker)] == ["bob"]
    assert await b.write(outbox.take, "chat", 9, ["bob"], b.worker) == []


async def test_a_cursor_over_the_journal_does_not_pass_an_entry_that_has_yet_to_commit(hosts):
    a, b = hosts
    slow, quick = await a.start("slow"), await b.start("quick")
    async with a.holding(lambda: a.step(slow, DONE, saying("a tortoise"))):
        await b.step(quick, DONE, saying("a hare"))
        position = await b.read(feed.position, "slow")
        settled = asyncio.create_task(journal.settled(b.store))
        found = asyncio.create_task(search.search(b.store, "tortoise", Within(), 5, 0))
        assert not (await asyncio.wait([settled, found], timeout=0.1))[0]
    assert await settled == await b.read(journal.latest)
    assert [hit["run"] for hit in await found] == ["slow"]
    assert [item.entry for item in (await b.read(feed.page, "slow", position)).items] == [Message("a tortoise"), DONE]


@pytest.mark.parametrize("as_effect", [False, True])
async def test_an_operation_that_says_nothing_of_locks_waits_for_all_open_ones(hosts, as_effect):
    async def look(tx):
        seen.append((await results.find(tx, "t1"))["status"])

    (a, b), seen = hosts, []
    first, second = await a.start("t1"), await b.start("t2")
    async with a.holding(lambda: a.step(first, DONE)):
        looking = b.step(second, None, Step(effects=[look])) if as_effect else b.write(look)
        await until(lambda: b.is_turned_away or looking.done())
    await looking
    assert seen == ["completed"]


async def test_all_wait_for_one_that_runs_alone_and_a_retired_worker_then_writes_nothing(hosts, sql):
    a, b = hosts
    lease = await a.start("t1")
    async with b.holding(lambda: b.write(leases.retire, a.worker, 2)):
        late = a.step(lease)
        await until_one_waits_for(sql, "advisory")
    with pytest.raises(Stale):
        await late
    assert await a.read(journal.lines, lease.session_id) == []


async def test_one_that_waits_to_be_alone_leaves_the_queue_while_a_silent_host_is_in_the_way(hosts):
    a, b = hosts
    frozen, other = await a.start("t1"), await b.start("t2")
    async with a.holding(lambda: a.step(frozen, DONE)):
        alone = b.write(kv.put, "alone", True)
        await until(lambda: b.is_turned_away)
        await b.step(other, DONE)
        assert not alone.done()
    await alone


@pytest.mark.parametrize("waiter", ["key", "row", "gate", "barrier"])
async def test_a_silent_host_is_cut_off_by_whoever_waits_for_it_and_writes_again_later(hosts, waiter):
    a, b = hosts
    b.store._gate.max_idle = 0.1
    async with a.holding(lambda: a.admit("t1", "s", limit=9)) as late:
        waiters = {
            "key": lambda: b.admit("t2", "s"),
            "row": lambda: b.admit("t2", limit=9),
            "gate": lambda: b.write(kv.put, "alone", True),
            "barrier": b.store.barrier,
        }
        await waiters[waiter]()
        assert not await b.read(results.exists, "t1")
    assert await late
    assert await b.read(queue.length) == (2 if waiter in ("key", "row") else 1)


async def test_a_silent_claim_is_cut_off_though_other_claims_do_not_wait_for_it(hosts):
    a, b = hosts
    await a.admit("t1")
    b.store._gate.max_idle = 0
    async with a.holding(a.claim) as late, asyncio.timeout(60):
        while not await b.take():
            await b.store.cut_off_silent()
    assert (await late).leases == []


async def test_a_write_that_keeps_losing_its_key_gets_through_alone(hosts, sql, monkeypatch):
    monkeypatch.setattr(tracks, "PATIENCE_SECONDS", 0)
    a, _ = hosts
    async with sql.transaction():
        await sql.execute("SELECT pg_advisory_xact_lock(hashtextextended('task t1', 0))")
        assert await a.admit("t1")


async def test_a_deadlock_is_retried_unseen(hosts, sql, postgres):
    @concurrent("test")
    async def add_to_both(tx, first, second):
        await tx.one("SELECT set_config('lock_timeout', '0', true), set_config('deadlock_timeout', '10ms', true)")
        for name in (first, second):
            await tx.run("UPDATE facts SET value = value || '1' WHERE name = ?", name)
            await tx.value("SELECT pg_advisory_xact_lock_shared(1)")  # both have their first row when the test lets go

    a, b = hosts
    await sql.execute("INSERT INTO facts VALUES ('x', ''), ('y', ''); SELECT pg_advisory_lock(1)")
    both = asyncio.gather(a.write(add_to_both, "x", "y"), b.write(add_to_both, "y", "x"))
    while await sql.fetchval("SELECT count(*) FROM pg_locks WHERE objid = 1 AND classid = 0 AND NOT granted") < 2:
        await asyncio.sleep(0.005)
    await sql.execute("SELECT pg_advisory_unlock(1)")
    await both
    assert "deadlock detected" in postgres.log
    assert (await a.read(kv.get, "x"), await a.read(kv.get, "y"), a.store.trouble, b.store.trouble) == (
        11,
        11,
        None,
        None,
    )


async def test_an_operation_that_fails_harms_no_other_in_its_lockstep(hosts):
    @concurrent("test")
    async def divide(tx, by):
        await kv.put(tx, f"by {by}", await tx.value("SELECT 12 / ?::int", by))
        tx.signal("divided", str(by))
        if by == 3:
            raise Conflict("not by three")

    (a, _), heard = hosts, []
    with a.store.listening("divided", heard.append):
        outcomes = await asyncio.gather(*(a.write(divide, by) for by in range(5)), return_exceptions=True)
        await until(lambda: len(heard) >= 3)
    assert [by for by, each in enumerate(outcomes) if each] == [0, 3]
    assert [await a.read(kv.get, f"by {by}") for by in range(5)] == [None, 12, 6, None, 3]
    assert sorted(heard) == ["1", "2", "4"]


async def test_an_operation_leaves_no_trace_if_one_of_its_parts_fails_as_another_writes(hosts):
    async def part(tx, name):
        if not await tx.run("UPDATE facts SET value = '2' WHERE name = ?", name):
            raise Conflict("no such name")

    @concurrent("test")
    async def both(tx):
        await tx.each(part, ["missing", "known"])

    a, _ = hosts
    await a.write(kv.put, "known", 1)
    failed, _ = await asyncio.gather(a.write(both), a.write(_writes_too), return_exceptions=True)
    assert (type(failed), await a.read(kv.get, "known")) == (Conflict, 1)


@concurrent("test")
async def _writes_too(tx):
    await kv.put(tx, "other", 1)


@concurrent("control")
async def _steer(tx, run):
    await endings.steer(tx, run, Message("news"))
