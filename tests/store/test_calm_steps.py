"""SQLite's shortcut for the usual step."""

import random

import pytest

from swarm.core.budget import Cap, Wanted
from swarm.core.entries import Message, Tokens
from swarm.store import endings, inbox, journal, steps
from swarm.store.steps import Reserve, Step
from tests.store.test_contract import admit, claim, spawning


class Undone(Exception):
    """Leaves the store as it was, and carries what an operation had done."""


def any_step(rng):
    used = Tokens(rng.randrange(500), rng.randrange(50), rng.randrange(300), rng.choice([None, 0.25, 1.0]))
    step = Step(
        [journal.encoded(Message("said"))] * rng.randrange(3), seconds=rng.random(), progress=rng.random() < 0.3
    )
    if rng.random() < 0.7:
        step.used, step.iterations = used, rng.randrange(2)
    return step


def any_reservation(rng, spent):
    """Its caps lie close above what is spent."""
    rooms = {"iterations": rng.randrange(4), "tokens": rng.randrange(3000), "cost": rng.randrange(16) / 4}
    caps = [
        Cap("cap", rng.choice(["run", "tree", "tree", "day"]), measure, spent[f"spent_{measure}"] + rooms[measure])
        for measure in rng.sample(list(rooms), rng.randrange(4))
    ]
    return Reserve(Wanted(rng.randrange(1, 500), rng.choice([100, 512]), 2**-10, 2**-9, rng.random() < 0.8), caps)


async def try_out(tx, commit, *arguments):
    tx.now = 1e9
    done = await commit(tx, *arguments)
    tables = [[tuple(row) for row in await tx.all(f"SELECT * FROM {name}")] for name in ("runs", "journal", "usage")]
    raise Undone(done, tables)


@pytest.mark.parametrize("store_setting", ["sqlite"])
async def test_the_shortcut_does_what_the_decision_does(store, monkeypatch):
    rng, verdicts, decide, decided = random.Random(1), set(), steps.decide, []
    monkeypatch.setattr(steps, "decide", lambda *arguments: decided.append(arguments) or decide(*arguments))
    for id in ("t1", "t2", "t3"):
        await admit(store, id)
    held = await claim(store)
    await store.write(steps.commit, held[0], Step(effects=[spawning("c1")]))
    held += [*await claim(store), held[1], held[1]]
    for turn in range(150):
        lease, step = rng.choice(held), any_step(rng)
        if turn == 100:
            await store.write(endings.cancel, "t3", "enough")
        if turn % 10 == 0:
            await store.write(inbox.post, lease.id, Message("news"))
        if turn % 10 == 5:
            await store.write(lambda tx, id: tx.run("UPDATE runs SET recoveries = 1 WHERE id = ?", id), lease.id)
        row = await store.read(lambda tx, id: tx.one("SELECT * FROM runs WHERE id = ?", id), lease.id)
        then = any_reservation(rng, row) if rng.random() < 0.7 else None
        outcomes = []
        for commit in (decide, steps.commit):
            with pytest.raises(Undone) as undone:
                await store.write(try_out, commit, lease, step, then)
            outcomes.append(undone.value.args)
        assert outcomes[0] == outcomes[1]
        verdicts.add(type((await store.write(decide, lease, step, then)).verdict).__name__)
    assert verdicts >= {"Granted", "Reached", "Contended"}
    assert 20 < len(decided) < 130, "both ways were taken"
