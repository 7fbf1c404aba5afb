"""Claims runs while there are free slots, and owns the task that executes each."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from swarm.agent.harness import Harness
from swarm.agent.run import Outcome
from swarm.agent.runner import Runner
from swarm.core.entries import Ended
from swarm.store import leases, results
from swarm.store.leases import Lease
from swarm.store.steps import Park
from swarm.tools import spool

log = logging.getLogger(__name__)

_LARGEST_CLAIM = 500
_HAND_BACK_SECONDS = 3.0


class Supervisor:
    """In `swarm run` it is `solo`: it takes only the tree that is pinned to it."""

    def __init__(self, harness: Harness, worker: str, *, solo: bool) -> None:
        self.worker = worker
        self.live: dict[str, tuple[Runner, asyncio.Task[Outcome | None]]] = {}
        self._harness = harness
        self._store = harness.store
        self._solo = solo
        self._sweep_seconds = 0.2 if solo else 2.0  # only a sweep finds what other processes wrote
        self._wanted = asyncio.Event()
        self._claiming = asyncio.Lock()

    def wake(self, _key: str = "") -> None:
        self._wanted.set()

    async def dispatch(self) -> None:
        with self._store.listening("ready", self.wake):
            while not self._harness.draining:
                self._wanted.clear()
                async with self._claiming:
                    next_wake = await self._claim()
                with suppress(TimeoutError):
                    async with asyncio.timeout(next_wake):
                        await self._wanted.wait()

    async def sweep(self) -> None:
        """Take back the runs of dead workers, and catch up on any signal that was missed."""
        while True:
            await asyncio.sleep(self._sweep_seconds)
            await self.reap()
            if self.live:
                for run in await self._store.read(leases.cancelled, self.worker):
                    await self._cancel(run)
            self.wake()

    async def watch_cancels(self) -> None:
        cancels: asyncio.Queue[str] = asyncio.Queue()
        with self._store.listening("cancel", cancels.put_nowait):
            while True:
                await self._cancel(await cancels.get())

    async def reap(self) -> None:
        for worker in await self._store.dead_workers():
            log.info("Recovering the runs of worker %s, which died.", worker)
            await self._store.insist(leases.retire, worker, self._harness.config.limits.recoveries)
            await spool.tidy(self._harness.home, self._store)

    async def drain(self, seconds: float) -> None:
        """Stop claiming, let the steps in flight end within `seconds`, and hand the rest back."""
        self._harness.draining = True
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._claiming:
                await self._all_gone()
        for runner, _ in self.live.values():
            runner.interrupt(Park("restart", seconds=0, queued=True))
        with suppress(TimeoutError):
            async with asyncio.timeout(_HAND_BACK_SECONDS):
                await self._all_gone()
                await self._store.insist(leases.retire, self.worker)
        for _, task in self.live.values():
            task.cancel()

    async def _all_gone(self) -> None:
        while self.live:
            await asyncio.wait([task for _, task in self.live.values()])

    async def _claim(self) -> float | None:
        """Start what there is room for, and give the seconds until a parked run is due."""
        config = self._harness.config
        room = min(config.limits.concurrent_runs - len(self.live), _LARGEST_CLAIM)
        if room <= 0 or self._harness.draining:
            return None
        claimed = await self._store.insist(leases.claim, self.worker, list(config.agents), room, self._solo)
        for lease in claimed.leases:
            runner = Runner(self._harness, lease)
            task = asyncio.create_task(runner.execute(), name=lease.id)
            task.add_done_callback(partial(self._left, lease))
            self.live[lease.id] = runner, task
        return 0 if len(claimed.leases) == room else claimed.next_wake

    async def _cancel(self, run: str) -> None:
        if run in self.live:
            reason = (await self._store.read(results.find, run))["cancel"]
            if reason and (live := self.live.get(run)):
                live[0].interrupt(Ended("cancelled", reason, cause="cancelled"))

    def _left(self, lease: Lease, task: asyncio.Task[Outcome | None]) -> None:
        was_full = len(self.live) >= self._harness.config.limits.concurrent_runs
        if lease.id in self.live and self.live[lease.id][1] is task:  # it may have been claimed again already
            del self.live[lease.id]
        if was_full:
            self.wake()
        if task.cancelled():
            return
        if error := task.exception():
            log.error("The run could not be ended.", exc_info=error, extra={"run": lease.id})
        elif isinstance(ending := task.result(), Ended) and not self._solo:
            log.info("%s%s", ending.status, f": {ending.reason}" if ending.reason else "", extra={"run": lease.id})
