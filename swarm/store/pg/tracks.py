"""Which writes commit together, and when one that found a lock taken is tried again.

No transaction waits for a key, so a key that is taken delays only those that want it. Within a process they get it
in the order in which they were queued. Between processes there is no order, so a write that keeps losing runs alone.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, takewhile
from math import inf

from swarm.core.backoff import backoff
from swarm.core.wakeup import Wakeup
from swarm.store.base import ALONE, Again, OpResult, StoreUnavailable, Write
from swarm.store.pg.gate import BUSY_SECONDS

LARGEST_GROUP = 200
PATIENCE_SECONDS = 5.0  # for a key. A silent holder has been cut off by then
_FEWEST_TRIES = 10  # before a write gives up. It may have stood behind others for most of its time


@dataclass(slots=True)
class _Tried:
    """What is known of a write that has begun to run."""

    keys: set[str] = field(default_factory=set)
    largest_group: int = LARGEST_GROUP  # that it may join
    has_met_row: bool = False  # one that is locked, perhaps by another program: running alone would not help
    refusals: int = 0
    since: float | None = None  # its first refusal
    due: float = 0.0


class Tracks:
    def __init__(self, queues: Mapping[str, list[Write]]) -> None:
        self._queues = queues
        self._committing: set[Write] = set()
        self._tried: dict[Write, _Tried] = {}
        self._changed: defaultdict[str, Wakeup] = defaultdict(Wakeup)

    def wake(self, track: str) -> None:
        self._changed[track].set()

    async def next_group(self, track: str) -> list[Write]:
        """Take it out of its queue. If no write may go yet, this waits for a change and gives none."""
        queue = self._queues[track]
        group, pause = (self._lone_group(queue), None) if track == ALONE else self._concurrent_group(queue)
        if not group:
            await self._changed[track].wait(pause)
        taken = set(group)
        queue[:] = [write for write in queue if write not in taken]
        return group

    @contextmanager
    def committing(self, group: list[Write]) -> Iterator[None]:
        self._tried = {write: self._tried[write] for write in chain(group, self._open()) if write in self._tried}
        self._committing.update(group)
        try:
            yield
        finally:
            self._committing.difference_update(group)
            for write in group:
                self._of(write)
            self.wake(ALONE)

    def note_keys(self, write: Write, keys: Collection[str]) -> None:
        self._of(write).keys.update(keys)

    def promised(self) -> dict[str, int]:
        """For each key that writes of this process have asked for, the number of the oldest."""
        asking = sorted((write for write in self._open() if write in self._tried), key=lambda write: -write.number)
        return {key: write.number for write in asking for key in self._tried[write].keys}

    def split(self, group: list[Write], track: str) -> list[OpResult]:
        """After a fault that any write of the group may have caused. Halving finds it, and lets the others through."""
        if len(group) == 1:  # it has waited for a row, and will hold up its track again
            tried = self._of(group[0])
            tried.has_met_row = True
            tried.largest_group, tried.due = 1, time.monotonic() + backoff(tried.refusals + 1, first=0.05, longest=1.0)
            return [OpResult(error=Again())]
        for write in group:
            self._of(write).largest_group = (len(group) + 1) // 2
        return [OpResult(error=Again(track)) for _ in group]

    def put_off(self, group: list[Write], results: list[OpResult], busy: StoreUnavailable) -> float:
        """Set a time for those that found a lock taken, or end their waits. Gives the longest that one has waited."""
        now, longest = time.monotonic(), 0.0
        for write, result in zip(group, results, strict=True):
            if isinstance(result.error, Again) and result.error.track is None:
                tried = self._of(write)
                tried.refusals, tried.since = tried.refusals + 1, tried.since or now
                tried.due = max(tried.due, now + backoff(tried.refusals, first=0.002, longest=0.05))
                longest = max(longest, now - tried.since)
                if tried.refusals <= _FEWEST_TRIES:
                    continue
                if tried.keys and not tried.has_met_row and now - tried.since > PATIENCE_SECONDS:
                    result.error = Again(ALONE)
                elif now - tried.since > BUSY_SECONDS:
                    result.error = busy
        return longest

    def _of(self, write: Write) -> _Tried:
        return self._tried.get(write) or self._tried.setdefault(write, _Tried())

    def _open(self) -> Iterator[Write]:
        return chain(self._committing, *self._queues.values())

    def _lone_group(self, queue: list[Write]) -> list[Write]:
        """What runs alone passes no older write, unless that one has had its try."""
        others = chain(self._committing, *(each for each in self._queues.values() if each is not queue))
        oldest = min((write.number for write in others if write not in self._tried), default=inf)
        group = list(takewhile(lambda write: write.number < oldest, queue[:LARGEST_GROUP]))
        return group[: min((self._tried[write].largest_group for write in group if write in self._tried), default=None)]

    def _concurrent_group(self, queue: list[Write]) -> tuple[list[Write], float | None]:
        """The group, and the seconds until one of the others is due."""
        group: list[Write] = []
        keys, most, now, due = set[str](), LARGEST_GROUP, time.monotonic(), inf
        for write in queue:
            tried = self._tried.get(write, _UNTRIED)
            is_behind = not keys.isdisjoint(tried.keys)
            keys |= tried.keys
            if tried.due > now:
                due = min(due, tried.due)
            elif not is_behind:
                most = min(most, tried.largest_group if getattr(write.operation, "grouped", True) else 1)
                if len(group) >= most:
                    break
                group.append(write)
        return group, None if due == inf else due - now


_UNTRIED = _Tried()
