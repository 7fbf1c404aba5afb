"""What bridges store: which messages were seen, users' rate limits, and the runs of a chat's session."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from swarm.core.entries import Entry, decode
from swarm.core.waits import Wait
from swarm.store import journal, kv, outbox, results
from swarm.store.base import Row, Tx, concurrent, within_tree
from swarm.store.outbox import Destination

if TYPE_CHECKING:
    from swarm.config.root import Config

LANE = "chat"
TRACK = "chats"
DEFERRED_LANE = "chat_files"  # messages that wait for their files or a look-up, or behind one that does
TERMINAL_LANE = "terminal"  # its addresses are agents
_MARK_SECONDS = 30 * 86_400  # far longer than any platform goes on repeating a message
_ORPHAN_SECONDS = 7 * 86_400


def destination(bridge: str, chat: str) -> Destination:
    return Destination(LANE, f"{bridge}:{chat}")


def room_key(address: str) -> str:
    """To lock what is stored about a chat and its threads: its posts, and which requests it has been shown."""
    return f"room {address.partition('/')[0]}"


async def tell(tx: Tx, bridge: str, chat: str, text: str) -> None:
    """Say something that is for the user alone, such as the reply to a command. The agent is not told."""
    await outbox.add(tx, destination(bridge, chat), "notice", text.encode())


async def acknowledge(tx: Tx, bridge: str, chat: str, id: str) -> None:
    await outbox.add(tx, destination(bridge, chat), "acknowledgement", id.encode())


@within_tree
async def explain_wait(tx: Tx, root: str, cause: str, text: str) -> None:
    """Tell a person who waits in a chat why the answer will be late, once for each cause."""
    run = await results.find(tx, root)
    id = f"wait:{root}:{run['resumes']}:{cause}"
    for address in await listening_chats(tx, root):
        bridge, _, chat = address.partition(":")
        if not await is_marked(tx, bridge, id):
            await mark(tx, bridge, id)
            await tell(tx, bridge, chat, text)


async def defer(tx: Tx, bridge: str, chat: str, message: bytes) -> None:
    await outbox.add(tx, Destination(DEFERRED_LANE, f"{bridge}:{chat}"), "message", message)


async def has_deferred(tx: Tx, bridge: str, chat: str) -> bool:
    return bool(
        await tx.value("SELECT 1 FROM outbox WHERE lane = ? AND address = ?", DEFERRED_LANE, f"{bridge}:{chat}")
    )


async def drop_deferred(tx: Tx, bridge: str, chat: str) -> bool:
    return bool(await tx.run("DELETE FROM outbox WHERE lane = ? AND address = ?", DEFERRED_LANE, f"{bridge}:{chat}"))


async def take_deferred(tx: Tx, id: int) -> bool:
    """False if that message is no longer deferred."""
    return bool(await tx.run("DELETE FROM outbox WHERE id = ?", id))


async def drop_orphans(tx: Tx, bridges: Sequence[str]) -> None:
    """Messages wait a week for a bridge that has left the configuration."""
    sql = "SELECT id, address FROM outbox WHERE lane IN (?, ?) AND created < ?"
    for id, address in await tx.all(sql, LANE, DEFERRED_LANE, tx.now - _ORPHAN_SECONDS):
        if address.partition(":")[0] not in bridges:
            await outbox.remove(tx, [id])
            await kv.forget(tx, progress_key(id))


def progress_key(id: int) -> str:
    """The kv key that says how far an outbox message has been sent."""
    return f"chat:letter:{id}"


def thread_key(bridge: str, chat: str) -> str:
    """The kv key of what a platform needs to answer in a chat."""
    return f"chat:thread:{bridge}:{chat}"


def value_key(platform: str, name: str) -> str:
    """The kv key of what an adapter saves. It names no bridge, so one that is renamed keeps its encryption keys."""
    return f"chat:value:{platform}:{name}"


async def load_value(tx: Tx, platform: str, name: str) -> Any:
    return await kv.get(tx, value_key(platform, name))


@concurrent(TRACK)
async def save_values(tx: Tx, platform: str, values: Mapping[str, Any]) -> None:
    await tx.lock(f"values {platform}")
    for name, each in values.items():
        key = value_key(platform, name)
        await (kv.forget(tx, key) if each is None else kv.put(tx, key, each))


async def is_marked(tx: Tx, bridge: str, id: str) -> bool:
    return bool(await tx.value("SELECT 1 FROM chat_marks WHERE bridge = ? AND id = ?", bridge, id))


async def mark(tx: Tx, bridge: str, id: str) -> None:
    old = f"SELECT bridge, id FROM chat_marks WHERE at < ? {tx.skip_locked}"
    await tx.run(f"DELETE FROM chat_marks WHERE (bridge, id) IN ({old})", tx.now - _MARK_SECONDS)
    await tx.run("INSERT INTO chat_marks VALUES (?, ?, ?) ON CONFLICT DO NOTHING", bridge, id, tx.now)


async def unmark(tx: Tx, bridge: str, id: str) -> None:
    await tx.run("DELETE FROM chat_marks WHERE bridge = ? AND id = ?", bridge, id)


async def uses(tx: Tx, bridge: str, person: str, period: float) -> int:
    """A user's messages in their present period."""
    sql = "SELECT uses FROM chat_users WHERE bridge = ? AND person = ? AND since > ?"
    return await tx.value(sql, bridge, person, tx.now - period) or 0


