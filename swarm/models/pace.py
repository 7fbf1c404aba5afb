"""When the next request may go to a model: by its `rate`, and by what its refusals and headers have shown."""

import math
from collections import deque
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import NamedTuple

from swarm.config.models import Rate
from swarm.models.quota import Quota

_MINUTE = 60.0
_USED = 0.97  # of a configured rate, as requests do not arrive as evenly as they leave
_CATCH_UP = 0.02  # seconds by which a request may be late without delaying the next
_AFTER_A_CUT = 0.93  # of a ceiling
_FORGOTTEN = 4.0  # climbs after which a ceiling no longer holds
_CLIMB = 30.0  # seconds
_FAR_BELOW = 1 / 3
_SHORT_WINDOW = 4.0  # seconds between two cuts, within which the latest second shows the limit better
_PRESSURE = 3  # refusals, which show that more was wanted than was taken
_USELESS_CUTS = 6  # in a row, after which the refusals are taken to have another cause than the pace


@dataclass(slots=True)
class Sent:
    at: float
    tokens: int  # the most that it may use, until its use is known
    refused: bool = False


class _Ceiling(NamedTuple):
    """A pace at which the provider refused. swarm goes just below it, climbs back, and then passes it ever faster."""

    per_second: float
    since: float
    sent_before: int
    climb_seconds: float = _CLIMB
    climb_requests: int = 30


@dataclass(slots=True)
class _Cut:
    """The latest lowering of the pace, and how many of the requests since then were refused."""

    at: float = -math.inf
    sent_before: int = 0
    refusals: int = 0
    useless: int = 0  # cuts in a row that a refusal soon followed
    first_pace: float = math.inf  # to which the first of those went


