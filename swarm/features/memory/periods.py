"""The dates that a question names: `2026-06-03`, `3 June`, `im Juni 2026`, `2026年6月3日`, `in 2026`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from swarm.features.memory.languages import MONTHS
from swarm.features.memory.words import folded

_MOST = 4
_TOLD_WITHIN = timedelta(days=3)  # what happened on a day is often told in the days after it
_YEAR, _MONTH, _DAY = r"(?P<year>(?:19|20)\d\d)", r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
_NAME = f"(?P<month>{'|'.join(MONTHS)})"
_ORDINAL, _OF = r"(?:st|nd|rd|th|er|\.)?", r"\.?,? (?:of |de )?"
_START, _END = r"(?<![a-z\d_/-])(?<!\d\.)", r"(?![\d_/-]|\.\d|[a-z])"
_FORMS = [
    rf"{_START}{_YEAR}[-/]{_MONTH}(?:[-/]{_DAY})?{_END}",
    rf"{_START}{_DAY}\.{_MONTH}\.{_YEAR}{_END}",
    rf"(?:{_YEAR} ?[年년] ?)?(?<!\d){_MONTH} ?[月월](?: ?{_DAY} ?[日号일])?",
    rf"{_START}{_DAY}{_ORDINAL} (?:of |de )?{_NAME}\b(?:{_OF}{_YEAR}{_END})?",
    rf"\b{_NAME}\.? {_DAY}{_ORDINAL}{_END}(?:{_OF}{_YEAR}{_END})?",
    rf"\b{_NAME}{_OF}{_YEAR}{_END}",
    rf"\b(?:in|im|en|em|[ai](?! may| march)|w|в|of|last|during) {_NAME}\b",  # alone, `may` and `march` are other words
    rf"{_START}{_YEAR}{_END}",
]

Span = tuple[float, float]


class Period(NamedTuple):
    year: int | None = None
    month: int | None = None
    day: int | None = None

    def spans(self, years: range) -> Iterator[Span]:
        """When it was, or was told of. Without a year of its own, it is in each of `years`."""
        for year in [self.year] if self.year else years:
            with suppress(ValueError):  # no such day
                start = datetime(year, self.month or 1, self.day or 1)
                if self.day:
                    end = start + timedelta(days=1)
                else:
                    end = (start + timedelta(days=31 if self.month else 366)).replace(day=1)
                yield start.timestamp(), (end + _TOLD_WITHIN).timestamp()


def periods(question: str) -> list[Period]:
    found, text = [], " ".join(folded(question).split())
    for form in _FORMS:
        for match in re.finditer(form, text):
            parts = {name: MONTHS.get(part) or int(part) for name, part in match.groupdict().items() if part}
            found.append(Period(**parts))
        text = re.sub(form, "|", text)
    return list(dict.fromkeys(found))[:_MOST]
