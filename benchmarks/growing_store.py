"""How the store's everyday operations slow down with ten times the stored runs."""

import time
from statistics import median

import uvloop

from benchmarks import rig
from swarm.config.home import Home
from swarm.core.capacity import AgentRoom, Capacity
from swarm.core.entries import Ended
from swarm.core.task import Origin, Task
from swarm.store import admission, endings, leases, open_store, results
from swarm.store.base import Store, Tx

SIZES = 10_000, 100_000
_SAMPLES = 200


async def add(tx: Tx, ids: list[str]) -> None:
    """Nine runs in ten have completed, and the rest are queued."""
    for number, id in enumerate(ids):
        await admission.admit(tx, "main", Task(id=id, prompt="Where is order 4471?"), Origin("cli"))
        if number % 10:
            await endings.end(tx, id, Ended("completed", output="It ships on Friday."))
    await tx.run("DELETE FROM outbox")


async def sweep(store: Store, worker: str) -> None:
    await store.dead_workers()
    await store.read(leases.cancelled, worker)
    await store.write(leases.claim, worker, Capacity(0, {"main": AgentRoom()}))


OPERATIONS = {
    "runs": lambda store, worker, id: store.read(results.listing, 50),
    "runs --status failed": lambda store, worker, id: store.read(results.listing, 50, None, "failed"),
    "runs --agent other": lambda store, worker, id: store.read(results.listing, 50, "other"),
    "show": lambda store, worker, id: store.read(results.show, id),
    "claim": lambda store, worker, id: store.write(leases.claim, worker, Capacity(1, {"main": AgentRoom()})),
    "sweep": lambda store, worker, id: sweep(store, worker),
}


async def main() -> None:
    with rig.scratch() as folder:
        stores = []
        for size in SIZES:
            store, ids = await open_store("sqlite", Home(folder / str(size))), rig.new_ids(size)
            await store.write(add, ids)
            stores.append((store, await store.join(), ids[:: size // _SAMPLES]))
        print(f"{'ms, with runs:':<22}{SIZES[0]:>9,}{SIZES[1]:>9,}{'ratio':>7}")
        for name, operation in OPERATIONS.items():
            times = [[], []]
            for sample in range(_SAMPLES):
                for (store, worker, ids), taken in zip(stores, times, strict=True):
                    began = time.perf_counter()
                    await operation(store, worker, ids[sample])
                    taken.append((time.perf_counter() - began) * 1000)
            small, large = map(median, times)
            print(f"{name:<22}{small:>9.2f}{large:>9.2f}{large / small:>7.2f}")
        for store, _, _ in stores:
            await store.close()


if __name__ == "__main__":
    uvloop.run(main())
