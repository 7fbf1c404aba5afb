"""What a tool returns to have its call wait."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

from swarm.config.base import parse_seconds
from swarm.core.errors import ToolError
from swarm.core.timetable import parse_instant

NAME = r"^[\w.:/@-]{1,128}$"
NAME_RULE = "A signal's name is 1 to 128 letters, digits or any of _ . : / @ -"
_LONGEST_YEARS = 10

Length = float | str | timedelta


@dataclass(frozen=True, slots=True)
class Sleep:
    """Wait for some `seconds`, which may be written like "3d", or `until` a time. The model then also reads `note`."""

    seconds: Length | None = None
    until: datetime | str | None = None
    note: str = ""

    def __post_init__(self) -> None:
        if (self.seconds is None) == (self.until is None):
            raise ToolError("Give either `seconds` or `until`.")
        _ = self.length, self.instant(None)

    @property
    def length(self) -> float | None:
        return None if self.seconds is None else _seconds(self.seconds)

    def instant(self, zone: tzinfo | None) -> float | None:
        """A time without an offset is read in `zone`."""
        try:
            return None if self.until is None else parse_instant(str(self.until), zone)
        except ValueError as error:
            raise ToolError(f"{error}.") from None


@dataclass(frozen=True, slots=True)
class WaitFor:
    """Wait for the signal `name`, for `timeout` at most. The model then reads `note`, and the signal's data."""

    name: str
    timeout: Length = "7d"
    note: str = ""

    def __post_init__(self) -> None:
        if not re.fullmatch(NAME, self.name):
            raise ToolError(f"{NAME_RULE}, and {self.name[:150]!r} is not.")
        _ = self.length

    @property
    def length(self) -> float:
        return _seconds(self.timeout)


def _seconds(length: Length) -> float:
    try:
        seconds = length.total_seconds() if isinstance(length, timedelta) else float(parse_seconds(length))
    except (ValueError, OverflowError) as error:
        raise ToolError(f"{error}.") from None
    if not 0 <= seconds <= _LONGEST_YEARS * 366 * 86_400:
        raise ToolError(f"A wait lasts from 0 seconds to {_LONGEST_YEARS} years.")
    return seconds
