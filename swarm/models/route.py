"""What all the runs on one model share: its back-off, its breaker and its limit on requests."""

import asyncio
import random
import time

from swarm.config.models import Model
from swarm.core.backoff import backoff
from swarm.models.base import ModelError, Provider

_PROBE_SECONDS = 2.0  # while the breaker is open, one request in this time finds out whether the model is back


class Route:
    def __init__(self, name: str, model: Model, provider: Provider) -> None:
        self.name = name
        self.model = model
        self.provider = provider
        self.slots = asyncio.Semaphore(model.concurrent) if model.concurrent else None
        self.error: ModelError | None = None  # the latest failure, until a call succeeds
        self._rounds = 0  # of failures in a row; calls that were in flight together count once
        self._failed_at = self._not_before = 0.0
        self._asked_until = 0.0  # by `Retry-After`, which no shorter back-off overrides

    @property
    def pause(self) -> float:
        """Seconds until the next request should go out."""
        return max(0.0, max(self._not_before, self._asked_until) - time.monotonic())

    @property
    def broken(self) -> bool:
        """Whether the breaker is open, so that a fallback is better than a wait."""
        return self.error is not None and (self._rounds > self.model.retries or not self.error.passes)

    def probe(self) -> None:
        """Let this request through an open breaker, and hold back the others."""
        if self.broken:
            self._not_before = max(self._not_before, time.monotonic() + _PROBE_SECONDS)

    def succeeded(self, began: float) -> None:
        if began >= max(self._failed_at, self._asked_until):  # an earlier call says nothing about now
            self.error, self._rounds, self._not_before = None, 0, 0.0

    def failed(self, error: ModelError, began: float) -> None:
        """Take note of a failure, if it is the model's and not one request's."""
        if not (error.passes or error.kind in ("key", "billing")):
            return
        now, longest = time.monotonic(), self.model.backoff_seconds
        self.error = ModelError(error.kind, str(error))  # without the traceback, which holds the request
        if began >= self._failed_at:
            self._rounds, self._failed_at = self._rounds + 1, now
            self._not_before = now + (backoff(self._rounds, longest=longest) if error.passes else longest)
        if error.retry_after:
            self._asked_until = max(self._asked_until, now + error.retry_after * random.uniform(1.0, 1.1))
