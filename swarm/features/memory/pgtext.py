"""Full-text search on PostgreSQL, which finds what FTS5 finds.

`tsvector` would not do: its parser follows the server's locale, and it forgets where words stand in a long text. So
a message is kept as its stems. A GIN index finds the messages that hold a phrase's stems, and the text their order.
"""

import math
import unicodedata
from collections.abc import Sequence

from swarm.features.memory.conditions import Condition, all_of
from swarm.store.base import Row, Tx

_STEMS = "string_to_array(btrim(words), '  ')"  # as the indexes have them
_BEGINNINGS = r"string_to_array(btrim(regexp_replace(words, '([^ ]{4})[^ ]+', '\1', 'g')), '  ')"
_WORD_BYTES = 6  # of a usual stem with its spaces
_LONGEST_WORD = 200  # a key of the index must fit in a third of a page
_K1, _B = 1.2, 0.75  # BM25's, as in FTS5


class _Folding(dict[int, str]):
    """For `str.translate`: Latin letters lose their accents, and what is not part of a word becomes a space."""

    def __missing__(self, code: int) -> str:
        kind, base = unicodedata.category(chr(code)), unicodedata.normalize("NFD", chr(code))[0]
        if kind[0] not in "LNM" and kind != "Co":
            folded = " "
        else:
            folded = base if base.isascii() else "" if "\u0300" <= base <= "\u036f" else chr(code)
        return self.setdefault(code, folded)


async def stemmed(tx: Tx, texts: Sequence[str]) -> list[list[str]]:
    folding = _Folding()
    split = [[word[:_LONGEST_WORD] for word in text.translate(folding).split()] for text in texts]
    english = [word for word in set().union(*split) if word.isascii() and word.isalpha()]
    rows = await tx.all("SELECT word, (ts_lexize('english_stem', word))[1] FROM unnest(?::text[]) word", english)
    stems = {word: stem for word, stem in rows if stem}  # the commonest words have none, and stay as they are
    return [[stems.get(word, word) for word in words] for words in split]


def joined(stems: list[str]) -> str:
    return f" {'  '.join(stems)} "


def holds(stems: list[str]) -> Condition:
    if not stems:
        return Condition("FALSE")
    return Condition(f"({_STEMS} @> ?::text[] AND strpos(words, ?) > 0)", (stems, joined(stems)))


def holds_beginning(root: str) -> Condition:
    return Condition(f"({_BEGINNINGS} @> ?::text[] AND strpos(words, ?) > 0)", ([root[:4]], f" {root}"))


async def keep_to_the_index(tx: Tx) -> None:
    """The planner does not know what taking a text apart costs. `rowid + 0`, in a query, has the same purpose."""
    await tx.value("SELECT set_config('enable_seqscan', 'off', true)")


async def holders(tx: Tx, match: Condition, visible: Condition, most: int) -> list[tuple[int, float, int]]:
    sql = f"""SELECT a.id, a.at, size
              FROM (SELECT rowid + 0 AS id, octet_length(words) AS size FROM archive_words WHERE {match.sql}) found
              JOIN archive a ON a.id = found.id WHERE {visible.sql} ORDER BY found.id DESC LIMIT {most}"""
    return [(id, at, size // _WORD_BYTES) for id, at, size in await tx.all(sql, *match.values, *visible.values)]


async def ranked(tx: Tx, phrases: list[str], visible: Condition, most: int) -> list[int]:
    """The ids of the `most` newest messages that hold every phrase, best first."""
    if not (wanted := [stems for stems in await stemmed(tx, phrases) if stems]):
        return []
    match = all_of([holds(stems) for stems in wanted])
    sql = f"""SELECT id, octet_length(words), ARRAY(
                  SELECT (octet_length(words) - octet_length(replace(words, phrase, ''))) / octet_length(phrase)
                  FROM unnest(?::text[]) phrase
              ) FROM (
                  SELECT a.id, words FROM (SELECT rowid + 0 AS id, words FROM archive_words WHERE {match.sql}) found
                  JOIN archive a ON a.id = found.id WHERE {visible.sql} ORDER BY found.id DESC LIMIT {most}
              ) newest"""
    rows = await tx.all(sql, [joined(stems) for stems in wanted], *match.values, *visible.values)
    return _by_bm25(rows) if rows else []


def _by_bm25(matches: Sequence[Row]) -> list[int]:
    """From each match's id, length and count of each phrase. What is rare or long is judged among the matches."""
    usual = sum(length for _, length, _ in matches) / len(matches)
    holders = [sum(map(bool, column)) for column in zip(*(counts for _, _, counts in matches), strict=True)]
    weights = [math.log(1 + (len(matches) - number + 0.5) / (number + 0.5)) for number in holders]

    def score(length: int, counts: list[int]) -> float:
        damping = _K1 * (1 - _B + _B * length / usual)
        return sum(weight * count / (count + damping) for weight, count in zip(weights, counts, strict=True))

    return [id for _, id in sorted(((score(length, counts), id) for id, length, counts in matches), reverse=True)]
