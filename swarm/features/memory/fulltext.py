"""The full-text index over the archive, and all the SQL that is particular to FTS5."""

from collections.abc import Sequence

from swarm.features.memory import pgtext
from swarm.features.memory.conditions import Condition
from swarm.store.base import Tx

RANKED = 5000  # scoring costs time for each match, so only the newest of very many compete
_SAMPLE = 2000  # matches that are counted. How many more there are follows from how close together these lie


async def add(tx: Tx, messages: Sequence[tuple[int, str]]) -> None:
    if tx.dialect == "postgres":
        stems = await pgtext.stemmed(tx, [text for _, text in messages])
        messages = [(id, pgtext.joined(own)) for (id, _), own in zip(messages, stems, strict=True)]
    await tx.many("INSERT INTO archive_words (rowid, words) VALUES (?, ?)", messages)


async def forget(tx: Tx, session: int) -> None:
    await tx.run("DELETE FROM archive_words WHERE rowid IN (SELECT id FROM archive WHERE session = ?)", session)


async def purge(tx: Tx) -> None:
    """FTS5 keeps the words of deleted messages until it merges its segments."""
    if tx.dialect == "sqlite":
        await tx.run("INSERT INTO archive_words (archive_words) VALUES ('optimize')")


async def prepare(tx: Tx) -> None:
    """Begin a search."""
    if tx.dialect == "postgres":
        await pgtext.keep_to_the_index(tx)


async def phrases(tx: Tx, texts: Sequence[str]) -> list[Condition]:
    """For each text, a *match*: the condition, in the index's own language, that a message holds it."""
    if tx.dialect == "postgres":
        return [pgtext.holds(stems) for stems in await pgtext.stemmed(tx, texts)]
    return [Condition(_quoted(text)) for text in texts]


async def beginnings(tx: Tx, roots: Sequence[str]) -> list[Condition]:
    """For each root, the match of the words that begin with it."""
    if tx.dialect == "postgres":
        return [pgtext.holds_beginning("".join(stems)) for stems in await pgtext.stemmed(tx, roots)]
    return [Condition(_quoted(root) + "*") for root in roots]


async def count(tx: Tx, match: Condition | None) -> float:
    """About how many messages match, or how many there are."""
    if match is None:
        sample = Condition("SELECT id FROM archive ORDER BY id DESC")
    elif tx.dialect == "postgres":
        sample = Condition(f"SELECT rowid AS id FROM archive_words WHERE {match.sql}", match.values)
    else:
        sample = Condition("SELECT rowid AS id FROM archive_words(?)", (match.sql,))
    sql = f"""SELECT count(*), max(id) - min(id), (SELECT max(id) FROM archive) - (SELECT min(id) FROM archive)
              FROM ({sample.sql} LIMIT {_SAMPLE}) sample"""
    ((found, span, whole),) = await tx.all(sql, *sample.values)
    return float(found if found < _SAMPLE else found * whole / span)


async def holders(tx: Tx, match: Condition, visible: Condition, most: int) -> list[tuple[int, float, int]]:
    """The newest messages that match: the id, time and number of words of each."""
    if tx.dialect == "postgres":
        return await pgtext.holders(tx, match, visible, most)
    sql = f"""SELECT a.id, a.at, size.sz FROM archive_words(?) found CROSS JOIN archive a ON a.id = found.rowid
              CROSS JOIN archive_words_docsize size ON size.id = a.id
              WHERE {visible.sql} ORDER BY found.rowid DESC LIMIT {most}"""
    return [(id, at, _varint(size)) for id, at, size in await tx.all(sql, match.sql, *visible.values)]


async def best(tx: Tx, texts: list[str], visible: Condition, limit: int) -> list[int]:
    """The ids of the best messages that hold every one of the texts, by BM25."""
    if tx.dialect == "postgres":
        return (await pgtext.ranked(tx, texts, visible, RANKED))[:limit]
    sql = f"""SELECT id FROM (
                  SELECT a.id, bm25(archive_words) AS score
                  FROM archive_words CROSS JOIN archive a ON a.id = archive_words.rowid
                  WHERE archive_words MATCH ? AND {visible.sql} ORDER BY archive_words.rowid DESC LIMIT {RANKED}
              ) ORDER BY score, id DESC LIMIT ?"""
    return [row[0] for row in await tx.all(sql, " AND ".join(map(_quoted, texts)), *visible.values, limit)]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _varint(data: bytes) -> int:
    """A number as FTS5 stores it: seven bits in each byte."""
    number = 0
    for byte in data:
        number = number << 7 | byte & 0x7F
    return number
