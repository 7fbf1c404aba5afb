"""A query read as a question: which of its parts point to the answer."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from swarm.features.memory import words
from swarm.features.memory.languages import FUNCTION_WORDS, UNSPACED_FUNCTION_WORDS
from swarm.features.memory.periods import Period, periods

_SHORTEST_ROOT = 4  # PostgreSQL indexes this many first letters of each word
_LONGEST_ENDING = 3
_LONGEST_ROOT = 6
_MOST_CLUES = 48
_SINGLE_CHARACTER = 0.5
_THAI_AND_KIN = "[\u0e00-\u109f\u1780-\u17ff]"  # these are written in letters, of which two say too little
# `host-01`, `4471`, `max_hits`, `a.txt`, `ann@example.com` and `getUser`, but not `3rd`, `2026` or `e.g.`
_IDENTIFIER = re.compile(
    r"(?!\d\d?(st|nd|rd|th|er)?$|(19|20)\d\d$)(?=.{3}).*\d|.*(\w_\w|\w\w[./@:]+\w\w|[a-z]{2}[A-Z][a-z])"
)


class Clue(NamedTuple):
    phrase: str
    root: str = ""  # how the word's other forms begin
    weight: float = 1.0
    is_identifier: bool = False


@dataclass(frozen=True, slots=True)
class Question:
    clues: list[Clue]
    periods: list[Period]
    is_sentence: bool  # and not a list of keywords


def read(query: str) -> Question:
    text = words.normalized(query)
    clues = list({clue.phrase: clue for clue in _clues(text)}.values())
    said = {words.folded(clue.phrase) for clue in clues}
    language = max(FUNCTION_WORDS, key=lambda listed: len(listed & said))  # `war` and `die` matter in English
    telling = [clue for clue in clues if words.folded(clue.phrase) not in language]
    is_sentence = len(clues) > 2 and (len(telling) < len(clues) or text.rstrip().endswith(("?", "؟")))
    kept = sorted(telling or clues, key=lambda clue: (not clue.is_identifier, -clue.weight))[:_MOST_CLUES]
    return Question(kept, periods(query), is_sentence)


def _clues(text: str) -> Iterator[Clue]:
    for index, part in enumerate(re.split(f"([{words.UNSPACED}]+)", text)):
        if index % 2:
            for run in re.split("|".join(UNSPACED_FUNCTION_WORDS), part):
                yield from _of_unspaced(run)
        else:
            for written in re.split(r"[\s'’,;、。]+", part):
                yield from _of_word(written)


def _of_unspaced(run: str) -> Iterator[Clue]:
    """Nothing says where its words end, so each few characters stand for one."""
    size = 3 if re.match(_THAI_AND_KIN, run) else 2
    for start in range(len(run) - size + 1):
        yield Clue(" ".join(run[start : start + size]))
    for character in re.findall("[\u3400-\u9fff\uac00-\ud7af]", run):
        yield Clue(character, weight=_SINGLE_CHARACTER)


def _of_word(written: str) -> Iterator[Clue]:
    parts = "".join(each if unicodedata.category(each)[0] in "LNM" else " " for each in words.spaced(written)).split()
    if parts and _IDENTIFIER.match(re.sub(r"^\W+|\W+$", "", written)):
        yield Clue(" ".join(parts), is_identifier=not periods(written))
        return
    if len(parts) > 1:
        yield Clue(" ".join(parts), weight=0.5)
    for part in parts:
        has_forms = len(part) >= _SHORTEST_ROOT and not re.search(r"\d", part)
        yield Clue(part, part[: min(_LONGEST_ROOT, max(_SHORTEST_ROOT, len(part) - _LONGEST_ENDING))] * has_forms)
