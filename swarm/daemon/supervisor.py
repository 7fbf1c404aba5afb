"""Claims runs while there are free slots, and owns the task that executes each."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from swarm.agent.run import Harness, Outcome
from swarm.agent.runner import Runner
from swarm.core.capacity import Capacity
from swarm.core.entries import Ended
from swarm.core.waits import Wait
from swarm.core.wakeup import Wakeup
from swarm.daemon import capacity
from swarm.store import endings, fleet, leases, results
from swarm.store.base import RETRY_IN_OUTAGE, StoreUnavailable
from swarm.store.leases import Claimed, Lease
from swarm.store.steps import Park
from swarm.tools import spool

log = logging.getLogger(__name__)

_LARGEST_CLAIM = 500
_HAND_BACK_SECONDS = 3.0
_STUCK_SECONDS = 5.0
_MOMENT_SECONDS = 0.25
_DEFER_SECONDS = 0.5  # for which a run is left to a worker that is less busy


class Supervisor:
    """In `swarm run` it is `solo`: it takes only the tree that is pinned to it."""

    def __init__(self, harness: Harness, *, solo: bool, only: Sequence[str] = ()) -> None:
        self.worker = harness.worker
        self.live: dict[str, tuple[Runner, asyncio.Task[Outcome | None]]] = {}
        self._harness = harness
        self._store = harness.store
        self._solo = solo
        self._only = only
        # On SQLite, only a sweep finds what other processes wrote.
        self._sweep_seconds = 0.2 if solo and not self._store.shared else 2.0
        self._pinned: set[str] = set()  # the trees of a solo worker
        self._deferred: tuple[float, set[str]] = 0.0, set()  # runs left to other workers: until when, and which
        self._held = False  # runs wait for something that may come free
        self._wanted = Wakeup()
        self._claiming = asyncio.Lock()
        self._trying_since: float | None = None  # to claim, without getting through
        harness.providers.on_room = self._wake_if_held

    @property
    def agents(self) -> list[str]:
        """Whose runs this worker takes."""
        return [name for name in self._harness.config.agents if not self._only or name in self._only]

    @property
    def slots(self) -> int:
        """How many runs it offers to take from the queue that all workers share."""
        return 0 if self._solo or self._harness.draining else self._harness.config.limits.concurrent_runs

    @property
    def stuck(self) -> bool:
        """Whether claims fail or hang. A worker whose slots are full is not stuck."""
        return self._trying_since is not None and time.monotonic() - self._trying_since > _STUCK_SECONDS

    @property
    def _room(self) -> int:
        return max(0, min(self._harness.config.limits.concurrent_runs - len(self.live), _LARGEST_CLAIM))

    def wake(self, _key: str = "") -> None:
        self._wanted.set()

    async def dispatch(self) -> None:
        with (
            self._store.listening("ready", self.wake),
            self._store.listening("finished", self._wake_if_held),
            self._store.listening("settled", self._wake_if_held),
        ):
            while not self._harness.draining:
                async with self._claiming:
                    self._trying_since = self._trying_since or time.monotonic()
                    next_wake = await self._claim()
                    self._trying_since = None
                await self._wanted.wait(next_wake)

    async def until_idle(self) -> None:
        """Work until no run is live, and none can be claimed in the next moment."""
        while not self._harness.draining:
            async with self._claiming:
                was_idle = not self.live
                next_wake = await self._claim()
            if self.live:
                await self._wait_for_runs()
            elif next_wake is not None and next_wake < _MOMENT_SECONDS:
                await asyncio.sleep(next_wake)
            elif was_idle:
                return

    async def sweep(self) -> None:
        """Take back the runs of dead workers, and catch up on any signal that was missed."""
        while True:
            await asyncio.sleep(self._sweep_seconds)
            with suppress(StoreUnavailable):
                await self.reap()
                await self._store.cut_off_silent()  # claims and senders pass over its locks, so none of them would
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
            await self._store.write(leases.retire, worker, self._harness.config.limits.recoveries, retry=True)
            self._store.forget(worker)
            await spool.tidy(self._harness.home, self._store)

    async def abandon(self) -> None:
        """Stop every run without writing to the store, which has taken them from this worker."""
        for _, task in self.live.values():
            task.cancel()
        await self._wait_for_runs(_HAND_BACK_SECONDS)

    async def start_over(self) -> None:
        """After `abandon`, once this worker has joined again."""
        for root in list(self._pinned):
            await self._store.write(leases.pin, root, self.worker, retry=True)
        self.wake()

    async def drain(self, seconds: float) -> None:
        """Stop claiming, let the steps in flight end within `seconds`, and hand the rest back."""
        self._harness.draining = True
        self._harness.providers.reconsider()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._claiming:
                await self._wait_for_runs()
        for runner, _ in self.live.values():
            runner.interrupt(Park(Wait.RESTART, seconds=0, queued=True))
        await self._wait_for_runs(_HAND_BACK_SECONDS)
        for _, task in self.live.values():
            task.cancel()

    async def leave(self) -> None:
        """Last of all, as other workers may then take over this one's duties and the messages that it was sending."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_HAND_BACK_SECONDS):
                await self._store.write(leases.retire, self.worker, retry=True)

    async def _wait_for_runs(self, seconds: float | None = None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.live:
                    await asyncio.wait([task for _, task in self.live.values()])

    async def _claim(self) -> float | None:
        """Start what can be served, and give the seconds until that may be more."""
        if self._harness.draining:
            return None
        room = self._room
        self._held = True  # whatever comes free during the claim calls for another
        offered = capacity.snapshot(self._harness, self.agents, room, pinned_only=self._solo)
        claimed = await self._take(offered)
        self._held = claimed.held
        for lease, line in zip(claimed.leases, claimed.lines, strict=True):
            capacity.claimed(self._harness, offered, lease, line)
            runner = Runner(self._harness, lease)
            task = asyncio.create_task(_execute(runner), name=lease.id)
            task.add_done_callback(partial(self._on_done, lease))
            self.live[lease.id] = runner, task
            if self._solo:
                self._pinned.add(lease.root)
        for run in self.live.keys() & claimed.overdue:
            self.live[run][0].interrupt(endings.OVERDUE)
        return 0 if len(claimed.leases) == room and self._room else claimed.next_wake

    async def _take(self, offered: Capacity) -> Claimed:
        if not self._store.shared:
            return await self._store.write(leases.claim, self.worker, offered, retry=True)
        until, deferred = self._deferred
        overdue = deferred if time.monotonic() >= until else set()
        claimed, left = await self._store.write(fleet.claim, self.worker, offered, overdue, retry=True)
        if overdue or not deferred & left:
            self._deferred = time.monotonic() + _DEFER_SECONDS, left
        if not left:
            return claimed
        wait = self._deferred[0] - time.monotonic()
        return replace(claimed, next_wake=min(wait, claimed.next_wake or wait))

    def _wake_if_held(self, _key: str = "") -> None:
        if self._held:
            self.wake()

    async def _cancel(self, run: str) -> None:
        if run in self.live:
            reason = (await self._store.read(results.find, run))["cancel"]
            if reason and (live := self.live.get(run)):
                live[0].interrupt(Ended.cancelled(reason))

    def _on_done(self, lease: Lease, task: asyncio.Task[Outcome | None]) -> None:
        was_full = len(self.live) >= self._harness.config.limits.concurrent_runs
        if lease.id in self.live and self.live[lease.id][1] is task:  # it may have been claimed again already
            del self.live[lease.id]
            is_parked = not task.cancelled() and not task.exception() and isinstance(task.result(), Park)
            capacity.released(self._harness, lease.id, has_ended=not is_parked)
        if was_full or self._held:
            self.wake()
        if task.cancelled():
            return
        if error := task.exception():
            log.error("The run could not be ended.", exc_info=error, extra={"run": lease.id})
        elif isinstance(ending := task.result(), Ended) and not self._solo:
            log.info("%s%s", ending.status, f": {ending.reason}" if ending.reason else "", extra={"run": lease.id})


async def _execute(runner: Runner) -> Outcome | None:
    RETRY_IN_OUTAGE.set(True)
    return await runner.execute()
