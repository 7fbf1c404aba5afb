"""What the daemon publishes: the outbox's letters, which must arrive, and events, which need not."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import orjson

from swarm.agent.events import event_of
from swarm.agent.harness import Delta, Harness
from swarm.bus.base import Bus
from swarm.bus.link import Link
from swarm.bus.sizes import fit_result, fit_text
from swarm.core.entries import Entry
from swarm.core.errors import SwarmError
from swarm.store.leases import Lease
from swarm.store.outbox import Letter

LANES = ("task", "result", "reply", "subject")
_BACKLOG = 10_000


async def send(link: Link, letter: Letter) -> None:
    """Deliver a letter, waiting for the broker for as long as it takes."""

    async def publish(bus: Bus) -> None:
        subject_of: dict[str, Callable[[str], str]] = {"task": bus.subjects.task, "result": bus.subjects.result}
        address = subject_of.get(letter.lane, str)(letter.address)
        await bus.publish(address, _payload(letter, bus.largest), f"{letter.id}-{letter.created}")

    await link.use(publish)


def _payload(letter: Letter, largest: int) -> bytes:
    if letter.lane == "task":
        # The session, which no outside task may name, marks a call to claim a child. Its prompt is in the store.
        task = orjson.loads(letter.payload)
        task["session"] = f"child:{task['id']}"
        whole = orjson.dumps(task)
        return whole if len(whole) <= largest else orjson.dumps(task | {"prompt": "[cut to fit the bus]"})
    if letter.kind == "result" and len(letter.payload) > largest:
        return fit_result(orjson.loads(letter.payload), largest)
    return fit_text(letter.payload, largest)


@contextmanager
def following(harness: Harness) -> Iterator[AsyncIterator[dict[str, Any]]]:
    """The events of this process's runs, but for streamed text. Watching costs at each step, so it ends with this."""
    waiting: asyncio.Queue[dict[str, Any]] = asyncio.Queue()

    def watch(lease: Lease, entry: Entry | Delta) -> None:
        if not isinstance(entry, Delta) and waiting.qsize() < _BACKLOG and (event := event_of(lease, entry)):
            waiting.put_nowait(event)

    async def events() -> AsyncIterator[dict[str, Any]]:
        while True:
            yield await waiting.get()

    harness.watchers.append(watch)
    try:
        yield events()
    finally:
        harness.watchers.remove(watch)


async def publish_events(harness: Harness, bus: Bus) -> None:
    with following(harness) as events:
        async for event in events:
            if len(payload := orjson.dumps(event)) <= bus.largest:
                with suppress(SwarmError):
                    await bus.announce(bus.subjects.event(event["agent"], event["id"]), payload)
