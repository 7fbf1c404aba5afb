"""Searching the archive: bringing its index up to date, and presenting what is found."""

import re
from datetime import date, datetime, timedelta

from swarm.core.errors import Refused
from swarm.core.text import Json, excerpt, valid
from swarm.features.memory import archive, words
from swarm.features.memory.archive import Archived, Within
from swarm.store.base import Store

_SNIPPET_CHARS = 400
_LEAD_CHARS = 100


async def catch_up(store: Store) -> None:
    """Index all that the journal holds now, in batches between which runs commit their steps."""
    if last := await store.read(archive.backlog):
        while (reached := await store.write(archive.index)) and reached < last:
            continue


async def search(store: Store, query: str, within: Within, limit: int, context: int) -> list[Json]:
    """Hits, best first, each with a snippet and the messages around it."""
    await catch_up(store)
    query = valid(query[: words.MAX_QUERY_CHARS])
    return [
        {name: getattr(hit.message, name) for name in ("session", "agent", "run", "at", "role")}
        | {"snippet": snippet(hit.message.text, query), "partial": hit.partial}
        | {"before": _briefly(hit.before), "after": _briefly(hit.after)}
        for hit in await store.read(archive.search, query, within, limit, context)
    ]


def snippet(text: str, query: str) -> str:
    """The part of a message around the query, or else around the longest of its words that occurs."""
    parts = sorted(re.findall(r"\w+", query), key=len, reverse=True)[: words.MAX_TERMS]
    pairs = [term.replace(" ", "") for term in words.loose_terms(query)]
    needles = [query.strip(), *parts, *(part[:5] for part in parts), *pairs]
    folded = text.lower()
    place = next((found for needle in needles if (found := folded.find(needle.lower())) >= 0), 0)
    start = max(0, place - _LEAD_CHARS) if len(text) > _SNIPPET_CHARS else 0
    return "…" * bool(start) + excerpt(text[start:], _SNIPPET_CHARS)


def parse_bound(name: str, text: str | None) -> float | None:
    """The bound `since` or `until`, from an ISO date or time. Both include a day that stands alone."""
    if not text:
        return None
    try:
        if len(text := text.strip()) > len("2026-01-31"):
            return datetime.fromisoformat(text).timestamp()
        day = date.fromisoformat(text) + timedelta(days=name == "until")
        return datetime(day.year, day.month, day.day).timestamp()
    except (ValueError, OverflowError):
        raise Refused(f"{name}: {text[:50]!r} is not a date. Write 2026-01-31 or 2026-01-31T09:00.") from None


def as_text(hits: list[Json]) -> str:
    blocks = ["No message has all the words. These have some."] if hits and hits[0]["partial"] else []
    for hit in hits:
        when = f"{datetime.fromtimestamp(hit['at']):%Y-%m-%d %H:%M}"
        before, after = ([f"  {said['role']}: {said['text']}" for said in hit[side]] for side in ("before", "after"))
        head = f"{when}  agent {hit['agent']}  session {hit['session']}  run {hit['run']}"
        blocks.append("\n".join([head, *before, f"> {hit['role']}: {hit['snippet']}", *after]))
    return "\n\n".join(blocks)


def _briefly(messages: list[Archived]) -> list[dict[str, str]]:
    return [{"role": said.role, "text": excerpt(said.text, _SNIPPET_CHARS)} for said in messages]
