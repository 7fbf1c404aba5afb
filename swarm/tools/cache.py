"""Remembering what a read-only tool returned. Nothing depends on it, so it lives in memory."""

import time
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any, Generic, TypeVar
from weakref import WeakSet

T = TypeVar("T")
MOST_ENTRIES = 256
MOST_CHARS = 4_000_000


class Cache(Generic[T]):
    """One tool's results, each kept for `seconds`. When it is full, the oldest go first."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._entries: OrderedDict[Hashable, tuple[float, T, int]] = OrderedDict()
        self._chars = 0
        _ALL.add(self)

    def get(self, key: Hashable) -> T | None:
        expires, result, _ = self._entries.get(key, (0.0, None, 0))
        return result if time.monotonic() < expires else None

    def put(self, key: Hashable, result: T, chars: int) -> None:
        self._drop(key)
        self._entries[key] = time.monotonic() + self.seconds, result, chars
        self._chars += chars
        while len(self._entries) > MOST_ENTRIES or self._chars > MOST_CHARS:
            self._drop(next(iter(self._entries)))

    def clear(self) -> None:
        self._entries.clear()
        self._chars = 0

    def _drop(self, key: Hashable) -> None:
        if dropped := self._entries.pop(key, None):
            self._chars -= dropped[2]


_ALL: WeakSet[Cache[Any]] = WeakSet()


def clear_all() -> None:
    for each in _ALL:
        each.clear()