async def count_use(tx: Tx, bridge: str, person: str, period: float) -> int:
    """Count one more message, and give `uses`."""
    await tx.run("DELETE FROM chat_users WHERE bridge = ? AND since <= ?", bridge, tx.now - period)
    sql = """INSERT INTO chat_users VALUES (?, ?, ?, 1)
             ON CONFLICT (bridge, person) DO UPDATE SET uses = chat_users.uses + 1 RETURNING uses"""
    count: int = await tx.value(sql, bridge, person, tx.now)
    return count


async def unfinished(tx: Tx, agent: str, session: str) -> Sequence[Row]:
    """A session's unfinished runs, in queue order."""
    sql = "SELECT * FROM runs WHERE agent = ? AND session = ? AND finished IS NULL ORDER BY ticket"
    return await tx.all(sql, agent, session)


async def latest(tx: Tx, agent: str, session: str, most: int = 1) -> Sequence[Row]:
    """The runs that worked last in a session and were not taken back, newest first, each with its output."""
    return await tx.all(
        """SELECT r.*, t.output FROM runs r JOIN tasks t ON t.run = r.id
           JOIN (SELECT run, max(id) AS last FROM journal WHERE session = ? GROUP BY run
                 HAVING count(CASE WHEN kind = 'Undone' THEN 1 END) = 0) j ON j.run = r.id
           ORDER BY j.last DESC LIMIT ?""",
        await journal.session_id(tx, agent, session),
        most,
    )


async def entries_of(tx: Tx, session: int, run: str) -> list[Entry]:
    rows = await tx.all("SELECT kind, body FROM journal WHERE session = ? AND run = ? ORDER BY id", session, run)
    return [decode(*row) for row in rows]


async def typed_lately(tx: Tx, agent: str, user: str | None) -> list[str]:
    """The runs that a user has started at a terminal, oldest first."""
    recent = "SELECT * FROM runs WHERE agent || '' = ? ORDER BY seq DESC LIMIT 1000"
    sql = f"""SELECT id FROM ({recent}) r WHERE source = 'cli' AND attended = 1 AND user_id = ?
              ORDER BY seq DESC LIMIT 100"""
    return [id for (id,) in reversed(await tx.all(sql, agent, user or ""))]


async def choose_model(tx: Tx, agent: str, session: str, name: str | None) -> None:
    key = f"chat:model:{agent}:{session}"
    await (kv.put(tx, key, name) if name else kv.forget(tx, key))


async def chosen_model(tx: Tx, config: "Config", agent: str, session: str) -> str | None:
    """A conversation's model, if that is not the agent's own and the agent still lists it."""
    name: str | None = await kv.get(tx, f"chat:model:{agent}:{session}") if config.agents[agent].models else None
    return name if name in config.agents[agent].models else None


async def usage(tx: Tx, agent: str, session: str) -> Row:
    """What a session's runs and their children have used."""
    sql = """SELECT count(*) AS runs, coalesce(sum(iterations), 0) AS iterations, sum(cost) AS cost,
                    coalesce(sum(input_tokens), 0) AS input, coalesce(sum(output_tokens), 0) AS output
             FROM runs WHERE root IN (SELECT run FROM journal WHERE session = ?)"""
    (row,) = await tx.all(sql, await journal.session_id(tx, agent, session))
    return row


async def listening_chats(tx: Tx, run: str) -> list[str]:
    """The addresses of the chats that a run answers to."""
    return [each.address for each in await outbox.listeners(tx, run) if each.lane == LANE]


async def awaited_runs(tx: Tx, bridge: str) -> Sequence[Row]:
    """The runs whose answers a bridge's chats await next, each with the chat's `address`."""
    sql = """SELECT l.address, r.* FROM runs r JOIN listeners l ON l.run = r.id
             WHERE r.finished IS NULL AND r.source = ? AND l.lane = ? AND coalesce(r.hold, '') <> 'session'"""
    return await tx.all(sql, f"chat:{bridge}", LANE)


def is_at_work(run: Row) -> bool:
    return run["hold"] in (None, Wait.CHILD, Wait.RESERVATIONS)


async def awaiting(tx: Tx, bridge: str) -> dict[str, bool]:
    """A bridge's chats that await an answer, and whether it is being worked on."""
    return {run["address"].partition(":")[2]: is_at_work(run) for run in await awaited_runs(tx, bridge)}


def shown_mark(request: str, chat: str) -> str:
    """Marks a request as shown in a chat. Until then, nothing that is said there can settle it by accident."""
    return f"shown:{request}:{chat}"


def starter_mark(run: str, user: str) -> str:
    """Marks the member of a group whose message started a run."""
    return f"started:{run}:{user}"
