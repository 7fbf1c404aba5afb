"""When a schedule fires. Instants are seconds since 1970, and a zone of `None` is the host's."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import takewhile

from swarm.core.text import counted

_DAY = 86_400
_UNITS = {"day": _DAY, "hour": 3600, "minute": 60, "second": 1}
_HORIZON_YEARS = 50
_YEARS = range(1971, 9000)
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LONG_NAMES = re.compile(
    r"\b((sun|mon|tues|wednes|thurs|fri|satur)day"
    r"|january|february|march|april|june|july|august|september|october|november|december)\b"
)
_RANGE_TO_SUNDAY = re.compile(r"\b([1-6]|mon|tue|wed|thu|fri|sat)-(sun|0)\b")


@dataclass(frozen=True, slots=True)
class Cron:
    """Five fields, as `parse_cron` gives them.

    cronsim matches the wall clock. The step from there to real time is taken here, as cronsim's own goes wrong
    where clocks move by half an hour or at midnight.
    """

    expression: str
    zone: tzinfo | None

    def after(self, instant: float) -> float | None:
        # Before clocks go back, the next slot may have an earlier time on the wall than the present has.
        offsets = {local(moment, self.zone).utcoffset() or timedelta() for moment in (instant, instant + _DAY)}
        utc = _wall(instant, UTC)
        firsts = [next((slot for slot in self._slots(utc + each) if slot > instant), None) for each in offsets]
        return min(filter(None, firsts), default=None)

    def _slots(self, start: datetime) -> Iterator[float]:
        from cronsim import CronSim

        follows_real_time = any(field.startswith("*") for field in self.expression.split()[:2])
        for wall in takewhile(lambda wall: wall.year <= start.year + _HORIZON_YEARS, CronSim(self.expression, start)):
            yield from _occurrences(wall, self.zone) if follows_real_time else [_first_from(wall, self.zone)]


@dataclass(frozen=True, slots=True)
class Every:
    seconds: float

    def after(self, instant: float) -> float:
        return round(instant + self.seconds, 3)


@dataclass(frozen=True, slots=True)
class Once:
    at: float

    def after(self, instant: float) -> float | None:
        return self.at if self.at > instant else None


Timetable = Cron | Every | Once


def slots(timetable: Timetable, after: float) -> Iterator[float]:
    slot = timetable.after(after)
    while slot is not None:
        yield slot
        slot = timetable.after(slot)


def first_slot(timetable: Timetable, now: float) -> float | None:
    """Where a new schedule starts. A one-off whose time has passed counts as missed."""
    return timetable.at if isinstance(timetable, Once) else timetable.after(now)


def latest_slot(timetable: Timetable, due: float, now: float) -> float:
    """The last slot from `due` up to `now`, found without a walk through all of a long downtime."""
    if isinstance(timetable, Every):
        return round(due + (now - due) // timetable.seconds * timetable.seconds, 3)
    span = 60.0
    while True:
        start = max(due, now - span)
        passed = list(takewhile(lambda slot: slot <= now, slots(timetable, start)))
        if passed or start == due:
            return max(passed, default=due)
        span *= 2


def local(instant: float, zone: tzinfo | None) -> datetime:
    return datetime.fromtimestamp(instant, UTC).astimezone(zone)


def iso(instant: float, zone: tzinfo | None) -> str:
    return local(instant, zone).isoformat(timespec="seconds")


def parse_cron(text: str) -> str:
    """An expression in the one spelling that `Cron` takes. Raises `ValueError` if it is wrong or can never fire."""
    from cronsim import CronSim, CronSimError

    written = " ".join(text.lower().split())
    fields = _LONG_NAMES.sub(lambda name: name[0][:3], _NICKNAMES.get(written, written)).split()
    if len(fields) != 5 or len(written) > 1000:
        raise ValueError(
            f"{text[:100]!r} is not a cron expression. Write five fields (minute, hour, day of month, month, "
            f"day of week) such as '0 9 * * mon', or one of {', '.join(_NICKNAMES)}"
        )
    expression = " ".join([*fields[:4], _RANGE_TO_SUNDAY.sub(r"\1-7", fields[4])])
    try:
        CronSim(" ".join([*fields[:3], "*", "*"]), datetime(2000, 1, 1))  # tells a bad day from one that never comes
        CronSim(" ".join(["* * *", *expression.split()[3:]]), datetime(2000, 1, 1))
    except (CronSimError, AssertionError, TypeError) as error:
        raise ValueError(
            f"{text[:100]!r} is not a cron expression: {str(error).lower() or 'bad step'}. "
            "The fields take 0-59, 0-23, 1-31, 1-12 or jan-dec, and 0-7 or sun-sat"
        ) from None
    try:
        next(CronSim(expression, datetime(2000, 1, 1)))
    except (CronSimError, StopIteration):
        raise ValueError(f"{text[:100]!r} can never fire: no date fits it. Change its day or month") from None
    return expression


def parse_zone(name: str | None) -> tzinfo | None:
    """A zone by its IANA name, in any case. Raises `ValueError`."""
    if name is None:
        return None
    from zoneinfo import ZoneInfo, available_timezones

    try:
        return ZoneInfo(name.strip())
    except (KeyError, ValueError, OSError):
        for known in available_timezones():
            if known.lower() == name.strip().lower():
                return ZoneInfo(known)
    raise ValueError(f"there is no time zone {name[:100]!r}. Write an IANA name, such as Europe/Berlin or UTC")


def parse_instant(text: str, zone: tzinfo | None) -> float:
    """An ISO time, which is read in `zone` unless it has an offset. Raises `ValueError`."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise ValueError(f"{text[:100]!r} is not an ISO time, such as 2030-03-14T09:00") from None
    if moment.year not in _YEARS:
        raise ValueError(f"{text!r} is not between the years {_YEARS[0]} and {_YEARS[-1]}")
    return moment.timestamp() if moment.tzinfo else _first_from(moment, zone)


def _wall(instant: float, zone: tzinfo | None) -> datetime:
    return datetime.fromtimestamp(instant, zone).replace(tzinfo=None)


def _occurrences(wall: datetime, zone: tzinfo | None) -> list[float]:
    """When the clock shows this: never in a skipped hour, and twice in a repeated one."""
    readings = {wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)}
    return sorted(instant for instant in readings if _wall(instant, zone) == wall)


def _first_from(wall: datetime, zone: tzinfo | None) -> float:
    """When the clock first shows this, or jumps over it."""
    while not (found := _occurrences(wall, zone)):
        wall += timedelta(minutes=1)
    return found[0]


def in_words(timing: str) -> str:
    """`every 1800s` as `every 30 minutes`. Any other timing stays as it is."""
    if found := re.fullmatch(r"every (\d+)s", timing):
        seconds = int(found[1])
        unit, length = next(each for each in _UNITS.items() if seconds % each[1] == 0)
        return f"every {unit if seconds == length else counted(seconds // length, unit)}"
    return timing
