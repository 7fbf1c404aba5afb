"""The dashboard's search among many runs, on both stores, as multiples of the time for its first, unfiltered page."""

import argparse
import asyncio
import tempfile
import time
from statistics import median

from swarm.config.home import Home
from swarm.core.entries import Begun
from swarm.features.http.dashboard import conversations, finding
from swarm.features.http.dashboard.finding import Wanted
from swarm.features.memory.search import catch_up
from swarm.store import journal, open_store, warnings
from swarm.store.base import Store, Tx
from swarm.store.scope import EVERYTHING, Scope
from tests.features.http.history import add_past
from tests.support.postgres import Postgres

REPEATS = 3
PAGE = 25


async def fill(tx: Tx, size: int) -> None:
    """Each run has one message. The oldest alone has a user, a source and a cause of its own."""
    await add_past(tx, size)
    await tx.run("UPDATE runs SET user_id = 'ann', source = 'webhook:shop', cause = 'deadline' WHERE id = 'past-1'")
    await warnings.add(tx, warnings.make("outcome_unknown", "past-1", "call", "shell", ""))
    session = await journal.start_session(tx, "main", "past")
    lines = [
        (session, f"past-{n}", tx.now, *journal.encoded(Begun(f"past-{n}", f"Look up order n{n}"))[:2])
        for n in range(1, size + 1)
    ]
    await tx.many("INSERT INTO journal (session, run, at, kind, body) VALUES (?, ?, ?, ?, ?)", lines)


async def measure(store: Store, size: int) -> None:
    await store.write(fill, size)
    await catch_up(store)
    if store.shared:
        await store.write(lambda tx: tx.run("ANALYZE"))
    oldest = await store.read(lambda tx: tx.value("SELECT created FROM runs WHERE id = 'past-1'"))
    ann, first_page = Scope(("ann",)), None
    for name, wanted, expected in [
        ("no filter", Wanted(), f"past-{size}"),
        ("an id", Wanted("past-1"), "past-1"),
        ("a rare word", Wanted("n1"), "past-1"),
        ("a word in every run", Wanted("order"), f"past-{size}"),
        ("that, for a rare user", Wanted("order", scope=ann), "past-1"),
        ("user", Wanted(scope=ann), "past-1"),
        ("cause", Wanted(cause="deadline"), "past-1"),
        ("an unknown outcome", Wanted(cause="outcome_unknown"), "past-1"),
        ("source", Wanted(source="webhook"), "past-1"),
        ("date", Wanted(until=oldest + 0.5), "past-1"),
    ]:
        took, page = await timed(store, finding.tasks, PAGE, wanted)
        if page.tasks[0]["id"] != expected:
            raise SystemExit(f"Wrong task for {name}: {page.tasks[0]}")
        first_page = first_page or took
        print(f"  {name:<22} {took:7.1f} ms {took / first_page:6.1f} times")
    took, _ = await timed(store, conversations.latest, PAGE, EVERYTHING)
    print(f"  {'list of conversations':<22} {took:7.1f} ms {took / first_page:6.1f} times")


async def timed(store: Store, *read):
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        found = await store.read(*read)
        times.append(1000 * (time.perf_counter() - began))
    return median(times), found


async def main(setting: str, size: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = await open_store(setting, Home(folder))
        try:
            await measure(store, size)
        finally:
            await store.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    size = parser.parse_args().runs
    print("SQLite")
    asyncio.run(main("sqlite", size))
    print("PostgreSQL")
    with Postgres() as postgres:
        asyncio.run(main(postgres.create(), size))
