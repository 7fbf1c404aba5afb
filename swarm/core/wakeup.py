"""The one way for a loop to wait for a signal, and to poll in case that is lost."""

import asyncio
from contextlib import suppress


class Wakeup:
    def __init__(self) -> None:
        self._event = asyncio.Event()

    def set(self, _key: object = None) -> None:
        self._event.set()

    async def wait(self, seconds: float | None = None) -> None:
        """Return once it has been set since the last wait, or after `seconds`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._event.wait()
        self._event.clear()
