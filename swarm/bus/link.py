"""A daemon's persistent connection to its bus."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from swarm.bus import connect
from swarm.bus.base import Bus, Lost, Subscriptions
from swarm.config.broker import Broker
from swarm.core.backoff import backoff
from swarm.core.errors import SwarmError, Unavailable

log = logging.getLogger(__name__)

T = TypeVar("T")
_STEADY_SECONDS = 10


class Link:
    def __init__(self) -> None:
        self.trouble: str | None = None  # why there is no connection
        self.tried = asyncio.Event()  # the first attempt is over, one way or the other
        self._bus: Bus | None = None
        self._connected = asyncio.Event()

    @property
    def bus(self) -> Bus | None:
        """The connection, if there is one now."""
        return self._bus if self._bus and not self._bus.lost.done() else None

    async def keep(self, broker: Broker, subscriptions: Subscriptions) -> None:
        """Connect, and connect again, for ever."""
        failures = 0
        while True:
            began = time.monotonic()
            try:
                async with connect(broker, subscriptions) as bus:
                    self._adopt(bus)
                    await bus.during(asyncio.Event().wait())
            except Unavailable as error:
                if str(error) != self.trouble:
                    log.warning("%s Trying again; runs go on, and their results wait.", error)
                self.trouble = str(error)
            self.tried.set()
            failures = 1 if time.monotonic() - began > _STEADY_SECONDS else failures + 1
            await asyncio.sleep(backoff(failures, first=0.1, longest=5))

    async def connection(self) -> Bus:
        while (bus := self.bus) is None:
            self._connected.clear()
            await self._connected.wait()
        return bus

    async def use(self, work: Callable[[Bus], Coroutine[Any, Any, T]]) -> T:
        """Do some work once there is a connection, and from its start again if that is lost meanwhile."""
        while True:
            bus = await self.connection()
            with suppress(Lost):
                return await bus.during(work(bus))

    async def attend(self, listener: Callable[[Bus], Coroutine[Any, Any, None]]) -> None:
        """Keep a listener running. If it fails, disconnect, so that the broker takes back what it held."""

        async def guarded(bus: Bus) -> None:
            try:
                await listener(bus)
            except Exception as error:
                if not isinstance(error, SwarmError) and not bus.lost.done():
                    log.exception("A listener on the bus failed.")
                bus.lose(str(error).rstrip(".") or type(error).__name__)
                raise

        await self.use(guarded)

    def _adopt(self, bus: Bus) -> None:
        if bus.broker.url:
            log.info("Connected to %s.", bus.broker.where)
        self._bus, self.trouble = bus, None
        self._connected.set()
        self.tried.set()
