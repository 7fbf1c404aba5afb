"""The entries of plans and graphs, and their fold."""

from dataclasses import dataclass, field
from typing import Any

from swarm.config.strategies import StrategyName
from swarm.core.conversation import Conversation, Fold, OpenCall
from swarm.core.entries import LEGACY_NOTES, Begun, Ended, Entry, FeatureEntry, Ordered, entry


@entry("Following")
class Following(FeatureEntry):
    """A run keeps the strategy that it began with, whatever a reload says. Without this entry it is `react`."""

    strategy: StrategyName


@entry("Planned")
class Planned(FeatureEntry):
    steps: list[dict[str, Any]]  # each with all that it waits for in `after`


@entry("PlanFailed")
class PlanFailed(FeatureEntry):
    pass


@entry("Position")
class Position(FeatureEntry):
    """Where a run stands in its graph. It is recorded in the step that starts the running nodes."""

    run: str
    due: list[str]
    running: list[str] = field(default_factory=list)
    ends: list[str] = field(default_factory=list)  # the nodes at which branches have ended
    visits: dict[str, int] = field(default_factory=dict)


LEGACY_NOTES["strategy"] = lambda _, name: Following(name)
LEGACY_NOTES["steps"] = lambda _, steps: Planned(steps)
LEGACY_NOTES["failed_plans"] = lambda *_: PlanFailed()
LEGACY_NOTES["graph"] = lambda _, position: Position(**position)


@dataclass(slots=True)
class Course:
    """What one run has ordered. It outlasts the run's resumptions."""

    calls: list[OpenCall] = field(default_factory=list)
    position: Position | None = None


class Steps(Fold, entries=[Following]):
    """The current run's strategy, and how far that has come."""

    def __init__(self, conversation: Conversation) -> None:
        super().__init__(conversation)
        self._courses: dict[str, Course] = {}  # by run, as one that stopped may be resumed after later ones
        self._begin()

    def _begin(self) -> None:
        begun = self.conversation.progress.begun
        self._run = begun.run if begun else ""
        self.strategy: StrategyName = "react"
        self.plan: list[dict[str, Any]] = []
        self.failed_plans = 0
        self.has_moved = False  # in its graph, since it began or resumed

    @property
    def course(self) -> Course:
        return self._courses.setdefault(self._run, Course())

    def apply(self, entry: Entry) -> None:
        match entry:
            case Begun():
                self._begin()
            case Following():
                self.strategy = entry.strategy
            case Planned():
                self.plan = entry.steps
            case PlanFailed():
                self.failed_plans += 1
            case Position():
                self.course.position, self.has_moved = entry, True
            case Ordered():
                self.course.calls += [self.conversation.turn[call.id] for call in entry.calls]
            case Ended(status="completed"):
                self._courses.pop(self._run, None)
