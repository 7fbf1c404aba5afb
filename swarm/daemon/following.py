"""The events of one tree, as they happen here and, where hosts share the store, as others journal them."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any, cast

import orjson

from swarm.agent.events import event_of
from swarm.store import fleet
from swarm.store.base import Store, StoreUnavailable
from swarm.store.leases import Lease

Event = dict[str, Any]
_BACKLOG = 10_000
_POLL_SECONDS = 0.5
_HERE, _JOURNAL = 1, -1


class Following:
    def __init__(self, store: Store, root: str) -> None:
        self._store, self._root = store, root
        self._local: asyncio.Queue[Event | None] = asyncio.Queue()
        self._cursor: int | None = None
        self._looked = 0.0
        self._lead: Counter[bytes] = Counter()  # how much more often an event was seen here than in the journal

    async def start(self) -> None:
        """Mark where the journal stands."""
        await self._journaled()

    def watch(self, lease: Lease, entry: Any) -> None:
        if lease.root == self._root and self._local.qsize() < _BACKLOG and (event := event_of(lease, entry)):
            self._local.put_nowait(event)

    async def until(self, ended: asyncio.Future[Any]) -> AsyncIterator[Event]:
        ended.add_done_callback(lambda _: self._local.put_nowait(None))
        while True:
            try:
                async with asyncio.timeout(self._seconds_to_poll()):
                    event = await self._local.get()
            except TimeoutError:
                event = {}
            # A call's result may be that of a child elsewhere, whose own events come first.
            if not event or event["type"] == "tool_result":
                for each in await self._journaled():
                    yield each
            if event is None:
                return
            if event and self._is_news(event, _HERE):
                yield event

    def _seconds_to_poll(self) -> float | None:
        return self._looked + _POLL_SECONDS - time.monotonic() if self._store.shared else None

    async def _journaled(self) -> list[Event]:
        if not self._store.shared:
            return []
        try:
            self._cursor, lines = await self._store.read(fleet.journaled, self._root, self._cursor)
        except StoreUnavailable:
            lines = []
        self._looked = time.monotonic()
        events = (event_of(cast(Lease, run), entry) for run, entry in lines)
        return [event for event in events if event and self._is_news(event, _JOURNAL)]

    def _is_news(self, event: Event, side: int) -> bool:
        """What happens on this host comes from both sides, and is passed on from the first."""
        if not self._store.shared or event["type"] == "delta":
            return True
        self._lead[key := orjson.dumps(event)] += side
        return self._lead[key] * side > 0
