"""Sends what the outbox holds: at least once, and in order for each address."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress

from swarm.core.backoff import backoff
from swarm.core.errors import Refused, Unavailable
from swarm.store import outbox
from swarm.store.base import Store
from swarm.store.outbox import Letter

log = logging.getLogger(__name__)

Sender = Callable[[Letter], Awaitable[None]]
"""Returns once the letter is delivered. `Refused` drops the letter; any other error has it tried again later."""

_BATCH = 200
_LOOK_AGAIN_SECONDS = 5.0


async def relay(store: Store, lane: str, send: Sender) -> None:
    """The service for one lane."""
    posted = asyncio.Event()

    def on_post(posted_lane: str) -> None:
        if posted_lane == lane:
            posted.set()

    with store.listening("outbox", on_post):
        while True:
            posted.clear()
            by_address = defaultdict(list)
            for letter in await store.read(outbox.due, lane, _BATCH):
                by_address[letter.address].append(letter)
            sent = await asyncio.gather(*(_send_in_order(store, send, each, posted) for each in by_address.values()))
            if done := [id for ids in sent for id in ids]:
                await store.insist(outbox.remove, done)
            if sum(map(len, by_address.values())) < _BATCH:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_AGAIN_SECONDS):
                        await posted.wait()


async def _send_in_order(store: Store, send: Sender, letters: list[Letter], posted: asyncio.Event) -> list[int]:
    done = []
    for letter in letters:
        try:
            await send(letter)
        except Refused as error:
            log.error("Could not deliver to %s %s: %s", letter.lane, letter.address, error)
        except Exception as error:
            wait = backoff(letter.attempts + 1, longest=60)
            if not isinstance(error, Unavailable):
                log.warning("Delivery to %s %s failed.", letter.lane, letter.address, exc_info=True)
            await store.insist(outbox.postpone, letter.id, wait)
            asyncio.get_running_loop().call_later(wait + 0.01, posted.set)
            break
        done.append(letter.id)
    return done
