"""How much the agents with daily or monthly caps ask for, from which a claim tells how many more runs would fit."""

from collections import Counter
from collections.abc import Sequence

from swarm.core.budget import Cap, Granted, Reached, Verdict, Wanted
from swarm.core.capacity import CapRoom

_MISSES = 3  # tasks in a row that do not fit, after which the rest are not tried


class Demand:
    def __init__(self) -> None:
        self.starting: dict[str, str] = {}  # claimed runs that have reserved nothing yet, with their agents
        self._latest: dict[str, Wanted] = {}
        self._misses = Counter[str]()

    def note(self, run: str, agent: str, wanted: Wanted, verdict: Verdict) -> None:
        self.starting.pop(run, None)
        self._latest[agent] = wanted
        if isinstance(verdict, Granted):
            del self._misses[agent]
        elif isinstance(verdict, Reached) and verdict.cap.is_agent_wide:
            self._misses[agent] += 1

    def room(self, agent: str, caps: Sequence[Cap]) -> CapRoom:
        starting = sum(each == agent for each in self.starting.values())
        return CapRoom(caps, self._latest.get(agent), starting, self._misses[agent] >= _MISSES)

    def reconsider(self) -> None:
        self._latest.clear()
        self._misses.clear()
