"""The keys for schedules, heartbeats and alerts."""

import re
import time
from datetime import tzinfo
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from swarm.config.base import Folded, InvalidValue, Name, Positive, Seconds, Section, UserName, Zone
from swarm.config.queueing import Queueing, TaskBudget
from swarm.config.targets import Targets
from swarm.core.timetable import Cron, Every, Once, Timetable, local, parse_cron, parse_instant, parse_zone

_INTERVALS = 0.1, 3650 * 86_400
_HEARTBEAT_SECONDS = 1800
_CLOCK = r"\s*([01]?\d|2[0-3]|24(?!:(?!00)))(?::([0-5]\d))?\s*"


def _interval(seconds: float) -> float:
    if not _INTERVALS[0] <= seconds <= _INTERVALS[1]:
        raise ValueError("must be between 100ms and 3650d")
    return round(seconds, 3)


def _minutes_of(hours: str) -> tuple[int, int]:
    """The start and end of a span such as `22:00-06:00`, in minutes since midnight."""
    if not (match := re.fullmatch(f"{_CLOCK}[-–]{_CLOCK}", hours)):
        raise ValueError("write two times of a 24-hour clock, such as 08:00-22:00, or 22:00-06:00 across midnight")
    start, end = (int(match[group]) * 60 + int(match[group + 1] or 0) for group in (1, 3))
    if start % 1440 == end or start == end:
        raise ValueError("starts when it ends. Leave it out to be active all day")
    return start, end


def _hours(hours: str) -> str:
    _minutes_of(hours)
    return hours


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty. Write what the agent is to do")
    return text


def _hyphened(value: Any) -> Any:
    return re.sub(r"[_ ]", "-", value.strip().lower()) if isinstance(value, str) else value


Interval = Annotated[Seconds, AfterValidator(_interval)]


class Failures(Section):
    after: Positive = 3
    """Failed or exhausted runs in a row at which the schedule sends an alert and starts to back off."""
    backoff: Seconds = 300
    """The first back-off. It doubles with each further failure."""
    longest: Seconds = 6 * 3600
    """The longest back-off."""


class Timed(Queueing):
    """What schedules and heartbeats share."""

    user: UserName | None = None
    """On whose behalf it runs. By default the user to whose private chat it delivers, or else the owner."""
    cron: Annotated[str, AfterValidator(parse_cron)] | None = None
    """Five cron fields, or a shorthand such as `@daily`."""
    every: Interval | None = None
    """An interval such as `30m`, counted from when the daemon first sees the schedule."""
    at: str | None = None
    """One ISO time, such as `2030-03-14T09:00`."""
    timezone: Zone | None = None
    """An IANA time zone. By default its user's, its agent's or the top-level one."""
    missed: Annotated[Literal["catch-up", "skip"], BeforeValidator(_hyphened)] = "catch-up"
    """For times that passed while no daemon was up: `catch-up` makes one run, and `skip` none."""
    overlap: Annotated[Literal["skip", "queue", "replace"], Folded] = "skip"
    """What happens when a run is due and an earlier one has not ended."""
    max_queued: Positive = 10
    """Runs that may wait behind the one at work. Further slots are skipped."""
    model: str | None = None
    """A name under `models`. By default the agent's."""
    budget: TaskBudget = Field(default_factory=TaskBudget)
    """Caps on each run, which can only lower the agent's own."""
    deliver: Targets = Field(default_factory=list)
    """Where each result goes, unless it is silent."""
    failures: Failures = Field(default_factory=Failures)
    """When runs that fail in a row raise an alert, and how the schedule backs off."""
    history: Positive = 1000
    """Ticks that `swarm schedule history` keeps."""

    @property
    def zone(self) -> tzinfo | None:
        return parse_zone(self.timezone)

    @property
    def interval(self) -> float:
        return self.every or _HEARTBEAT_SECONDS

    @property
    def timetable(self) -> Timetable:
        if self.cron is not None:
            return Cron(self.cron, self.zone)
        if self.at is not None:
            return Once(parse_instant(self.at, self.zone))
        return Every(self.interval)

    @model_validator(mode="after")
    def _check_timing(self) -> Self:
        given = [key for key in ("cron", "every", "at") if getattr(self, key) is not None]
        if len(given) > 1:
            raise InvalidValue((given[1],), f"there is also `{given[0]}`. Keep one of `cron`, `every` and `at`")
        try:
            timetable = self.timetable
        except ValueError as error:
            raise InvalidValue(("at",), str(error)) from None
        if self.cron and timetable.after(time.time()) is None:
            raise InvalidValue(("cron",), "can never fire: the clocks skip every time that fits it. Change its hour")
        return self


class Schedule(Timed):
    agent: str | None = None
    """The agent that does the work. By default `main`, or the only one."""
    prompt: Annotated[str, AfterValidator(_not_blank)]
    """The task."""

    @model_validator(mode="after")
    def _check_timed(self) -> Self:
        if self.cron is None and self.every is None and self.at is None:
            raise ValueError("needs a time: one of `cron`, `every` and `at`")
        return self


class Heartbeat(Timed):
    """Without `cron`, `every` or `at`, it beats every 30 minutes."""

    prompt: str | None = None
    """The checklist. By default `HEARTBEAT.md` in the workspace."""
    active_hours: Annotated[str, AfterValidator(_hours)] | None = None
    """When the heartbeat may run, such as `08:00-22:00` or `22:00-06:00`. By default always."""
    check: str | None = None
    """A shell command that runs first. Exit status 1, or the same output as last time, means nothing changed."""
    check_timeout: Seconds = 60
    """How long `check` may take."""
    max_chars: Positive = Field(20_000, le=100_000)
    """Characters of the checklist, and of the output of `check`, that the model is shown."""
    note_chars: Positive = Field(1000, le=10_000)
    """Characters of its last report that the model is reminded of."""

    def is_active(self, instant: float) -> bool:
        return not self.minutes_until_active(instant)

    def minutes_until_active(self, instant: float) -> int:
        """By the clock on the wall."""
        if self.active_hours is None:
            return 0
        start, end = _minutes_of(self.active_hours)
        clock = local(instant, self.zone)
        minute = clock.hour * 60 + clock.minute
        is_within = start <= minute < end if start < end else not end <= minute < start
        return 0 if is_within else (start - minute) % 1440


class ScheduleTool(Section):
    max_jobs: Positive = 20
    """Reminders and jobs that the agent may have at once, for all its users together."""
    min_interval: Seconds = 60
    """The shortest time between two slots of one job."""
    children: bool = False
    """Let child runs use the tool."""
    scheduled_runs: bool = False
    """Let the runs of schedules and heartbeats use the tool."""


class TopLevel(Section):
    timezone: Zone | None = None
    """The IANA time zone of the date that models are told, of schedules and of commands. By default the host's."""
    schedules: dict[Name, Schedule] = Field(default_factory=dict)
    """Schedules by name."""
    alerts: Targets = Field(default_factory=list)
    """Where alerts go, besides the log and `swarm status`."""


class PerAgent(Section):
    timezone: Zone | None = None
    """An IANA time zone in place of the top-level one. A user's own zone takes precedence."""
    heartbeat: Heartbeat | None = None
    """Wakes the agent to go through its checklist."""
    schedule: ScheduleTool = Field(default_factory=ScheduleTool)
    """Limits on the `schedule` tool."""
