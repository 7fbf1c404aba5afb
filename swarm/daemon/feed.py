"""A run's events from any position, for a reader that may lose its connection and come back."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, cast

from swarm.agent.events import event_of
from swarm.agent.harness import Delta
from swarm.core.entries import Entry
from swarm.store import feed
from swarm.store.base import Store
from swarm.store.leases import Lease

Json = dict[str, Any]
_BACKLOG = 10_000
_LOOK_AGAIN_SECONDS = 2.0  # another process's steps bring no signal


class Feed:
    """Reads steps from the journal, so that none is missed, and puts streamed text in its place between them."""

    def __init__(self, store: Store, id: str, after: int) -> None:
        self.stirred = asyncio.Event()
        self._store, self._id, self._after = store, id, after
        self._family = {id}
        self._heard: list[Json] = []

    def hear(self, lease: Lease, entry: Entry | Delta) -> None:
        is_wanted = (lease.root == self._id or lease.id in self._family) and len(self._heard) < _BACKLOG
        if is_wanted and (event := event_of(lease, entry)):
            self._heard.append(event)
            self.stirred.set()

    async def events(self) -> AsyncIterator[Json | None]:
        is_behind, looked = True, 0.0
        while True:
            self.stirred.clear()
            heard, self._heard = self._heard, []
            is_only_text = heard and all(event["type"] == "delta" for event in heard)
            if is_only_text and not is_behind and time.monotonic() < looked + _LOOK_AGAIN_SECONDS:
                for event in heard:
                    yield event
            else:
                page, looked = await self._store.read(feed.page, self._id, self._after), time.monotonic()
                for event in self._merge(page, [] if is_behind else heard, whole=is_behind or not self._heard):
                    yield event
                if page.is_over and not page.has_more and not self._heard:
                    return
                if is_behind := page.has_more:
                    continue
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_AGAIN_SECONDS):
                    await self.stirred.wait()
                    continue
            yield None

    def _merge(self, page: feed.Page, heard: list[Json], *, whole: bool) -> list[Json]:
        """Unless `whole`, steps that were not heard yet are left for later, as their text has to come first."""
        self._family = page.family
        steps = deque(
            event | {"position": step.position}
            for step in page.steps
            if (event := event_of(cast(Lease, step), step.entry))
        )
        merged = []
        for event in heard:
            if event["type"] == "delta":
                merged.append(event)
            elif steps:
                merged.append(steps.popleft())
        if steps and not whole:
            self._after = steps[0]["position"] - 1
            return merged
        self._after = page.steps[-1].position if page.steps else self._after
        return [*merged, *steps]
