"""What sleeping runs cost: the daemon's memory and CPU with them, against the same daemon's before them."""

import argparse
import asyncio
import sys
import time
from pathlib import Path

import uvloop

from benchmarks import rig
from swarm.core.task import Origin, Task
from swarm.daemon.ops.context import open_context
from swarm.features import FEATURES
from swarm.store import queue
from swarm.store.base import Tx

_PROMPT = "steps=1 latency=0"
_BATCH = 500
_SLOTS = 100


async def fill(daemon: rig.Daemon, config: Path, runs: int) -> None:
    """Admit the tasks from this process, many to a commit, just ahead of the daemon, which does all the rest."""
    async with open_context(config, daemon.client.home, FEATURES) as context:

        async def admit(tx: Tx, count: int) -> None:
            for _ in range(count):
                await context.intake.admit(tx, None, Task(prompt=_PROMPT), Origin("cli"))

        for first in range(0, runs, _BATCH):
            while await context.store.read(queue.length) > _BATCH:
                await asyncio.sleep(0.1)
            await context.store.write(admit, min(_BATCH, runs - first) - 1)
            await daemon.client.submit(_PROMPT)  # which wakes it


def at_rest(daemon: rig.Daemon, seconds: float) -> tuple[float, float]:
    """Megabytes, and the share of a core, once it has done what the runs left for later."""
    daemon.catch_up()
    time.sleep(seconds / 3)
    before = daemon.cpu_seconds()
    time.sleep(seconds)
    return daemon.megabytes(), (daemon.cpu_seconds() - before) / seconds


def asleep(daemon: rig.Daemon) -> int:
    return sum(each["runs"] for each in daemon.call("daemon.status")["waiting_for"] if each["reason"] == "sleep")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=15, help="over which the CPU is measured")
    options = parser.parse_args()
    with rig.mock() as url, rig.scratch() as folder:
        config = rig.configuration(url) | {
            "limits": {"concurrent_runs": _SLOTS},
            "plugins": [str(rig.CONTENDERS / "nap.py")],
        }

        def report(daemon: rig.Daemon, when: str) -> None:
            megabytes, cpu = at_rest(daemon, options.seconds)
            if (found := asleep(daemon)) != options.runs:
                sys.exit(f"Only {found:,} runs sleep.")
            above = f"{megabytes - idle_megabytes:.0f} MB above idle, and {cpu:.2%} of a core against {idle_cpu:.2%}"
            print(f"{options.runs:,} sleeping runs, {when}: {above}", flush=True)

        with rig.daemon(url, folder, config=config) as daemon:
            daemon.batch(steps=0, runs=2)
            idle_megabytes, idle_cpu = at_rest(daemon, options.seconds)
            began, spent = time.monotonic(), daemon.cpu_seconds()
            uvloop.run(fill(daemon, folder / "agents.yaml", options.runs))
            rig.until(lambda: not any(daemon.call("runs", status=each) for each in ("queued", "running")), 1800, 0.2)
            seconds, cpu = time.monotonic() - began, daemon.cpu_seconds() - spent
            print(f"Putting them to sleep took {seconds:.1f} s, and {cpu:.1f} s of the daemon's CPU.", flush=True)
            report(daemon, "in the daemon that began them")
        with rig.daemon(url, folder, config=config) as daemon:
            daemon.batch(steps=0, runs=2)
            report(daemon, "after a kill and a restart")


if __name__ == "__main__":
    main()
