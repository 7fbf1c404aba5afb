"""Long work shows in its chat as one line, which is edited as the work goes on."""

import asyncio
import logging
from typing import NamedTuple

from swarm.core.entries import Reply, decode
from swarm.core.text import counted, excerpt
from swarm.features.chat import queries
from swarm.features.chat.platforms.base import Platform
from swarm.store import journal, kv
from swarm.store.base import Row, Store, Tx, concurrent

log = logging.getLogger(__name__)

_SECONDS = 10  # for one post or edit


class Line(NamedTuple):
    chat: str
    text: str
    id: str | None = None  # the platform's, if it can be edited
    is_last: bool = False


async def show(store: Store, platform: Platform, bridge: str, after: float) -> bool:
    """Bring each line up to date, and say whether any is left. They are stored, so a restart edits the same ones."""
    shown = {run: Line(*line) for run, line in (await store.read(kv.get, _key(bridge)) or {}).items()}
    for run, line in (await store.read(_wanted, bridge, after, shown)).items():
        known = shown.get(run)
        if known and known.text == line.text:
            continue
        if not known:  # first, so that a post which fails or is cut short is not made again and again
            await store.write(_save, bridge, shown | {run: line}, retry=True)
        id = await _send(platform, line, known.id if known else None) if not known or known.id else None
        shown[run] = line._replace(id=known.id if known else id)
        if line.is_last:
            del shown[run]
        await store.write(_save, bridge, dict(shown), retry=True)
    return bool(shown)


async def _send(platform: Platform, line: Line, id: str | None) -> str | None:
    try:
        async with asyncio.timeout(_SECONDS):
            return await platform.show_progress(line.chat, line.text, id)
    except Exception as error:  # each platform's library has errors of its own, and the answer still comes
        log.info("Could not show progress in %s: %s", line.chat, type(error).__name__)
        return None


async def _wanted(tx: Tx, bridge: str, after: float, shown: dict[str, Line]) -> dict[str, Line]:
    lines = {}
    for run in await queries.awaited_runs(tx, bridge):
        is_long = after and run["started"] and tx.now - run["started"] >= after
        if run["id"] in shown or (is_long and queries.is_at_work(run) and not await _was_waiting(tx, run, after)):
            doing = await _doing(tx, run) if queries.is_at_work(run) else "Waiting"
            lines[run["id"]] = Line(run["address"].partition(":")[2], f"{doing} ({await _so_far(tx, run, tx.now)})")
    for id in shown.keys() - lines.keys():
        ended = await tx.one("SELECT * FROM runs WHERE id = ?", id)
        text = f"Worked: {await _so_far(tx, ended, ended['finished'] or tx.now)}." if ended else "Ended."
        lines[id] = Line(shown[id].chat, text, is_last=True)
    return lines


async def _was_waiting(tx: Tx, run: Row, after: float) -> bool:
    """Whether its time went on waiting for a person, who has only just answered."""
    released = await _latest(tx, run, "Released")
    return bool(run["unread"]) or bool(released and tx.now - released["at"] < after)


async def _latest(tx: Tx, run: Row, kind: str) -> Row | None:
    """The run's latest entry of a kind, if it is among the session's last few."""
    recent = "SELECT * FROM journal WHERE session = ? ORDER BY id DESC LIMIT 100"
    sql = f"SELECT at, kind, body FROM ({recent}) recent WHERE run = ? AND kind = ? ORDER BY id DESC LIMIT 1"
    return await tx.one(sql, await journal.session_id(tx, run["agent"], run["session"]), run["id"], kind)


async def _doing(tx: Tx, run: Row) -> str:
    """Only the names of tools: their arguments are not for everybody in a chat."""
    row = await _latest(tx, run, "Reply")
    if row and isinstance(reply := decode(row["kind"], row["body"]), Reply) and reply.calls:
        return f"Working: {excerpt(', '.join(dict.fromkeys(call.name for call in reply.calls)), 100)}"
    return "Working"


async def _so_far(tx: Tx, run: Row, now: float) -> str:
    steps = await tx.value("SELECT sum(iterations) FROM runs WHERE root = ?", run["id"])
    minutes = int(now - (run["started"] or now)) // 60
    return f"{counted(int(steps), 'step')}, {minutes or 'under 1'} min"


def _key(bridge: str) -> str:
    return f"chat:progress:{bridge}"


@concurrent(queries.TRACK)
async def _save(tx: Tx, bridge: str, lines: dict[str, Line]) -> None:
    await kv.put(tx, _key(bridge), {run: list(line) for run, line in lines.items()})
