"""The usual step in one round trip, and groups that share theirs."""

import asyncio
import random

import pytest

from swarm.core.budget import Cap, Granted, Wanted
from swarm.core.entries import Message, Tokens, ToolResult
from swarm.core.waits import Wait
from swarm.store import endings, inbox, journal, leases, steps
from swarm.store.steps import Park, Reserve, Stale, Step
from tests.store.pg.hosts import DONE, Host, empty, reserving, saying

SCOPES = [("run", ()), ("tree", ()), ("day", ()), ("month", ()), ("day", ("ann", "old"))]
_TIMES = "'{seq,id,created,started,finished,wake_at,at,session,worker,shard}'::text[]"
STATE = f"""SELECT array_agg(to_jsonb(r) - {_TIMES} ORDER BY seq)::text FROM runs r
    UNION ALL SELECT array_agg(to_jsonb(j) - {_TIMES} ORDER BY id)::text FROM journal j
    UNION ALL SELECT array_agg(u)::text FROM (
        SELECT source, day, sum(iterations), sum(input_tokens), sum(cached_tokens), sum(output_tokens), sum(cost)
        FROM (SELECT * FROM usage UNION ALL SELECT day, agent, user_id, iterations, input_tokens, cached_tokens,
            output_tokens, cost, shard FROM user_usage) parts GROUP BY 1, 2 ORDER BY 1, 2) u"""


def any_step(rng):
    """Amounts of money are sums of powers of two, so that their order does not matter."""
    entries = [Message("said\0"), ToolResult("call_1", "cut", whole="whole")][: rng.randrange(3)]
    step = Step([*map(journal.encoded, entries)], seconds=rng.randrange(8) / 4, progress=rng.random() < 0.3)
    if rng.random() < 0.5:
        step.used = Tokens(rng.randrange(500), rng.randrange(50), rng.randrange(300), rng.choice([None, 0.25, 1.0]))
        step.iterations, step.shares_caps = rng.randrange(2), rng.random() < 0.5
    return step


def any_reservation(rng, turn):
    limits = {"iterations": 1 + turn // 8, "tokens": 800 + turn * 150, "cost": 2 + turn / 8}
    caps = [
        Cap("cap", scope, measure, limits[measure] * rng.choice([0.5, 1, 2]), user)
        for scope, user in rng.sample(SCOPES, rng.randrange(3))
        if (measure := rng.choice(list(limits)[scope in ("day", "month") :]))
    ]
    return Reserve(Wanted(rng.randrange(1, 500), rng.choice([100, 512]), 2**-10, 2**-9, rng.random() < 0.8), caps)


async def play(host, sql, commit, seed):
    """Give what a random series of steps answers, and what it leaves in the store."""
    rng, answers, reserved = random.Random(seed), [], set()
    held = [await host.start("t1", user="ann"), await host.start("t2"), await host.start("t3", user="old")]
    *children, parked = await host.spawn(held[0], "c1", "c2", "c3")
    await sql.execute("UPDATE runs SET recoveries = 1 WHERE id IN ('t2', 'c1')")
    for turn in range(70):
        lease, step = rng.choice(held + children), any_step(rng)
        if turn == 40:
            await host.step(parked, Park(Wait.RESERVATIONS, 3600))
        if turn == 60:
            await host.write(endings.cancel, "t3", "enough")
        if rng.random() < 0.1:
            await host.write(inbox.post, lease.id, Message("news"))
        reserved -= {lease.id} if step.used else set()
        then = any_reservation(rng, turn) if lease.id not in reserved and rng.random() < 0.7 else None
        done = await host.write(commit, lease, step, then)
        reserved |= {lease.id} if isinstance(done.verdict, Granted) else set()
        answers.append((done.inbox, done.cancel, done.verdict, done.left))
    return answers, [row[0] for row in await sql.fetch(STATE)]


@pytest.mark.parametrize("seed", range(2))
async def test_the_shortcut_does_what_the_operation_does(hosts, sql, seed):
    def the_long_way(tx, *arguments):
        return steps.commit(tx, *arguments)

    expected = await play(hosts[0], sql, the_long_way, seed)
    await empty(sql)
    assert await play(hosts[0], sql, steps.commit, seed) == expected
    assert {type(verdict).__name__ for _, _, verdict, _ in expected[0]} >= {"Granted", "Reached", "Contended"}


async def test_a_stale_plain_step_writes_nothing(hosts):
    a, b = hosts
    lease = await a.start("t1")
    await b.write(leases.retire, a.worker, 2)
    with pytest.raises(Stale):
        await a.step(lease)
    assert await a.read(journal.lines, lease.session_id) == []


@pytest.fixture
async def distant(hosts, stores, wire):
    store = await stores(wire.url)
    await store._signals.close()  # nobody waits for their round trips
    return Host(store)


async def round_trips(wire, start):
    before = wire.round_trips
    await start()
    return wire.round_trips - before


async def test_steps_take_one_round_trip_together_whatever_their_caps(distant, wire):
    caps = [Cap("cap", scope, "tokens", 10**9, user) for scope, user in SCOPES]
    held = [await distant.start("t1", user="ann"), await distant.start("t2")]
    held += await distant.spawn(held[0], "c1", "c2")

    def all_step():
        step = saying(used=Tokens(5, 0, 5), shares_caps=True)
        return asyncio.gather(*(distant.step(lease, reserving(1000, *caps), step) for lease in held))

    await all_step()  # the first prepares the statement
    assert await round_trips(wire, all_step) == 1


async def test_many_runs_start_and_end_in_as_many_round_trips_as_two(distant, wire):
    async def batch(name, runs):
        await asyncio.gather(*(distant.admit(f"{name}{number}", limit=99) for number in range(runs)))
        await asyncio.gather(*(distant.step(lease, DONE) for lease in (await distant.claim(runs)).leases))

    await batch("first", 2)
    assert await round_trips(wire, lambda: batch("many", 30)) == await round_trips(wire, lambda: batch("few", 2))


@pytest.mark.parametrize("lose", ["request", "answer"])
async def test_a_plain_step_that_is_not_answered_counts_exactly_once(distant, wire, sql, lose):
    lease, other = await distant.start("t1"), await distant.start("t2")
    await distant.write(inbox.post, "t2", Message("news"))
    wire.lose, wire.marker = lose, b"in doubt"
    done, declined = await asyncio.gather(distant.step(lease, reserving(1000), saying("in doubt")), distant.step(other))
    assert (wire.lost, done.verdict, declined.inbox) == (1, Granted(300), [Message("news")])
    if lose == "request":
        port = wire.deliver_late()
        while await sql.fetchval("SELECT 1 FROM pg_stat_activity WHERE client_port = $1", port):
            await asyncio.sleep(0.005)
    assert len(await distant.read(journal.lines, lease.session_id)) == 1
