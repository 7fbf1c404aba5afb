"""Notices when the store's clock is set back, which would make every stored timer late."""

import asyncio
import logging
import math
import time
from contextlib import suppress

from swarm.store import outbox, queue
from swarm.store.base import Store, StoreUnavailable, Tx

log = logging.getLogger(__name__)

_PERIOD_SECONDS = 5.0
_TOLERATED_SECONDS = 2.0


async def watch_clock(store: Store) -> None:
    least_lead = -math.inf  # of the store's clock over the monotonic one, at the last look
    while True:
        with suppress(StoreUnavailable):
            asked = time.monotonic()
            now = await store.read(_now)
            lost, least_lead = least_lead - (now - asked), now - time.monotonic()
            if lost > _TOLERATED_SECONDS:
                log.warning("The clock was set back by %.0f s. Looking again at all that waits for a time.", lost)
                await store.write(_reconsider, retry=True)
        await asyncio.sleep(_PERIOD_SECONDS)


async def _now(tx: Tx) -> float:
    return tx.now


async def _reconsider(tx: Tx) -> None:
    await queue.wake_timed(tx)
    await outbox.retry_now(tx)
    tx.signal("clock")
