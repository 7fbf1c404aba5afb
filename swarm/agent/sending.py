"""One request of a run: its turn at the model's gate, the attempt, and what that shows of the model."""

import asyncio
import time
from typing import NamedTuple

from swarm.agent import caps
from swarm.agent.run import Run
from swarm.core.conversation import Conversation
from swarm.core.entries import FailedRequest, Reply, Tokens
from swarm.core.waits import Wait
from swarm.models.base import ModelError, OnText, Provider, Request, ignore
from swarm.models.pace import Sent
from swarm.models.route import Route
from swarm.store import answers

_MISSING = ("no_such_model", "no_such_path")
_CUT_OFF = "The run was stopped before the model had answered."


class ModelCall(NamedTuple):
    """A request that has its reservation, and what it was made from."""

    provider: Provider
    conversation: Conversation
    request: Request
    purpose: str
    max_output: int
    notice: str | None = None


class Crowded(Exception):
    """The wait for a turn would be long, so the run should do it in line and not in a slot."""

    def __init__(self, reason: Wait) -> None:
        self.reason = reason


class Turn:
    """The right to make one request of at most so many tokens. Entering raises `Crowded` or `TurnedBack`.

    Reserve within it, so that a run that waits for its turn holds no reservation.
    """

    _sent: Sent

    def __init__(self, run: Run, route: Route, tokens: int) -> None:
        self._run, self._route, self._traffic, self._most = run, route, route.traffic, tokens
        self._used = 0

    async def __aenter__(self) -> "Turn":
        run, gate, priority = self._run, self._traffic.gate, self._run.lease.priority
        has_stood_in_line, run.has_stood_in_line = run.has_stood_in_line, False  # that is good for one turn
        if sent := gate.enter_at_once(run.lease.id, priority, self._most):
            self._sent = sent
            return self
        run.stop_if_draining()
        if not has_stood_in_line and (reason := gate.crowding(priority, self._most)):
            raise Crowded(reason)
        with run.off_the_clock():
            self._sent = await gate.enter(priority, self._most)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._traffic.gate.leave(self._sent, self._used)

    async def send(self, call: ModelCall, on_text: OnText = ignore) -> Reply:
        """Make the attempt under an open reservation, and settle that whichever way it goes."""
        run, route, began, self._used = self._run, self._route, time.monotonic(), self._most
        try:
            reply = await route.ask(call.provider, call.request, call.conversation, on_text)
        except ModelError as error:
            is_awaited = self._traffic.has_answered and self._traffic.breaker.is_away
            if is_awaited and error.diagnosis in _MISSING and not error.adapted:
                error.kind = "transient"  # a server that is coming back may not have its routes or its model yet
            caps.settle(run, route.model, used := error.used or Tokens(), "failure")
            self._used = used.input + used.output
            self._traffic.outcomes[error.kind] += 1
            _record_failure(run, route, call, error, used, time.monotonic() - began)
            if error.kind == "output_limit" and not error.adapted:
                run.output_limits[route.name] = call.max_output // 2
            if error.is_retryable or error.is_refused_account:
                await self._failed(error, began)
            elif self._traffic.breaker.rejected(run.lease.id):
                self._traffic.on_room()
            raise
        except asyncio.CancelledError:
            if run.deadline and run.deadline.expired():  # the run is interrupted, and will record how it ends
                run.record(_failure(run, route, call, "cancelled", _CUT_OFF, time.monotonic() - began))
            raise
        caps.settle(run, route.model, reply.tokens, call.purpose)
        self._used = reply.tokens.input + reply.tokens.output
        self._succeeded(call.provider, began)
        return reply

    def _succeeded(self, provider: Provider, began: float) -> None:
        traffic, breaker, now = self._traffic, self._traffic.breaker, time.monotonic()
        traffic.outcomes["answered"] += 1
        was_failing = breaker.error is not None
        breaker.succeeded(self._run.lease.id, began, now)
        if provider.quota:
            traffic.gate.pace.told(provider.quota, self._used, now)
        if was_failing:
            traffic.on_room()
        if not traffic.is_on_record and breaker.error is None:
            traffic.is_on_record, traffic.has_answered = True, not self._run.harness.providers.attended
            self._run.store.write(answers.note_answer, traffic.key, retry=True)

    async def _failed(self, error: ModelError, began: float) -> None:
        run, traffic, now = self._run, self._traffic, time.monotonic()
        self._sent.refused = True
        if not traffic.breaker.failed(run.lease.id, error, began, now):
            return
        self._route.settings.expire_window()  # the server may come back with another
        if error.kind == "rate_limit":
            traffic.gate.pace.refused(self._sent, now)
        if traffic.is_shut(now):
            traffic.gate.turn_back()
        if error.is_refused_account and not run.harness.providers.attended:
            explanation = run.harness.mask(self._route.explain(error)) if traffic.breaker.is_away else None
            traffic.is_on_record = False
            traffic.has_answered = await run.store.write(answers.note_refusal, traffic.key, explanation, retry=True)


def _record_failure(run: Run, route: Route, call: ModelCall, error: ModelError, used: Tokens, seconds: float) -> None:
    """Each rejection is journaled. Of the attempts in an outage, only the first failure is."""
    may_pass = error.is_retryable or (error.is_refused_account and route.traffic.has_answered)
    if may_pass and (route.name, error.kind) in run.conversation.progress.failed_requests:
        return
    replies = (each for each in call.conversation.messages if isinstance(each, Reply))
    drops_reasoning = error.diagnosis == "stale_reasoning" and any(reply.extras for reply in replies)
    error.adapted |= drops_reasoning
    failure = _failure(run, route, call, error.kind, run.harness.mask(str(error)), seconds)
    failure.tokens, failure.drops_reasoning = used, drops_reasoning
    run.record(failure)


def _failure(run: Run, route: Route, call: ModelCall, cause: str, reason: str, seconds: float) -> FailedRequest:
    digest = call.request.digest if call.conversation is run.conversation else ""
    return FailedRequest(route.name, cause, reason, call.purpose, call.notice, call.max_output, digest, seconds)
