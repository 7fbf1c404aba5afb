"""Whose turn it is. Runs wait in lines, and this decides between the lines' first runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

# Once higher priorities have passed a line for this long, at most so many of their runs go before each of its own.
PATIENCE_SECONDS = 60.0
MOST_PASSES = 9


class Ready(IntEnum):
    """How a run came to be claimable. The values are stored."""

    WOKEN = 0  # it may have work to do without its model, or a person to tell why it cannot
    NEW = 1
    QUARANTINED = 2
    PARKED = 3  # it has begun, and needs a model call next


class Line(NamedTuple):
    """Runs that need the same things and have the same priority, so that only the first need be looked at."""

    ready: int
    placed: int  # 1 if they need no room under their agent's `concurrent`
    agent: str
    model: str  # empty for the agent's own
    priority: int

    @property
    def needs_model(self) -> bool:
        return self.ready in (Ready.NEW, Ready.PARKED)

    @property
    def key(self) -> str:
        return " ".join(map(str, self))


class Passed(NamedTuple):
    since: float
    times: int
    by: int  # the highest priority that did


@dataclass(slots=True)
class Turns:
    agents: list[str] = field(default_factory=list)  # the latest served last
    passed: dict[str, Passed] = field(default_factory=dict)  # by line

    def choose(self, firsts: Mapping[Line, int], now: float) -> Line:
        """Take the next turn. `firsts` has each line that could go, with the sequence number of its first run."""
        chosen = min(firsts, key=lambda line: self._rank(line, firsts[line], now))
        self.agents = [*(agent for agent in self.agents if agent != chosen.agent), chosen.agent]
        if chosen.priority == max(line.priority for line in firsts):
            self.passed.pop(chosen.key, None)
            for line in firsts:
                if line.priority < chosen.priority:
                    since, times, by = self.passed.get(line.key) or (now, 0, chosen.priority)
                    self.passed[line.key] = Passed(min(since, now), times + 1, max(by, chosen.priority))
        else:
            for key in self.passed.keys() & {line.key for line in firsts}:
                self.passed[key] = self.passed[key]._replace(times=0)
        return chosen

    def _rank(self, line: Line, seq: int, now: float) -> tuple[float, ...]:
        passed = self.passed.get(line.key)
        if passed and passed.times >= MOST_PASSES and now - passed.since >= PATIENCE_SECONDS:
            return -passed.by - 0.5, seq
        last_served = self.agents.index(line.agent) if line.agent in self.agents else -1
        return -line.priority, line.ready == Ready.NEW, last_served, seq