class Pace:
    def __init__(self, rate: Rate) -> None:
        self.rate = rate
        self.workers = 1  # that divide the rate
        self.size = 1  # tokens of the latest request
        self._log: deque[Sent] = deque()  # for a minute if tokens are limited, else for as long as a cut looks back
        self._logged_tokens = 0
        self._sent = 0
        self._latest = -math.inf  # when the last request was due
        self._ceiling: _Ceiling | None = None
        self._cut = _Cut()

    @property
    def is_limited(self) -> bool:
        return bool(self._ceiling or self.rate.requests or self.rate.tokens)

    def per_second(self, now: float) -> float:
        allowed = self.rate.requests * _USED / _MINUTE / self.workers if self.rate.requests else math.inf
        if not (ceiling := self._ceiling):
            return allowed
        if (climbed := self._climbed(now)) >= _FORGOTTEN:
            self._ceiling = None
            return allowed
        return min(allowed, ceiling.per_second * (_AFTER_A_CUT + (1 - _AFTER_A_CUT) * max(climbed, climbed**4)))

    def wait(self, now: float, tokens: int, ahead: int = 0) -> float:
        """Seconds until a request may go, after so many others."""
        interval = 1 / self.per_second(now)
        due = max(now, self._latest + interval) + ahead * interval
        if self.rate.tokens:
            excess = tokens + ahead * self.size - self._tokens_left(now)
            for sent in self._log:  # one that is larger than the rate goes alone
                if excess <= 0:
                    break
                if sent.tokens:
                    excess, due = excess - sent.tokens, max(due, sent.at + _MINUTE)
        return due - now

    def room(self, now: float, seconds: float) -> float:
        """How many requests like the latest may go within so many seconds."""
        if (spare := seconds - self.wait(now, self.size)) < 0:
            return 0
        by_tokens = max(1, self._tokens_left(now) // self.size) if self.rate.tokens else math.inf
        return min(1 + spare * self.per_second(now) if spare else 1, by_tokens)

    def take(self, now: float, tokens: int) -> Sent:
        pace = self.per_second(now)
        self._latest = min(now, max(self._latest + 1 / pace, now - _CATCH_UP))
        self._expire(now - (_MINUTE if self.rate.tokens else 2 * _look_back(pace)))
        self._log.append(sent := Sent(now, tokens))
        self._logged_tokens += tokens
        self._sent, self.size = self._sent + 1, max(tokens, 1)
        return sent

    def settle(self, sent: Sent, tokens: int) -> None:
        self._logged_tokens += tokens - sent.tokens if self._log and sent.at >= self._log[0].at else 0
        sent.tokens = tokens

    def refused(self, sent: Sent, now: float) -> None:
        """Slow down to what the provider takes. While it takes nothing, no pace would do: that is for the breaker."""
        sent.refused, cut = True, self._cut
        since_cut = takewhile(lambda each: each.at > cut.at, reversed(self._log))
        if not any(not each.refused and each.at < sent.at for each in since_cut) or self._is_stray(sent, now):
            cut.refusals += sent.at > cut.at
            return
        is_early, ceiling = self._climbed(now) < 0.5, self._lowered(sent, now)
        self._cut = cut = _Cut(now, self._sent, 0, cut.useless + 1 if is_early else 0, cut.first_pace)
        if not is_early:
            cut.first_pace = ceiling.per_second if ceiling else math.inf
        elif cut.useless >= _USELESS_CUTS:
            cut.useless, cut.first_pace = 0, 4 * cut.first_pace
            ceiling = _Ceiling(cut.first_pace, now, self._sent) if cut.first_pace < math.inf else None
        self._ceiling = ceiling

    def told(self, quota: Quota, tokens: int, now: float) -> None:
        """Slow down before the provider refuses. `tokens` is what the latest request used."""
        allowed = min(quota.requests, quota.tokens / max(tokens, 1)) / self.workers
        if allowed < self.per_second(now):
            self._ceiling = _Ceiling(allowed, now, self._sent, 3.0, 5)

    def _is_stray(self, sent: Sent, now: float) -> bool:
        """A limit refuses unpaced requests several in a row."""
        latest = islice((each for each in reversed(self._log) if each.at <= sent.at), _PRESSURE)
        return self.per_second(now) == math.inf and not all(each.refused for each in latest)

    def _climbed(self, now: float) -> float:
        """1 is back at the ceiling."""
        if not (ceiling := self._ceiling):
            return math.inf
        by_time = (now - ceiling.since) / ceiling.climb_seconds
        return max(min(by_time, (self._sent - ceiling.sent_before) / ceiling.climb_requests), by_time / 5)

    def _lowered(self, refused: Sent, now: float) -> _Ceiling | None:
        pace, cut, seconds = self.per_second(now), self._cut, now - self._cut.at
        recent = takewhile(lambda each: each.at > refused.at - _look_back(pace), reversed(self._log))
        lately = sum(not each.refused and each.at < refused.at for each in recent) / _look_back(pace)
        # The limit was used up at the last cut and is now, so what passed meanwhile is its rate, whatever its window.
        taken = self._sent - cut.sent_before - cut.refusals
        was_pressed = cut.refusals >= max(_PRESSURE, taken / 20) and seconds < 2 * _MINUTE
        is_unbound = lately < pace * _FAR_BELOW < math.inf
        if was_pressed and taken / seconds < pace * _FAR_BELOW and (seconds > _SHORT_WINDOW or is_unbound):
            return _Ceiling(taken / seconds, now, self._sent, max(_CLIMB, 4 * seconds))  # a window shows excess late
        if pace == math.inf:  # a burst tells little, so this is soon put to the test
            return _Ceiling(lately, now, self._sent, 1.5, 5) if lately else None
        if is_unbound:  # it was refused far below the pace, so a lower one would change nothing
            return self._ceiling
        climb = max(_CLIMB, self._ceiling.climb_seconds) if self._ceiling else _CLIMB
        return _Ceiling(min(pace, lately), now, self._sent, climb)

    def _tokens_left(self, now: float) -> float:
        self._expire(now - _MINUTE)
        return (self.rate.tokens or 0) * _USED / self.workers - self._logged_tokens

    def _expire(self, before: float) -> None:
        while self._log and self._log[0].at <= before:
            self._logged_tokens -= self._log.popleft().tokens


def _look_back(pace: float) -> float:
    return min(max(1.0, 10 / pace), _MINUTE)
