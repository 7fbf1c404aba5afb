"""Search time over a large archive, beside a plain scan of the same journal, with every answer checked."""

import argparse
import asyncio
import random
import tempfile
import time
from itertools import accumulate, product
from statistics import median, quantiles

from swarm.config.home import Home
from swarm.core.entries import Message
from swarm.core.task import Origin, Task
from swarm.features.memory.archive import Within
from swarm.features.memory.search import catch_up, search
from swarm.store import admission, journal, open_store
from swarm.store.base import Store, Tx

SESSION_MESSAGES = 200
QUERIES = 50  # of each kind
TARGET_MS = 50
# Words are as frequent as in prose (Zipf's law): the commonest is in nine of ten messages.
WORDS = ["".join(letters) for letters in product("bdfgkmpvz", "aiou", "bdfgkmpvz", "aiou", "bdfgkmpvz", "aou")]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
HAN = [chr(0x4E00 + number) for number in range(3000)]
KINDS = {
    "rarest word": lambda words, han, dice: max(words),
    "any word": lambda words, han, dice: dice.choice(words),
    "three words": lambda words, han, dice: " ".join(dice.sample(words, 3)),
    "commonest word": lambda words, han, dice: WORDS[0],
    "Chinese": lambda words, han, dice: han[4:7],
    "a question": lambda words, han, dice: f"When did the {' '.join(dice.sample(words, 6))} happen in May?",
}


def message(dice: random.Random) -> tuple[list[str], str]:
    han = dice.choices(HAN, cum_weights=WEIGHTS[: len(HAN)], k=20) if dice.random() < 0.1 else []
    return dice.choices(WORDS, cum_weights=WEIGHTS, k=30), "".join(han)


async def add_session(tx: Tx, id: str, texts: list[str]) -> None:
    await admission.admit(tx, "main", Task(id=id, prompt="talk"), Origin("cli"))
    session = await journal.start_session(tx, "main", id)
    await journal.append(tx, session, id, [journal.encoded(Message(text)) for text in texts])


async def fill(store: Store, size: int, dice: random.Random) -> list[tuple[list[str], str]]:
    """Write the journal, and give some of its messages to search for."""
    samples = []
    for start in range(0, size, SESSION_MESSAGES):
        messages = [message(dice) for _ in range(min(SESSION_MESSAGES, size - start))]
        await store.write(add_session, f"s{start}", [" ".join([*words, han]) for words, han in messages])
        samples += [each for each in messages if each[1]][:1]
    return samples


async def timed(store: Store, query: str) -> float:
    began = time.perf_counter()
    hits = await search(store, query, Within(["main"], [""]), limit=10, context=1)
    elapsed = time.perf_counter() - began
    if query.endswith("?"):  # one of its hits must hold the rarest of its generated words
        is_right = any(max(query.split()[3:-3]) in hit["snippet"] for hit in hits)
    else:
        is_right = bool(hits) and all(word in hit["snippet"] for hit in hits for word in query.split())
    if not is_right:
        raise SystemExit(f"Wrong hits for {query!r}: {hits}")
    return elapsed * 1000


async def measure(home: Home, size: int) -> None:
    store, dice = await open_store("sqlite", home), random.Random(1)
    try:
        samples = await fill(store, size, dice)
        began = time.process_time()
        await catch_up(store)
        cpu, megabytes = time.process_time() - began, home.database.stat().st_size / 1e6
        print(f"{size:,} messages, {megabytes:.0f} MB, indexed at {cpu / size * 1e6:.0f} µs of CPU each")
        everything = []
        for kind, make in KINDS.items():
            times = [await timed(store, make(*dice.choice(samples), dice)) for _ in range(QUERIES)]
            print(f"{kind:<15} median {median(times):7.1f} ms   p95 {quantiles(times, n=20)[-1]:7.1f} ms")
            everything += times
        began = time.perf_counter()
        await store.read(lambda tx: tx.value("SELECT count(*) FROM journal WHERE instr(body, ?)", WORDS[-1].encode()))
        scan, middle = (time.perf_counter() - began) * 1000, median(everything)
        print(
            f"{'all':<15} median {middle:7.1f} ms   (target {TARGET_MS}; a scan takes {scan / middle:.1f} times that)"
        )
    finally:
        await store.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Home(folder), parser.parse_args().messages))
