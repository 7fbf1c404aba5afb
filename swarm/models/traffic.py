"""What all the runs on one model share, and which model of a chain would serve the next."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from hashlib import sha256

from swarm.config.models import Model
from swarm.core.capacity import ModelRoom
from swarm.core.text import Json
from swarm.core.waits import Hold, Wait
from swarm.models.base import ModelError
from swarm.models.breaker import Breaker
from swarm.models.failures import explained
from swarm.models.gate import Gate

SHORT_PAUSE = 5.0  # seconds. For a longer one a run falls back or parks
_LONG_PAUSE = 60.0  # beyond which a model that has asked for one is reported as away


class Traffic:
    def __init__(self, name: str, model: Model, on_room: Callable[[], None]) -> None:
        self.name, self.model, self.on_room = name, model, on_room
        self.breaker = Breaker(model)
        self.gate = Gate(name, model, on_room)
        self.has_answered: bool | None = None  # in this store. It is looked up at a refusal of the account
        self.outcomes = Counter[str]()  # of its requests: `answered`, or a kind of failure
        self.is_on_record = False  # the store knows that it answers

    @property
    def key(self) -> str:
        """Names the model in the store. A new API key does not make it another."""
        return f"{self.name}:{sha256(f'{self.model.base_url} {self.model.model}'.encode()).hexdigest()[:16]}"

    def may_pass(self, error: ModelError) -> bool:
        """Whether a failure is worth waiting out. A key that has never worked is a mistake, and not an outage."""
        return error.is_retryable or (error.is_refused_account and self.has_answered is not False)

    def is_near(self, now: float) -> bool:
        return not self.breaker.is_open and self.breaker.pause(now) <= SHORT_PAUSE

    def is_shut(self, now: float) -> bool:
        """Whether it takes nothing but a probe."""
        return self.breaker.is_away or self.breaker.pause(now) > 0

    def report(self, now: float) -> Json:
        error, pace = self.breaker.error, self.gate.pace.per_second(now)
        is_in_trouble = self.breaker.is_away or self.breaker.pause(now) > _LONG_PAUSE
        return {
            "trouble": explained(self.name, self.model, error) if error and is_in_trouble else None,
            "failure": error and error.kind,  # of its latest request
            "pause": round(self.breaker.pause(now), 1),  # seconds until the next may go
            "in_flight": self.gate.in_flight,
            "pace": round(pace * 60, 1) if pace < math.inf else None,  # requests a minute
            "requests": dict(self.outcomes),
        }

    def room(self, now: float) -> ModelRoom:
        breaker, room = self.breaker, self.gate.room(now)
        if not self.is_shut(now):
            return room
        error, pause = breaker.error, breaker.pause(now)
        if error and (error.kind != "rate_limit" or breaker.is_open or pause > _LONG_PAUSE):
            hold = Hold(Wait.MODEL, explained(self.name, self.model, error), pause or room.hold.seconds)
        else:
            hold = Hold(Wait.RATE, f"model {self.name}, which has asked for a pause", pause or room.hold.seconds)
        if pause:
            return ModelRoom(self.name, 0, hold)
        tried = list(breaker.failing) if breaker.explores else None
        return ModelRoom(self.name, min(1, room.free), hold, room.ahead, tried=tried)


def serving(chain: Sequence[Traffic], outage_seconds: float, now: float) -> Traffic | None:
    """The model whose room decides whether a run starts. `None` if the run would fail at once, and so need not wait."""
    if near := next((each for each in chain if each.is_near(now)), None):
        return near

    def is_awaited(each: Traffic) -> bool:
        error = each.breaker.error
        return bool(outage_seconds) if error is None or error.is_retryable else each.may_pass(error)

    return min(filter(is_awaited, chain), key=lambda each: each.breaker.pause(now), default=None)
