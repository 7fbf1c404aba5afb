"""Finding a session's earlier calls and their results, without decoding the rest of its journal."""

import orjson

from swarm.core.entries import Call, Ordered, Reply, ToolResult, decode
from swarm.store.base import Tx


async def result_of(tx: Tx, session: int, call: str) -> ToolResult | None:
    start = b'{"call":%b,' % orjson.dumps(call)  # `call` is the first field of a result
    body = await tx.value(
        """SELECT body FROM journal WHERE session = ? AND kind = 'ToolResult' AND substr(body, 1, ?) = ?
           ORDER BY id LIMIT 1""",
        *(session, len(start), start),
    )
    entry = decode("ToolResult", body) if body else None
    return entry if isinstance(entry, ToolResult) else None


async def calls(tx: Tx, session: int) -> list[Call]:
    sql = "SELECT kind, body FROM journal WHERE session = ? AND kind IN ('Reply', 'Ordered') ORDER BY id"
    entries = [decode(kind, body) for kind, body in await tx.all(sql, session)]
    return [call for entry in entries if isinstance(entry, Reply | Ordered) for call in entry.calls]
