"""Searching the archive: bringing its index up to date, and presenting what is found."""

import re
from datetime import date, datetime, timedelta, tzinfo

from swarm.core.errors import Refused
from swarm.core.text import Json, excerpt, valid
from swarm.core.threads import in_own_thread
from swarm.features.memory import archive, words
from swarm.features.memory.archive import Archived, Hit, Within
from swarm.store import journal
from swarm.store.base import Store

_SNIPPET_CHARS = 400
_LEAD_CHARS = 100


async def catch_up(store: Store) -> None:
    """Index all that the journal holds now, in batches between which runs commit their steps."""
    if await store.read(archive.is_behind):
        last = await journal.settled(store)
        while (reached := await store.write(archive.index, last)) is None or reached < last:
            if reached is None:
                await store.barrier()


async def search(store: Store, query: str, within: Within, limit: int, context: int) -> list[Json]:
    """Hits, best first, each with a snippet and the messages around it."""
    return await describe(await find(store, query, within, limit, context), query)


async def find(store: Store, query: str, within: Within, limit: int, context: int) -> list[Hit]:
    await catch_up(store)
    return await store.read(archive.search, valid(query[: words.MAX_QUERY_CHARS]), within, limit, context)


async def describe(hits: list[Hit], query: str) -> list[Json]:
    return await in_own_thread(_described, hits, valid(query[: words.MAX_QUERY_CHARS]))


def _described(hits: list[Hit], query: str) -> list[Json]:
    needles = _needles(query)
    return [
        {name: getattr(hit.message, name) for name in ("session", "agent", "run", "at", "role")}
        | {"snippet": snippet(hit.message.text, needles), "partial": hit.partial}
        | {"before": _briefly(hit.before), "after": _briefly(hit.after)}
        for hit in hits
    ]


def snippet_for(text: str, query: str, size: int) -> str:
    return snippet(text, _needles(query), size)


def snippet(text: str, needles: list[str], size: int = _SNIPPET_CHARS) -> str:
    """The part of a message in which most of the needles lie, each weighed by its length."""
    if len(text) <= size:
        return excerpt(text, size)
    lower = text.lower()

    def worth(start: int) -> int:
        return sum(len(needle) for needle in needles if lower.find(needle, start, start + size) >= 0)

    places = (place for needle in needles for place in (lower.find(needle), lower.rfind(needle)) if place >= 0)
    start = max((max(0, place - _LEAD_CHARS) for place in places), key=worth, default=0)
    return "…" * bool(start) + excerpt(text[start:], size)


def _needles(query: str) -> list[str]:
    """What a query may look like in a message: itself, its words as written, and its clues."""
    from swarm.features.memory import questions

    clues = questions.read(query).clues
    written = [word for word in re.findall(r"\w+", query.lower()) if len(word) > 4][: words.MAX_TERMS]
    parts = (part for clue in clues for part in (clue.phrase.replace(" ", ""), *clue.phrase.split(), clue.root))
    return list(filter(None, dict.fromkeys([query.strip().lower(), *written, *parts])))


def parse_bound(name: str, text: str | None, zone: tzinfo | None) -> float | None:
    """The bound `since` or `until`, from an ISO date or time. Both include a day that stands alone."""
    if not text:
        return None
    try:
        if len(text := text.strip()) > len("2026-01-31"):
            moment = datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
        day = date.fromisoformat(text) + timedelta(days=name == "until")
        return datetime(day.year, day.month, day.day, tzinfo=zone).timestamp()
    except (ValueError, OverflowError):
        raise Refused(f"{name}: {text[:50]!r} is not a date. Write 2026-01-31 or 2026-01-31T09:00.") from None


def as_text(hits: list[Json], zone: tzinfo | None) -> str:
    blocks = ["No message has all the words. These have some."] if hits and hits[0]["partial"] else []
    for hit in hits:
        when = f"{datetime.fromtimestamp(hit['at']).astimezone(zone):%Y-%m-%d %H:%M %Z}"
        before, after = ([f"  {said['role']}: {said['text']}" for said in hit[side]] for side in ("before", "after"))
        head = f"{when}  agent {hit['agent']}  session {hit['session']}" + (hit["run"] and f"  run {hit['run']}")
        blocks.append("\n".join([head, *before, f"> {hit['role']}: {hit['snippet']}", *after]))
    return "\n\n".join(blocks)


def _briefly(messages: list[Archived]) -> list[dict[str, str]]:
    return [{"role": said.role, "text": excerpt(said.text, _SNIPPET_CHARS)} for said in messages]
