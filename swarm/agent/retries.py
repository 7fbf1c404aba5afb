"""The one policy for a failed model call: try again, fall back, park, or give up."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from swarm.agent.outages import Down, Unanswered, wait_out, waited
from swarm.agent.run import Run, Stop
from swarm.agent.sending import Crowded
from swarm.core.backoff import backoff
from swarm.core.budget import SMALLEST_REPLY
from swarm.core.errors import ConfigError
from swarm.models.base import ModelError
from swarm.models.gate import TurnedBack
from swarm.models.route import MOST_ADAPTATIONS, Route
from swarm.models.traffic import SHORT_PAUSE, serving
from swarm.store.steps import Park

log = logging.getLogger(__name__)

T = TypeVar("T")


def model_of(run: Run) -> str:
    return run.lease.origin.model or run.config.model_of(run.agent)


def route_of(run: Run, name: str) -> Route:
    if name not in run.config.models:
        raise ConfigError(f"This task is for the model {name!r}, which is no longer under `models`.")
    return run.harness.providers.route(name, run.config.models[name])


def output_limit(run: Run, route: Route, estimate: int) -> int:
    """The most output to ask for: what is configured, what the server has taken, and what the window has left."""
    model = route.model
    return min(run.output_limits.get(route.name) or model.output_limit, max(model.window - estimate, SMALLEST_REPLY))


async def call_with_retries(
    run: Run, name: str, attempt: Callable[[Route], Awaitable[T]], *, required: bool = True
) -> T:
    """Make attempts on a model and its fallbacks until one returns. Raises `Unanswered`, or `Stop` to park.

    A call that is not `required` can do without a reply: it tries each model twice at most, and never parks.
    """
    attempts, adaptations = _Attempts(run, route_of(run, name), required), 0
    while True:
        route = await attempts.choose()
        await route.settings.learn_window()
        try:
            return await attempt(route)
        except TurnedBack:
            continue
        except Crowded as crowded:
            if required:
                raise Stop(Park(crowded.reason, queued=run.is_unbegun, line=run.line_for(name))) from None
            run.has_stood_in_line = True
        except ModelError as error:
            log.warning("%s", run.harness.mask(f"model {route.name}: {error}"), extra={"run": run.lease.id})
            if error.adapted and (adaptations := adaptations + 1) <= MOST_ADAPTATIONS:
                continue
            if error.kind == "output_limit" and run.output_limits.get(route.name, 0) >= SMALLEST_REPLY:
                continue  # with the limit that `send` has lowered
            if error.kind in ("input_too_long", "output_limit", "refusal"):
                run.output_limits.clear()
                raise Unanswered(route, error) from None
            attempts.failed(route, error.with_traceback(None))


class _Attempts:
    """The failures of one call, and where its next attempt goes."""

    def __init__(self, run: Run, first: Route, required: bool) -> None:
        self._run, self._first, self._required = run, first, required
        self._errors: dict[str, list[ModelError]] = {}  # by model
        self._retry_at: dict[str, float] = {}
        self._is_probe = first.traffic.breaker.is_away

    def failed(self, route: Route, error: ModelError) -> None:
        (errors := self._errors.setdefault(route.name, [])).append(error)
        pause = backoff(len(errors), longest=min(route.model.backoff_seconds, SHORT_PAUSE))
        self._retry_at[route.name] = time.monotonic() + max(pause, error.retry_after or 0)

    async def choose(self) -> Route:
        run = self._run
        if not self._errors and not self._first.traffic.is_shut(time.monotonic()):
            return self._first
        chain = run.harness.providers.chain(self._first.name, run.config.models)
        while route := self._best([each for each in chain if self._is_worth_trying(each)]):
            if not (seconds := self._pause(route)):
                route.traffic.breaker.probe(run.lease.id, time.monotonic())
                return route
            if self._should_give_way(route):
                break
            run.stop_if_draining()
            await asyncio.sleep(seconds + random.uniform(0.001, seconds / 10))  # so that not all retry at once
        raise self._park_or_fail(chain)

    def _is_worth_trying(self, route: Route) -> bool:
        if not (errors := self._errors.get(route.name)):
            return True
        record = route.traffic.breaker.failing.get(self._run.lease.id)
        failures = record.failures if record and record.own else len(errors)  # its own count from earlier claims too
        return errors[-1].is_retryable and failures <= min(route.model.retries, failures if self._required else 1)

    def _best(self, routes: list[Route]) -> Route | None:
        """The first model that is ready or nearly so. Failing that, a key or an account may have been fixed by now."""
        now, run = time.monotonic(), self._run.lease.id
        for route in routes:
            breaker = route.traffic.breaker
            if self._pause(route) <= SHORT_PAUSE and not (breaker.is_open and breaker.pause(now, run)):
                return route
        return min((route for route in routes if self._pause(route) <= SHORT_PAUSE), key=self._pause, default=None)

    def _pause(self, route: Route) -> float:
        traffic, now = route.traffic, time.monotonic()
        if (error := traffic.breaker.error) and not traffic.may_pass(error):
            return 0.0
        return max(traffic.breaker.pause(now, self._run.lease.id), self._retry_at.get(route.name, 0) - now)

    def _should_give_way(self, route: Route) -> bool:
        """Whether to wait without a slot. A person is spared the news of an outage until the retries are used up."""
        run, breaker = self._run, route.traffic.breaker
        if not (self._required and breaker.is_away and breaker.error):
            return False
        limit = run.harness.providers.outage_seconds(self._first.model)
        if breaker.is_open:
            return bool(limit) or breaker.error.is_refused_account
        return not run.lease.origin.attended and waited(run, [Down(route, breaker.error)]) < limit

    def _park_or_fail(self, chain: list[Route]) -> Stop | Unanswered:
        run, now = self._run, time.monotonic()
        last = [Down(route, error) for route in chain if (error := self._last_error(route))]
        alone = [each for each in last if each.route.traffic.breaker.fails_alone(run.lease.id, each.error)]
        down = [each for each in last if each.route.traffic.may_pass(each.error) and each not in alone]
        if self._required and down:
            lost = "".join(f"{each.route.explain(each.error)} " for each in last if each not in down)
            limit = run.harness.providers.outage_seconds(self._first.model)
            next_up = serving([route.traffic for route in chain], limit, now)
            in_line = any(route.traffic is next_up and route.traffic.is_shut(now) for route, _ in down)
            unbegun = run.is_unbegun and (self._is_probe or not self._errors or down[0].error.is_refused_account)
            return wait_out(run, self._first, down, lost, in_line=in_line, unbegun=unbegun)
        more = "".join(f"Its fallback {route.name} failed too: {error} " for route, error in last[1:])
        if alone:
            more += "This run's requests kept failing while the model answered others."
        return Unanswered(*last[0], more)

    def _last_error(self, route: Route) -> ModelError | None:
        if errors := self._errors.get(route.name):
            return errors[-1]
        if route.traffic.breaker.error is None and route.traffic.is_shut(time.monotonic()):
            return ModelError("rate_limit", "it has asked for a pause")
        return route.traffic.breaker.error
