"""Long-lived tasks, each with an owner that notices its death."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from swarm.core.backoff import backoff
from swarm.core.errors import SwarmError

log = logging.getLogger(__name__)

_HEALTHY_SECONDS = 60


class Services:
    """A service that raises is started again, with back-off. One that returns is done."""

    def __init__(self) -> None:
        self._tasks: dict[str, asyncio.Task[None]] = {}

    @property
    def names(self) -> list[str]:
        return [name for name, task in self._tasks.items() if not task.done()]

    def start(self, name: str, service: Callable[[], Awaitable[None]]) -> None:
        """Start a service, unless one of that name is running."""
        if name not in self._tasks or self._tasks[name].done():
            self._tasks[name] = asyncio.create_task(_keep_alive(name, service), name=name)

    async def stop(self, prefix: str = "") -> None:
        """Stop the services whose names start with `prefix`."""
        await self.stop_named([name for name in self._tasks if name.startswith(prefix)])

    async def stop_named(self, names: list[str]) -> None:
        tasks = [self._tasks.pop(name) for name in names if name in self._tasks]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _keep_alive(name: str, service: Callable[[], Awaitable[None]]) -> None:
    failures = 0
    while True:
        began = time.monotonic()
        try:
            await service()
        except Exception as error:
            failures = 1 if time.monotonic() - began > _HEALTHY_SECONDS else failures + 1
            wait = backoff(failures, first=0.2)
            log.warning("%s stopped: %s Restarting in %.1f s.", name, error, wait, exc_info=_unexpected(error))
            await asyncio.sleep(wait)
        else:
            return


def _unexpected(error: Exception) -> Exception | None:
    return None if isinstance(error, SwarmError) else error
