"""Sends what the outbox holds: at least once, and in order for each address."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

import orjson

from swarm.core.backoff import backoff
from swarm.core.errors import Refused, Unavailable
from swarm.core.silence import is_silent, without_token
from swarm.daemon.membership import Membership
from swarm.daemon.services import cancel_all
from swarm.store import outbox
from swarm.store.base import Store, StoreUnavailable
from swarm.store.outbox import OutboxMessage

log = logging.getLogger(__name__)

Sender = Callable[[OutboxMessage], Awaitable[None]]
"""Returns once the message is delivered. `Refused` drops the message; any other error has it tried again later."""

_BATCH = 200
_MOST_ADDRESSES = 1000  # that are being sent to at once, in one lane
_POLL_SECONDS = 5.0


async def relay(store: Store, lane: str, send: Sender, member: Membership | None = None, under: str = "") -> None:
    """The service for one lane, or for those of its addresses that start with `under`.

    Each address has a task of its own, so a slow one delays only itself.
    Where hosts share the store, the `member` takes each message before it sends it, so that no other host does.
    """
    busy: dict[str, asyncio.Task[None]] = {}
    try:
        with store.wakeup("outbox", lane) as changed:
            while True:
                for address in [address for address, task in busy.items() if task.done()]:
                    busy.pop(address).result()
                room = min(_BATCH, _MOST_ADDRESSES - len(busy))
                messages = await _due(store, lane, room, list(busy), member, under)
                batches = defaultdict(list)
                for message in messages:
                    batches[message.address].append(message)
                for address, batch in batches.items():
                    busy[address] = asyncio.create_task(_send_in_order(store, send, batch, changed.set, member))
                    busy[address].add_done_callback(changed.set)
                if len(messages) < _BATCH:
                    await changed.wait(_POLL_SECONDS)
    finally:
        await cancel_all(busy.values())
        if member:
            store.write(outbox.put_back, member.worker, lane, None, under, retry=True)


def unless_silent(send: Sender) -> Sender:
    """For a lane that people read: an answer that only says that there is nothing to say is dropped."""

    async def send_unless_silent(message: OutboxMessage) -> None:
        if not _says_nothing(message):
            await send(_without_token(message))

    return send_unless_silent


async def _due(
    store: Store, lane: str, room: int, busy: list[str], member: Membership | None, under: str
) -> list[OutboxMessage]:
    if member is None:
        return await store.read(outbox.due, lane, room, busy, None, under)
    with suppress(StoreUnavailable):  # an outage must not cut short the messages that are being sent
        waiting = await store.read(outbox.due, lane, min(room, 1), busy, member.worker, under)
        if waiting and member.has_lease:
            return await store.write(outbox.take, lane, room, busy, member.worker, under, retry=True)
    return []


async def _send_in_order(
    store: Store, send: Sender, messages: list[OutboxMessage], wake: Callable[[], None], member: Membership | None
) -> None:
    removals = []  # each starts at once, so that a crash repeats little, and they share commits
    for message in messages:
        if member and not member.has_lease:
            break
        try:
            await send(message)
        except Refused as error:
            log.error("Could not deliver to %s %s: %s", message.lane, message.address, error)
        except Exception as error:
            wait = backoff(message.attempts + 1, longest=getattr(error, "longest_wait", Unavailable.longest_wait))
            if not isinstance(error, Unavailable):
                log.warning("Delivery to %s %s failed.", message.lane, message.address, exc_info=True)
            await store.write(outbox.postpone, message.id, wait, retry=True)
            asyncio.get_running_loop().call_later(wait + 0.01, wake)
            break
        removals.append(store.write(outbox.remove, [message.id], retry=True))
    for removal in removals:
        await removal
    if member and len(removals) < len(messages):
        await store.write(outbox.put_back, member.worker, messages[0].lane, messages[0].address, retry=True)


def _says_nothing(message: OutboxMessage) -> bool:
    if message.kind == "result":
        result = orjson.loads(message.payload)
        return result["status"] == "completed" and not result.get("files") and is_silent(result["output"] or "")
    return message.kind == "text" and is_silent(message.payload.decode(errors="replace"))


def _without_token(message: OutboxMessage) -> OutboxMessage:
    result = orjson.loads(message.payload) if message.kind == "result" else {}
    if not (output := result.get("output")) or (shown := without_token(output, result.get("source") or "")) == output:
        return message
    return replace(message, payload=orjson.dumps(result | {"output": shown}))
