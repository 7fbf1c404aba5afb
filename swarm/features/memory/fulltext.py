"""The full-text index over the archive, and all the SQL that is particular to FTS5."""

from collections.abc import Sequence

from swarm.features.memory import pgtext
from swarm.store.base import Tx

RANKED = 5000  # scoring costs time for each match, so only the newest of very many compete


async def add(tx: Tx, messages: Sequence[tuple[int, str]]) -> None:
    if tx.dialect == "postgres":
        stems = await pgtext.stemmed(tx, [text for _, text in messages])
        messages = [(id, pgtext.joined(own)) for (id, _), own in zip(messages, stems, strict=True)]
    await tx.many("INSERT INTO archive_words (rowid, words) VALUES (?, ?)", messages)


async def forget(tx: Tx, session: int) -> None:
    await tx.run("DELETE FROM archive_words WHERE rowid IN (SELECT id FROM archive WHERE session = ?)", session)


async def best(tx: Tx, phrases: list[str], where: str, values: list[object], limit: int, *, every: bool) -> list[int]:
    """The ids of the best messages that hold every phrase, or any. `where` is a condition on `archive a`."""
    if tx.dialect == "postgres":
        return (await pgtext.ranked(tx, phrases, where, values, RANKED, every=every))[:limit]
    quoted = ('"' + phrase.replace('"', '""') + '"' for phrase in phrases)
    sql = f"""SELECT id FROM (
                  SELECT a.id, bm25(archive_words) AS score
                  FROM archive_words CROSS JOIN archive a ON a.id = archive_words.rowid
                  WHERE archive_words MATCH ? AND {where} ORDER BY archive_words.rowid DESC LIMIT {RANKED}
              ) ORDER BY score, id DESC LIMIT ?"""
    rows = await tx.all(sql, (" AND " if every else " OR ").join(quoted), *values, limit)
    return [row[0] for row in rows]
