"""How a run waits for a model that fails, and when it gives up."""

import random
import time
from collections.abc import Sequence
from typing import NamedTuple

from swarm.agent.run import Run, Stop
from swarm.core.entries import Ended, Outage
from swarm.core.waits import Wait
from swarm.models.base import ModelError
from swarm.models.route import Route
from swarm.store.steps import Park


class Unanswered(Exception):
    """No model of the chain gave a reply."""

    def __init__(self, route: Route, error: ModelError, more: str = "") -> None:
        super().__init__(f"{route.explain(error)} {more}".rstrip())
        self.route, self.kind = route, error.kind

    def ending(self, run: Run) -> Ended:
        return Ended("failed", run.harness.mask(str(self)), cause=self.kind)


class Down(NamedTuple):
    route: Route
    error: ModelError


def waited(run: Run, down: Sequence[Down]) -> float:
    """The time that counts toward `outage_seconds`. Its start is journaled, so that no restart sets it back."""
    outage, now = run.conversation.progress.outage, time.monotonic()
    if outage is None or not outage.limit:
        return 0.0
    return max(0.0, min(time.time() - outage.since, *(route.traffic.breaker.silence(now) for route, _ in down)))


def wait_out(
    run: Run, first: Route, down: Sequence[Down], others: str = "", *, in_line: bool = False, unbegun: bool = False
) -> Stop | Unanswered:
    """Park until one of the models that are `down` may be back: `in_line` for the chain of `first`, or on a timer.

    A refused account is waited for without a limit. So is anything by a run that goes back to the queue `unbegun`.
    """
    (route, error), now = down[0], time.monotonic()
    limit = run.harness.providers.outage_seconds(first.model) if error.is_retryable else 0.0
    so_far, reason = waited(run, down), run.harness.mask(route.explain(error))
    if error.is_retryable and so_far >= limit:
        return Unanswered(route, error, f"{others}Gave up: models.{first.name}.outage_seconds is {limit:g}.")
    if in_line and unbegun:
        return Stop(Park(Wait.MODEL, queued=True, line=run.line_for(first.name)))
    outage = run.conversation.progress.outage
    if outage is None or bool(outage.limit) != bool(limit):
        run.record(Outage(time.time(), limit, reason))
    if in_line:
        return Stop(Park(Wait.MODEL, limit - so_far if limit else None, line=run.line_for(first.name)))
    pause = min(_pause(run, each, now, so_far) for each in down) * random.uniform(1.0, 1.2)
    return Stop(Park(Wait.MODEL, min(pause, limit - so_far) if limit else pause))


def _pause(run: Run, down: Down, now: float, so_far: float) -> float:
    breaker = down.route.traffic.breaker
    own = max(breaker.own_pause(run.lease.id), min(so_far / 4, down.route.model.backoff_seconds))
    return max(breaker.pause(now), own, down.error.retry_after or 0)
