"""The one way to follow runs: their events as they happen here, and from the journal so that none is missed."""

import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from swarm.agent.events import event_of
from swarm.agent.run import Delta, Harness
from swarm.core.entries import Entry
from swarm.core.task import FINAL
from swarm.core.text import Json
from swarm.core.wakeup import Wakeup
from swarm.store import feed, results
from swarm.store.base import Store, StoreUnavailable
from swarm.store.leases import Lease

_BACKLOG = 10_000
_POLL_SECONDS = 2.0


class Listener:
    """Holds the wanted events of this process's runs until they are taken."""

    def __init__(self, wants: Callable[[Lease, Entry | Delta], bool]) -> None:
        self.pending: list[Json] = []
        self.wakeup = Wakeup()
        self._wants = wants

    @contextmanager
    def watching(self, harness: Harness) -> Iterator[None]:
        """Watching costs at each step, so it ends with this block."""
        harness.watchers.append(self._on_entry)
        try:
            yield
        finally:
            harness.watchers.remove(self._on_entry)

    def take(self) -> list[Json]:
        events, self.pending = self.pending, []
        return events

    def _on_entry(self, lease: Lease, entry: Entry | Delta) -> None:
        if len(self.pending) < _BACKLOG and self._wants(lease, entry) and (event := event_of(lease, entry)):
            self.pending.append(event)
            self.wakeup.set()


async def all_events(harness: Harness) -> AsyncGenerator[Json, None]:
    """The events of this process's runs without streamed text, after one that says that none will be missed."""
    listener = Listener(lambda _, entry: not isinstance(entry, Delta))
    with listener.watching(harness):
        yield {"type": "following"}
        while True:
            await listener.wakeup.wait()
            for event in listener.take():
                yield event


async def events_of(harness: Harness, id: str, after: int = 0) -> AsyncGenerator[Json | None, None]:
    """The events of a run and those below it from the position `after`, then its result. `None` is a keep-alive."""
    follower = Follower(harness.store, id, after)
    await harness.store.read(results.find, id)
    yield None
    with follower.watching(harness):
        async for event in follower.events(_POLL_SECONDS, is_behind=True):
            yield event
    yield {"type": "result", "result": await harness.store.read(results.show, id)}


class Follower:
    """Reads the steps of a run and those below it from the journal, and puts streamed text between them."""

    def __init__(self, store: Store, id: str, after: int) -> None:
        self.states: dict[str, tuple[str, int, float]] = {}  # as in `feed.Page`
        self._store, self._id, self._after = store, id, after
        self._listener = Listener(lambda lease, _: id in (lease.root, lease.id) or lease.id in self.states)

    @contextmanager
    def watching(self, harness: Harness) -> Iterator[None]:
        """Outside this block, only what a poll finds is seen."""
        with self._store.listening("finished", self._listener.wakeup.set, self._id), self._listener.watching(harness):
            yield

    async def events(
        self, poll: float, *, is_behind: bool = False, to_last: bool = False
    ) -> AsyncIterator[Json | None]:
        """Until the run has ended or, `to_last`, all of them have. `None` says that a poll found no event.

        Text that streams while the reader `is_behind` is left out. Other processes' steps take up to `poll` seconds.
        """
        listener, polled = self._listener, 0.0
        while True:
            live = listener.take()
            is_only_text = live and all(event["type"] == "delta" for event in live)
            if is_only_text and not is_behind and time.monotonic() < polled + poll:
                for event in live:
                    yield event
            elif page := await self._read():
                polled, self.states = time.monotonic(), page.states
                merged = self._merge(page, [] if is_behind else live, whole=is_behind or not listener.pending)
                for each in merged or [None]:
                    yield each
                awaited = page.states.values() if to_last else [page.states[self._id]]
                if is_behind := page.has_more:
                    continue
                if all(status in FINAL for status, *_ in awaited) and not listener.pending:
                    return
            await listener.wakeup.wait(poll)

    async def _read(self) -> feed.Page | None:
        try:
            return await self._store.read(feed.page, self._id, self._after)
        except StoreUnavailable:
            if not self._store.shared:
                raise
            return None

    def _merge(self, page: feed.Page, live: list[Json], *, whole: bool) -> list[Any]:
        """Unless `whole`, steps that the listener has not reported yet wait, as their text has to come first."""
        steps = deque(
            event | {"position": item.position} for item in page.items if (event := event_of(item, item.entry))
        )
        merged = []
        for event in live:
            if event["type"] == "delta":
                merged.append(event)
            elif steps:
                merged.append(steps.popleft())
        if steps and not whole:
            self._after = steps[0]["position"] - 1
            return merged
        self._after = page.items[-1].position if page.items else self._after
        return [*merged, *steps]
