"""Long-lived tasks, each with an owner that notices its death."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection
from typing import Any

from swarm.core.backoff import backoff
from swarm.core.errors import SwarmError

log = logging.getLogger(__name__)

_HEALTHY_SECONDS = 60


class Services:
    """A service that raises is started again, with back-off. One that returns is done."""

    def __init__(self) -> None:
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._failures: dict[str, tuple[float, str]] = {}  # each service's last: when, and why

    @property
    def names(self) -> list[str]:
        return [name for name, task in self._tasks.items() if not task.done()]

    @property
    def failing(self) -> dict[str, str]:
        """The services that died within the last minute, and why."""
        since, names = time.monotonic() - _HEALTHY_SECONDS, self.names
        return {name: why for name, (at, why) in self._failures.items() if at > since and name in names}

    def start(self, name: str, service: Callable[[], Awaitable[None]]) -> None:
        """Start a service, unless one of that name is running."""
        if name not in self._tasks or self._tasks[name].done():
            self._tasks[name] = asyncio.create_task(self._keep_alive(name, service), name=name)
            self._tasks[name].add_done_callback(lambda task: self._tasks.get(name) is task and self._tasks.pop(name))

    async def stop(self, prefix: str = "") -> None:
        """Stop the services whose names start with `prefix`."""
        await self.stop_named([name for name in self._tasks if name.startswith(prefix)])

    async def stop_named(self, names: list[str]) -> None:
        tasks = [self._tasks.pop(name) for name in names if name in self._tasks]
        await cancel_all(tasks)

    async def _keep_alive(self, name: str, service: Callable[[], Awaitable[None]]) -> None:
        failures = 0
        while True:
            began = time.monotonic()
            try:
                return await service()
            except (Exception, asyncio.CancelledError) as error:
                # A library may leak a cancellation of its own, or turn ours into another error.
                if (task := asyncio.current_task()) is not self._tasks.get(name) or _is_stopped(task, error):
                    raise
                failures = 1 if time.monotonic() - began > _HEALTHY_SECONDS else failures + 1
                wait, why = backoff(failures, first=0.2), str(error) or type(error).__name__
                self._failures[name] = time.monotonic(), why
                unexpected = None if isinstance(error, SwarmError) else error
                log.warning("%s stopped: %s Restarting in %.1f s.", name, why, wait, exc_info=unexpected)
            await asyncio.sleep(wait)


def _is_stopped(task: asyncio.Task[None] | None, error: BaseException) -> bool:
    return isinstance(error, asyncio.CancelledError) and task is not None and task.cancelling() > 0


async def cancel_all(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Cancel tasks, and wait until they have ended."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
