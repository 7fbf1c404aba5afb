"""Whether a model is away, when to try it again, and whether a failure is the model's or one run's."""

import math
import random
from dataclasses import dataclass

from swarm.config.models import Model
from swarm.core.backoff import backoff
from swarm.models.base import ModelError

_IN_A_ROW = 3  # failures, after which the model is away
_PROBE_SECONDS = 2.0  # for which a probe holds back the next. That doubles while none ends
_SHARE_OF_OUTAGE = 1 / 8  # the pause between probes, as a share of the outage so far
_BEYOND_RETRIES = 8  # failures that a run is allowed while others succeed, so that bad luck fails none
_OWN_PAUSE = 4.0  # the longest pause between those failures
_HOPELESS_PAUSE = 30.0  # that pause grows to this later, whatever the settings, so that such runs leave slots free
_CONVINCING = 32  # answers to others, which show that the model is not just mostly down
_MOST_REMEMBERED = 1000


@dataclass(slots=True)
class Failing:
    """A run whose latest requests have failed."""

    since: float
    answers_before: int
    failures: int = 0
    own: int = 0  # of those, the ones after the model had answered a later request of another run


class Breaker:
    """A model that is *away* gets one request at a time, a *probe*. Once the breaker is *open*, fallbacks take over."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.error: ModelError | None = None  # the model's latest failure, until a later request succeeds
        self.failing: dict[str, Failing] = {}  # by run, the least recently tried first
        self.explores = False  # the next probe should be another run than the first in line, which may be at fault
        self._failures = self._rounds = 0  # in a row. Requests that were in flight together are one round
        self._since = self._failed_at = -math.inf
        self._not_before = self._asked_until = 0.0  # the latter by `Retry-After`, which only a reload shortens
        self._prober: str | None = None
        self._open_probes = 0
        self._answers = 0
        self._answered_at = self._answered_request = -math.inf  # the latest answer, and the latest start of one

    @property
    def is_open(self) -> bool:
        if self.error is None:
            return False
        if self.error.is_forbidden:
            return self._failures >= _IN_A_ROW
        return self._rounds > self._model.retries or not self.error.is_retryable

    @property
    def is_away(self) -> bool:
        return self._failures >= _IN_A_ROW or self.is_open

    def pause(self, now: float, run: str | None = None) -> float:
        """Seconds until the next request may go."""
        not_before = 0.0 if run and run == self._prober else self._not_before
        return max(0.0, not_before - now, self._asked_until - now)

    def silence(self, now: float) -> float:
        """For how long the model has served nobody."""
        return now - self._answered_at

    def probe(self, run: str, now: float) -> None:
        """Let this run through to a model that is away, and hold back the others."""
        if self.is_away and run != self._prober:
            self._not_before = now + _PROBE_SECONDS * 2 ** min(self._open_probes, 5)
            self._prober, self._open_probes = run, self._open_probes + 1

    def reconsider(self) -> None:
        self._not_before = self._asked_until = 0.0

    def rejected(self, run: str) -> bool:
        """A probe that was rejected as a bad request shows nothing, so the next may go at once."""
        if was_probe := run == self._prober:
            self._not_before, self._prober, self._open_probes = 0.0, None, 0
        return was_probe

    def succeeded(self, run: str, began: float, now: float) -> None:
        self.failing.pop(run, None)
        self._answers, self._answered_at = self._answers + 1, now
        self._answered_request = max(self._answered_request, began)
        if self.error is None:
            return
        if began >= (self._failed_at if self.error.is_refused_account else self._since):
            self.error, self._prober, self._not_before, self.explores = None, None, 0.0, False
        # An earlier request says too little to bring a model back, and nothing of a limit that was reached since.
        if not (self.error and (self.is_away or self.error.kind == "rate_limit")):
            self._failures = self._rounds = self._open_probes = 0

    def failed(self, run: str, error: ModelError, began: float, now: float) -> bool:
        """Take note of a failure that may pass. True if it counts as the model's."""
        record = self._record(run, now)
        is_suspect = error.kind != "rate_limit" or record.failures > _IN_A_ROW
        if is_suspect and self._answered_request > record.since and not self.is_away:
            record.own += 1
            return False
        was_away, is_new_round = self.is_away, began >= self._failed_at
        if not self._rounds:
            self._since, is_new_round = now, True
        self.error = ModelError(error.kind, str(error), advice=error.advice)  # its traceback holds the request
        self.error.is_forbidden = error.is_forbidden
        self._failures += is_new_round or error.kind != "rate_limit"
        if is_new_round:
            self._rounds, self._failed_at = self._rounds + 1, now
        if self.is_away and (is_new_round or not was_away or run == self._prober):
            self._schedule_probe(error, now)
        if error.retry_after:
            self._asked_until = max(self._asked_until, now + error.retry_after * random.uniform(1.0, 1.1))
        return True

    def fails_alone(self, run: str, error: ModelError) -> bool:
        """Whether the model has answered enough other runs, and refused this one often enough, to give up on it."""
        record = self.failing.get(run)
        if record is None or self.is_away:
            return False
        allowed = (self._model.retries + _BEYOND_RETRIES) * (5 if error.kind == "rate_limit" else 1)
        return record.own >= allowed and self._answers - record.answers_before >= min(len(self.failing), _CONVINCING)

    def own_pause(self, run: str) -> float:
        """For a run that cannot simply go when the model is back."""
        failures = record.failures if (record := self.failing.get(run)) else 1
        beyond = max(0, failures - self._model.retries - _BEYOND_RETRIES)
        usual = backoff(failures, longest=min(self._model.backoff_seconds, _OWN_PAUSE * (1 + beyond)))
        return max(usual, min(beyond / 4, _HOPELESS_PAUSE))

    def _record(self, run: str, now: float) -> Failing:
        record = self.failing.pop(run, None) or Failing(now, self._answers)
        record.failures += 1
        self.failing[run] = record
        if len(self.failing) > _MOST_REMEMBERED:
            del self.failing[next(iter(self.failing))]
        return record

    def _schedule_probe(self, error: ModelError, now: float) -> None:
        """Probes come in pairs: the first in line, and soon after it the run that is least likely to be at fault."""
        self.explores = not self.explores
        pause = max(0.5 if error.is_retryable else 2.0, 0 if self.explores else (now - self._since) * _SHARE_OF_OUTAGE)
        self._not_before = now + min(pause, self._model.backoff_seconds)
        self._prober, self._open_probes = None, 0
