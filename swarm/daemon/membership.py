"""A worker's membership of a fleet: it renews its lease, retires workers whose leases expired, and holds duties."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from swarm.agent.run import Harness
from swarm.daemon import capacity
from swarm.daemon.supervisor import Supervisor
from swarm.store import fleet, leases
from swarm.store.base import StoreUnavailable

log = logging.getLogger(__name__)

_LONGEST_BEAT = 2.0
_SAFE_SHARE = 0.8  # of the lease. The rest is for stopping, before another worker may start.


class Membership:
    """On SQLite a worker lasts as long as its process, and there is no lease to renew."""

    def __init__(self, harness: Harness, supervisor: Supervisor) -> None:
        self.worker = supervisor.worker
        self._harness, self._store, self._supervisor = harness, harness.store, supervisor
        self._clock = asyncio.get_running_loop().time
        self._lease_until = 0.0
        self._duties: set[asyncio.Timeout] = set()

    @property
    def has_lease(self) -> bool:
        """Whether this worker's lease cannot have run out."""
        return not self._store.shared or self._clock() < self._lease_until

    async def beat(self) -> bool:
        """Say what this worker offers, and renew its lease. False if it has been retired."""
        limits, sent = self._harness.config.limits, self._clock()
        lease = limits.lease_seconds if self._store.shared else None
        offer = fleet.Offer(lease, self._supervisor.agents, self._supervisor.slots)
        # It goes first, so that a backlog of writes does not cost it its lease.
        registered = await self._store.write(fleet.beat, self.worker, offer, retry=True, first=True)
        self._lease_until = sent + limits.lease_seconds * _SAFE_SHARE if registered else 0.0
        for duty in self._duties:
            if not duty.expired():
                duty.reschedule(self._lease_until)
        if self._store.shared:
            with suppress(StoreUnavailable):
                capacity.divide_rates(self._harness, await self._store.read(fleet.serving))
        return registered

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(self._beat_seconds)
            if await self.beat():
                recoveries = self._harness.config.limits.recoveries
                silent = await self._store.write(fleet.retire_silent, self.worker, recoveries, retry=True, first=True)
                for worker in silent:
                    log.warning("Recovering the runs of worker %s, silent for limits.lease_seconds.", worker)
            elif self._harness.draining:
                return
            else:
                await self._join_again()

    async def only_one(self, name: str, service: Callable[[], Awaitable[None]]) -> None:
        """Run a service whenever this worker holds the duty of that name. Returns or raises when the service does."""
        if not self._store.shared:
            return await service()
        try:
            while True:
                await self._take_duty(name)
                duty = asyncio.timeout_at(self._lease_until)
                try:
                    async with duty:
                        self._duties.add(duty)
                        return await service()
                except TimeoutError:
                    if not duty.expired():
                        raise
                    log.warning("Stopped %s here, as this worker's lease is in doubt.", name)
                finally:
                    self._duties.discard(duty)
        finally:
            self._store.write(fleet.leave_duty, name, self.worker, retry=True)

    @property
    def _beat_seconds(self) -> float:
        return min(self._harness.config.limits.lease_seconds / 5, _LONGEST_BEAT)

    async def _take_duty(self, name: str) -> None:
        with self._store.wakeup("duties") as freed:
            while True:
                with suppress(StoreUnavailable):
                    is_free = await self._store.read(fleet.holder, name) in (None, self.worker)
                    if is_free and await self._store.write(fleet.take_duty, name, self.worker) and self.has_lease:
                        return
                await freed.wait(self._beat_seconds)

    async def _join_again(self) -> None:
        log.warning("This worker was silent for too long, and its runs have moved on. Joining again.")
        await self._supervisor.abandon()
        await self._store.write(leases.register, self.worker, self._harness.config.limits.lease_seconds, retry=True)
        await self.beat()
        await self._supervisor.start_over()
