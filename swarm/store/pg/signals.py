"""Signals between hosts. They follow their commit, as transactions that notify commit one at a time."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import orjson

from swarm.core.task import new_id
from swarm.core.wakeup import Wakeup
from swarm.store.base import Signal, StoreUnavailable
from swarm.store.pg.wire import CONNECT_SECONDS, LazyConnection

_PING_SECONDS = 10.0
_CLOSE_SECONDS = 1.0
_NOTICE_BYTES = 7900  # a notification must stay under 8000
_NOTIFY = "SELECT pg_notify('swarm', notice) FROM unnest($1::text[]) notice"


class Signals:
    """Those that come while the connection is down are lost, which costs their listeners a sweep."""

    def __init__(self, line: LazyConnection, announce: Callable[[list[Signal]], None]) -> None:
        self.line = line
        self._id, self._announce = new_id(), announce
        self._unsent: dict[Signal, None] = {}
        self._changed = Wakeup()
        self._task: asyncio.Task[None] | None = None
        self._is_closing = False

    async def start(self) -> None:
        async with self.line.use() as connection:
            await connection.add_listener("swarm", self._on_notification)
        self._task = asyncio.create_task(self._keep())

    def send(self, signals: list[Signal]) -> None:
        if signals and self.line.is_open:
            self._unsent |= dict.fromkeys(signals)
            self._changed.set()

    async def close(self) -> None:
        """Send what is left, if that is quick."""
        self._is_closing = True
        self._changed.set()
        if self._task:
            await asyncio.wait([self._task], timeout=_CLOSE_SECONDS if self.line.is_open else 0)
            self._task.cancel()
            await asyncio.wait([self._task])
        self.line.drop()

    async def _keep(self) -> None:
        while True:
            with suppress(StoreUnavailable):
                async with self.line.use() as connection:
                    connection.add_termination_listener(self._changed.set)
                    await connection.add_listener("swarm", self._on_notification)
                    while self._unsent or not self._is_closing:
                        notices, self._unsent = list(_notices(self._id, self._unsent)), {}
                        await connection.execute(_NOTIFY, notices, timeout=CONNECT_SECONDS)  # with none, a ping
                        if not self._is_closing:
                            await self._changed.wait(_PING_SECONDS)
                    return
            await asyncio.sleep(1)

    def _on_notification(self, _connection: object, _pid: int, _channel: str, notice: object) -> None:
        with suppress(ValueError, TypeError):  # anybody may notify
            sender, *signals = orjson.loads(str(notice))
            if sender != self._id:
                self._announce([(topic, key) for topic, key in signals])


def _notices(sender: str, signals: Iterable[Signal]) -> Iterator[str]:
    batch: list[Signal] = []
    size = 0
    for signal in signals:
        if (length := len(orjson.dumps(signal)) + 1) > _NOTICE_BYTES:
            continue
        if size + length > _NOTICE_BYTES:
            yield orjson.dumps([sender, *batch]).decode()
            batch, size = [], 0
        batch.append(signal)
        size += length
    if batch:
        yield orjson.dumps([sender, *batch]).decode()
