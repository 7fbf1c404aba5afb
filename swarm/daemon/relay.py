"""The one way out. Sends what the outbox holds: at least once, and in order for each address."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress

import orjson

from swarm.core.backoff import backoff
from swarm.core.errors import Refused, Unavailable
from swarm.core.silence import is_silent
from swarm.daemon.membership import Membership
from swarm.store import outbox
from swarm.store.base import Store, StoreUnavailable
from swarm.store.outbox import OutboxMessage

log = logging.getLogger(__name__)

Sender = Callable[[OutboxMessage], Awaitable[None]]
"""Returns once the letter is delivered. `Refused` drops the letter; any other error has it tried again later."""

_BATCH = 200
_MOST_ADDRESSES = 1000  # that are being sent to at once, in one lane
_LOOK_AGAIN_SECONDS = 5.0


async def relay(store: Store, lane: str, send: Sender, member: Membership | None = None, under: str = "") -> None:
    """The service for one lane, or for those of its addresses that start with `under`.

    Each address has a task of its own, so a slow one delays only itself.
    Where hosts share the store, the `member` takes each letter before it sends it, so that no other host does.
    """
    busy: dict[str, asyncio.Task[None]] = {}
    try:
        with store.wakeup("outbox", lane) as changed:
            while True:
                for address in [address for address, task in busy.items() if task.done()]:
                    busy.pop(address).result()
                room = min(_BATCH, _MOST_ADDRESSES - len(busy))
                letters = await _due(store, lane, room, list(busy), member, under)
                for address, batch in _by_address(letters).items():
                    busy[address] = asyncio.create_task(_send_in_order(store, send, batch, changed.set, member))
                    busy[address].add_done_callback(changed.set)
                if len(letters) < _BATCH:
                    await changed.wait(_LOOK_AGAIN_SECONDS)
    finally:
        for task in busy.values():
            task.cancel()
        await asyncio.gather(*busy.values(), return_exceptions=True)
        if member:
            store.write(outbox.put_back, member.worker, lane, None, under, retry=True)


def unless_silent(send: Sender) -> Sender:
    """For a lane that people read: an answer that only says that there is nothing to say is dropped."""

    async def send_news(letter: OutboxMessage) -> None:
        if not _says_nothing(letter):
            await send(letter)

    return send_news


async def _due(
    store: Store, lane: str, room: int, busy: list[str], member: Membership | None, under: str
) -> list[OutboxMessage]:
    if member is None:
        return await store.read(outbox.due, lane, room, busy, None, under)
    with suppress(StoreUnavailable):  # an outage must not cut short the letters that are being sent
        waiting = await store.read(outbox.due, lane, min(room, 1), busy, member.worker, under)
        if waiting and member.is_sure:
            return await store.write(outbox.take, lane, room, busy, member.worker, under, retry=True)
    return []


def _by_address(letters: list[OutboxMessage]) -> dict[str, list[OutboxMessage]]:
    batches = defaultdict(list)
    for letter in letters:
        batches[letter.address].append(letter)
    return batches


async def _send_in_order(
    store: Store, send: Sender, letters: list[OutboxMessage], wake: Callable[[], None], member: Membership | None
) -> None:
    removals = []  # each starts at once, so that a crash repeats little, and they share commits
    for letter in letters:
        if member and not member.is_sure:
            break
        try:
            await send(letter)
        except Refused as error:
            log.error("Could not deliver to %s %s: %s", letter.lane, letter.address, error)
        except Exception as error:
            wait = backoff(letter.attempts + 1, longest=getattr(error, "longest_wait", Unavailable.longest_wait))
            if not isinstance(error, Unavailable):
                log.warning("Delivery to %s %s failed.", letter.lane, letter.address, exc_info=True)
            await store.write(outbox.postpone, letter.id, wait, retry=True)
            asyncio.get_running_loop().call_later(wait + 0.01, wake)
            break
        removals.append(store.write(outbox.remove, [letter.id], retry=True))
    for removal in removals:
        await removal
    if member and len(removals) < len(letters):
        await store.write(outbox.put_back, member.worker, letters[0].lane, letters[0].address, retry=True)


def _says_nothing(letter: OutboxMessage) -> bool:
    if letter.kind == "result":
        result = orjson.loads(letter.payload)
        return result["status"] == "completed" and is_silent(result["output"] or "")
    return letter.kind == "text" and is_silent(letter.payload.decode(errors="replace"))
