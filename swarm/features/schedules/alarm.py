"""APScheduler keeps time. It holds no schedule, only the next instant at which the store has a slot due."""

import logging
from datetime import UTC, datetime, timedelta
from typing import Any

from swarm.core.wakeup import Wakeup


class Alarm:
    def __init__(self) -> None:
        self._rung = Wakeup()
        self._scheduler: Any = None  # made at the first need: a daemon with no schedules does not load it

    def ring(self, _key: object = None) -> None:
        self._rung.set()

    async def wait(self, seconds: float | None, longest: float) -> None:
        """Return when it has been rung since the last wait, or after `seconds`, and at the latest after `longest`."""
        if seconds is not None and seconds < longest:
            when = datetime.now(UTC) + timedelta(seconds=seconds)
            self._started().add_job(
                self._on_time, "date", run_date=when, id="slot", replace_existing=True, misfire_grace_time=None
            )
        await self._rung.wait(longest)

    def close(self) -> None:
        if self._scheduler:
            self._scheduler.shutdown(wait=False)

    async def _on_time(self) -> None:
        self.ring()

    def _started(self) -> Any:
        if self._scheduler is None:
            from apscheduler.schedulers.asyncio import AsyncIOScheduler

            logging.getLogger("apscheduler").setLevel(logging.ERROR)
            self._scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"max_instances": 10})
            self._scheduler.start()
        return self._scheduler
