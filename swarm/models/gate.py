"""Lets requests through to a model, by priority, as its pace and its `concurrent` allow."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from swarm.config.models import Model
from swarm.core.capacity import ModelRoom
from swarm.core.turns import MOST_PASSES
from swarm.core.waits import Hold, Wait
from swarm.models.pace import Pace, Sent

_LEAD = 0.1  # seconds by which a run is claimed before its request is due
_EXPECTED = 2.0  # seconds for which a request is kept for a claimed run
_LONGEST_WAIT = 2.0  # in a slot, for the pace
_FEWEST_WAITERS = 4  # that may wait in slots for `concurrent`
_FIRST_STARTS = 16  # runs that an idle model is given at once. That doubles with each `_LEAD`


class TurnedBack(Exception):
    """The model failed, or the daemon began to stop, while this request waited."""


@dataclass(slots=True, eq=False)
class _Waiter:
    priority: int
    tokens: int
    granted: asyncio.Future[Sent]
    passed: int = 0


class _Ramp:
    """A backlog starts gradually, so that few runs have begun by the time that a model shows its trouble."""

    def __init__(self) -> None:
        self.allowed, self.started, self.ends = _FIRST_STARTS, 0, 0.0

    def room(self, now: float, is_idle: bool) -> int:
        if now >= self.ends:
            allowed = _FIRST_STARTS if is_idle and now >= self.ends + 1 else max(self.allowed, 2 * self.started)
            self.allowed, self.started, self.ends = allowed, 0, now + _LEAD
        return self.allowed - self.started


class Gate:
    def __init__(self, name: str, model: Model, on_room: Callable[[], None]) -> None:
        self.pace = Pace(model.rate)
        self._name, self._concurrent, self._on_room = name, model.concurrent or math.inf, on_room
        self.in_flight = 0
        self._waiters: list[_Waiter] = []
        self._priorities: dict[str, int] = {}  # of the claimed runs that use the model
        self._expected: dict[str, float] = {}  # those that have yet to come, and until when
        self._ramp = _Ramp()
        self._timer: asyncio.TimerHandle | None = None

    def expect(self, run: str, priority: int) -> None:
        self._priorities[run], self._expected[run] = priority, time.monotonic() + _EXPECTED
        self._ramp.started += 1

    def forget(self, run: str) -> None:
        self._priorities.pop(run, None)
        self._expected.pop(run, None)

    def enter_at_once(self, run: str, priority: int, tokens: int) -> Sent | None:
        self._priorities[run], now = priority, time.monotonic()
        self._expected.pop(run, None)
        if (
            self._waiters
            or self.in_flight >= self._concurrent
            or (self.pace.is_limited and self.pace.wait(now, tokens))
        ):
            return None
        self.in_flight += 1
        return self.pace.take(now, tokens)

    def crowding(self, priority: int, tokens: int) -> Wait | None:
        """Why a run had better give up its slot than wait here."""
        ahead = sum(each.priority >= priority for each in self._waiters)
        if self.pace.wait(time.monotonic(), tokens, ahead) > _LONGEST_WAIT:
            return Wait.RATE
        return Wait.BUSY_MODEL if ahead >= max(_FEWEST_WAITERS, self._concurrent) else None

    async def enter(self, priority: int, tokens: int) -> Sent:
        """Raises `TurnedBack`."""
        self._waiters.append(waiter := _Waiter(priority, tokens, asyncio.get_running_loop().create_future()))
        self._admit()
        try:
            return await waiter.granted
        except asyncio.CancelledError:
            if waiter.granted.cancelled():
                self._admit()
            elif not waiter.granted.exception():
                self.leave(waiter.granted.result(), 0)
            raise

    def leave(self, sent: Sent, tokens: int) -> None:
        self.in_flight -= 1
        self.pace.settle(sent, tokens)
        if self._waiters:
            self._admit()
        if self._concurrent < math.inf or self.pace.rate.tokens:
            self._on_room()

    def turn_back(self) -> None:
        waiters, self._waiters, self._ramp = self._waiters, [], _Ramp()
        for waiter in waiters:
            if not waiter.granted.done():
                waiter.granted.set_exception(TurnedBack())

    def ahead(self, now: float) -> list[int]:
        """The priorities of the claimed runs that have yet to get their request."""
        expected = [self._priorities[run] for run, until in self._expected.items() if now < until]
        return [*expected, *(waiter.priority for waiter in self._waiters)]

    def room(self, now: float) -> ModelRoom:
        """For how many more runs there are requests."""
        name, ahead, pace = self._name, self.ahead(now), self.pace
        free: float = self._ramp.room(now, not self.in_flight) + len(ahead)
        hold = Hold(Wait.RATE, f"its turn in a gradual start on model {name}", self._ramp.ends - now)
        if (places := self._concurrent - self.in_flight) <= free:
            free, hold = (
                places,
                Hold(Wait.BUSY_MODEL, f"a free request (models.{name}.concurrent is {self._concurrent})"),
            )
        if pace.is_limited and (paced := pace.room(now, _LEAD)) < free:
            seconds = pace.wait(now, pace.size, max(int(paced), len(ahead))) - _LEAD
            limit = f"models.{name}.rate" if pace.rate.requests or pace.rate.tokens else "the pace that it allows"
            free, hold = paced, Hold(Wait.RATE, f"its turn on model {name} ({limit})", max(seconds, _LEAD / 2))
        return ModelRoom(name, int(free), hold, ahead, min(self._priorities.values(), default=None))

    def _admit(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._waiters = [waiter for waiter in self._waiters if not waiter.granted.done()]
        while self._waiters and self.in_flight < self._concurrent:
            waiter, now = max(self._waiters, key=_rank), time.monotonic()
            if seconds := self.pace.wait(now, waiter.tokens):
                self._timer = asyncio.get_running_loop().call_later(min(seconds, 1.0), self._admit)
                return
            self._waiters.remove(waiter)
            for other in self._waiters:
                other.passed = 0 if waiter.passed >= MOST_PASSES else other.passed + (other.priority < waiter.priority)
            self.in_flight += 1
            waiter.granted.set_result(self.pace.take(now, waiter.tokens))


def _rank(waiter: _Waiter) -> float:
    return math.inf if waiter.passed >= MOST_PASSES else waiter.priority
