"""Ranking the messages that hold some of a question's words.

A word weighs by how rare it is. It counts for the message that holds it, and for less in the messages around that
one, as an answer seldom repeats what was asked. Both stores only say which messages hold a word, so they rank alike.
"""

import math
from dataclasses import dataclass, field
from datetime import datetime
from heapq import nlargest

from swarm.features.memory import fulltext
from swarm.features.memory.conditions import Condition, all_of, any_of
from swarm.features.memory.periods import Period
from swarm.features.memory.questions import Clue, Question
from swarm.store.base import Tx, marks

_CANDIDATES = 1000  # the rarest words bring in this many messages. The other words are looked for only in those
_FINALISTS = 40  # the best by their own words, whose surroundings are then read
_COMMON = 20_000  # a word in more messages than this, and in a twentieth of all, is not worth the time that it takes
_AROUND = (0.6, 0.7, 1.0, 0.5, 0.4)  # what a word counts in the two messages before a hit, in it, and in two after
_OTHER_FORM = 0.8
_DATE = 2.0  # a date counts as two words
_LONG = 100  # words. In a message that is longer, each counts for less
_YEARS = 10  # in which a date without a year is looked for


@dataclass(slots=True)
class _Term:
    """A clue's word, or the other forms of it."""

    clue: Clue
    match: Condition
    count: float  # of the messages that hold it
    weight: float


@dataclass(slots=True)
class _Candidate:
    at: float
    credit: dict[Clue, float] = field(default_factory=dict)
    identifiers: int = 0  # of the question's, which it holds
    timeliness: float = 0.0  # credit for the question's dates


async def best(tx: Tx, question: Question, visible: Condition, limit: int) -> list[int]:
    """The ids of the messages that best fit a question. Those that hold its identifiers come first."""
    total = await fulltext.count(tx, None)
    found = await _candidates(tx, await _terms(tx, question.clues, total), visible, total)
    for period in question.periods if found else ():
        _favour(period, list(found.values()))
    own = {id: (each.identifiers, sum(each.credit.values()) + each.timeliness, id) for id, each in found.items()}
    ranks = {}
    for ids in await _surroundings(tx, nlargest(max(_FINALISTS, limit), own, key=own.__getitem__), visible):
        nothing = _Candidate(0.0, timeliness=found[ids[len(ids) // 2]].timeliness)
        for start, id in enumerate(ids[2:-2]):
            if id in found or (id and question.is_sentence):
                around = [found.get(each, nothing) for each in ids[start : start + len(_AROUND)]]
                ranks[id] = around[2].identifiers, _score(around) + around[2].timeliness, id
    return nlargest(limit, ranks, key=ranks.__getitem__)


async def _terms(tx: Tx, clues: list[Clue], total: float) -> list[_Term]:
    """Those that occur: identifiers, and then the rarest first."""
    terms = []
    exact = await fulltext.phrases(tx, [clue.phrase for clue in clues])
    roots = await fulltext.beginnings(tx, [clue.root for clue in clues])
    for clue, word, root in zip(clues, exact, roots, strict=True):
        if count := await fulltext.count(tx, word):
            terms.append(_Term(clue, word, count, clue.weight * _rarity(count, total)))
        if clue.root and count < _CANDIDATES and count < (wider := await fulltext.count(tx, root)) < _CANDIDATES:
            terms.append(_Term(clue, root, wider, _OTHER_FORM * _rarity(wider, total)))
    return sorted(terms, key=lambda term: (not term.clue.is_identifier, term.count))


async def _candidates(tx: Tx, terms: list[_Term], visible: Condition, total: float) -> dict[int, _Candidate]:
    found: dict[int, _Candidate] = {}
    rarest: list[Condition] = []
    for term in terms:
        if found and term.count > max(_COMMON, total / 20):
            continue
        room = max(0, _CANDIDATES - len(found))
        holders = await fulltext.holders(tx, term.match, visible, room) if room else []
        if len(holders) == room and rarest:  # there are older ones
            holders += await fulltext.holders(tx, all_of([term.match, any_of(rarest)]), visible, _CANDIDATES)
        elif holders:
            rarest.append(term.match)
        for id, at, length in holders:
            candidate = found.get(id) or found.setdefault(id, _Candidate(at))
            if term.clue not in candidate.credit:
                candidate.credit[term.clue] = term.weight / (1 + math.log(max(1, length / _LONG)))
                candidate.identifiers += term.clue.is_identifier
    return found


def _favour(period: Period, candidates: list[_Candidate]) -> None:
    """Let a date count like words that the messages of that time hold."""
    last = datetime.fromtimestamp(max(each.at for each in candidates)).year
    spans = list(period.spans(range(last - _YEARS, last + 1)))
    within = [each for each in candidates if any(start <= each.at < end for start, end in spans)]
    for each in within:
        each.timeliness += _DATE * _rarity(len(within), len(candidates))


async def _surroundings(tx: Tx, ids: list[int], visible: Condition) -> list[list[int]]:
    """Each id between those of the four messages before it and the four after it, with 0 where there is none."""
    near = f"(SELECT a.id FROM archive a WHERE a.session = hit.session AND {visible.sql} AND a.id"
    before = [f"{near} < hit.id ORDER BY a.id DESC LIMIT 1 OFFSET {skipped})" for skipped in range(4)]
    after = [f"{near} > hit.id ORDER BY a.id LIMIT 1 OFFSET {skipped})" for skipped in range(4)]
    sql = f"SELECT {', '.join([*before[::-1], 'hit.id', *after])} FROM archive hit WHERE hit.id IN ({marks(ids)})"
    return [[id or 0 for id in row] for row in await tx.all(sql, *visible.values * 8, *ids)]


def _score(around: list[_Candidate]) -> float:
    """Each clue counts once, where it counts most."""
    credits: dict[Clue, float] = {}
    for share, candidate in zip(_AROUND, around, strict=True):
        for clue, credit in candidate.credit.items():
            credits[clue] = max(credits.get(clue, 0), share * credit)
    return sum(credits.values())


def _rarity(count: float, total: float) -> float:
    """BM25's inverse document frequency."""
    return math.log(1 + (max(0, total - count) + 0.5) / (count + 0.5))
