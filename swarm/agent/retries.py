"""The one policy for a failed model call: try again, fall back, park, or give up."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from swarm.agent import caps
from swarm.agent.run import Run, Stop
from swarm.core.budget import SMALLEST_REPLY
from swarm.core.conversation import Conversation
from swarm.core.entries import Ended, FailedRequest, Outage, Reply, Tokens
from swarm.core.errors import ConfigError
from swarm.core.waits import Wait
from swarm.models.base import ModelError, OnText, Provider, Request, ignore
from swarm.models.route import MOST_ADAPTATIONS, Route
from swarm.store.steps import Park

log = logging.getLogger(__name__)

T = TypeVar("T")
Errors = dict[str, list[ModelError]]  # of one call, by model
SHORT_PAUSE = 5.0  # seconds; a run parks for a longer one, and holds no slot


class ModelCall(NamedTuple):
    """A request that has its reservation, and what it was made from."""

    provider: Provider
    conversation: Conversation
    request: Request
    purpose: str
    max_output: int
    notice: str | None = None


class Unanswered(Exception):
    """No model of the chain gave a reply."""

    def __init__(self, route: Route, error: ModelError, more: str = "") -> None:
        super().__init__(f"{route.explain(error)} {more}".rstrip())
        self.route, self.kind = route, error.kind

    def ending(self, run: Run) -> Ended:
        return Ended("failed", run.harness.mask(str(self)), cause=self.kind)


def model_of(run: Run) -> str:
    return run.lease.origin.model or run.config.model_of(run.agent)


def route_of(run: Run, name: str) -> Route:
    if name not in run.config.models:
        raise ConfigError(f"This task is for the model {name!r}, which is no longer under `models`.")
    return run.harness.providers.route(name, run.config.models[name])


async def call_with_retries(
    run: Run, name: str, attempt: Callable[[Route], Awaitable[T]], *, required: bool = True
) -> T:
    """Make attempts on a model and its fallbacks until one returns. Raises `Unanswered`, or `Stop` to park.

    A call that is not `required` can do without a reply: it tries each model twice at most, and never parks.
    """
    errors: Errors = {}
    first, adaptations = route_of(run, name), 0
    while True:
        route = await _choose(run, name, errors, required) if errors or first.error else first
        await route.settings.learn_window()
        try:
            if route.slots is None:
                return await attempt(route)
            known = route.error
            with run.off_the_clock():
                await route.slots.acquire()
            try:
                if route.error is None or route.error is known:  # else it failed while this run was in the queue
                    return await attempt(route)
            finally:
                route.slots.release()
        except ModelError as error:
            log.warning("%s", run.harness.mask(f"model {route.name}: {error}"), extra={"run": run.lease.id})
            if error.adapted and (adaptations := adaptations + 1) <= MOST_ADAPTATIONS:
                continue
            if error.kind == "output_limit" and run.output_limits.get(route.name, 0) >= SMALLEST_REPLY:
                continue  # with the limit that `send` has lowered
            if error.kind in ("input_too_long", "output_limit", "refusal"):
                run.output_limits.clear()
                raise Unanswered(route, error) from None
            errors.setdefault(route.name, []).append(error.with_traceback(None))


def output_limit(run: Run, route: Route, estimate: int) -> int:
    """The most output to ask for: what is configured, what the server has taken, and what the window has left."""
    model = route.model
    return min(run.output_limits.get(route.name) or model.output_limit, max(model.window - estimate, SMALLEST_REPLY))


async def send(run: Run, route: Route, call: ModelCall, on_text: OnText = ignore) -> Reply:
    """Make one attempt under an open reservation, and settle that whichever way it goes."""
    began = time.monotonic()
    try:
        reply = await route.ask(call.provider, call.request, call.conversation, on_text)
    except ModelError as error:
        caps.settle(run, route.model, used := error.used or Tokens(), "failure")
        _record_failure(run, route, call, error, used, time.monotonic() - began)
        if error.kind == "output_limit" and not error.adapted:
            run.output_limits[route.name] = call.max_output // 2
        raise
    caps.settle(run, route.model, reply.tokens, call.purpose)
    return reply


def _record_failure(run: Run, route: Route, call: ModelCall, error: ModelError, used: Tokens, seconds: float) -> None:
    """Each rejection is journaled. Of the retries in an outage, only the first failure is."""
    if error.is_retryable and (route.name, error.kind) in run.conversation.progress.failed_requests:
        return
    is_ours = call.conversation is run.conversation
    replies = (each for each in call.conversation.messages if isinstance(each, Reply))
    drops_reasoning = error.diagnosis == "stale_reasoning" and any(reply.extras for reply in replies)
    error.adapted |= drops_reasoning
    failure = FailedRequest(route.name, error.kind, run.harness.mask(str(error)), call.purpose, call.notice)
    failure.max_output, failure.digest = call.max_output, call.request.digest if is_ours else ""
    failure.seconds, failure.tokens, failure.drops_reasoning = seconds, used, drops_reasoning
    run.record(failure)


def _best_route(routes: list[Route]) -> Route | None:
    """The first model that is ready or nearly so. Failing that, a key or an account may have been fixed by now."""
    for route in routes:
        if route.pause <= (0 if route.broken else SHORT_PAUSE):
            return route
    return min((route for route in routes if _wait_seconds(route) <= SHORT_PAUSE), key=_wait_seconds, default=None)


def _wait_seconds(route: Route) -> float:
    return route.pause if route.error and route.error.is_retryable else 0.0


async def _choose(run: Run, name: str, errors: Errors, required: bool) -> Route:
    def worth_trying(route: Route) -> bool:
        ours, retries = errors.get(route.name), route.model.retries
        return not ours or (ours[-1].is_retryable and len(ours) <= (retries if required else min(retries, 1)))

    chain = run.harness.providers.chain(name, run.config.models)
    while route := _best_route([each for each in chain if worth_trying(each)]):
        if not (seconds := _wait_seconds(route)):
            route.probe()
            return route
        run.stop_if_draining()
        await asyncio.sleep(seconds + random.uniform(0.001, seconds / 4))  # so that runs do not all retry at once
    last = [(route, error) for route in chain if (error := errors.get(route.name, [route.error])[-1])]
    if required and (down := [(route, error) for route, error in last if error.is_retryable]):
        lost = "".join(f"{route.explain(error)} " for route, error in last if not error.is_retryable)
        raise wait_out(run, chain[0], *min(down, key=lambda each: each[0].pause), lost)
    others = "".join(f"Its fallback {route.name} failed too: {error} " for route, error in last[1:])
    raise Unanswered(*last[0], others)


def wait_out(run: Run, first: Route, soonest: Route, error: ModelError, others: str) -> Stop | Unanswered:
    """Park until a model may be back. When the outage began is journaled, so that no restart sets the clock back."""
    limit = first.model.outage_seconds
    if limit is None:
        limit = run.harness.providers.outage_seconds if first.model.retries else 0.0
    now, outage = time.time(), run.conversation.progress.outage
    waited = max(0.0, now - outage.since) if outage else 0.0
    if waited >= limit:
        return Unanswered(soonest, error, f"{others}Gave up: models.{first.name}.outage_seconds is {limit:g}.")
    if not outage:
        run.record(Outage(now, limit, run.harness.mask(soonest.explain(error))))
    # The model may work for other runs, so this one also backs off by how long it has waited.
    pause = max(soonest.pause, min(waited / 4 + 0.5, soonest.model.backoff_seconds)) * random.uniform(1.0, 1.2)
    return Stop(Park(Wait.MODEL, min(pause, limit - waited)))
