"""Small durable values by name: cursors, marks and counts."""

from typing import Any

import orjson

from swarm.store.base import Tx


async def get(tx: Tx, name: str) -> Any:
    found = await tx.value("SELECT value FROM facts WHERE name = ?", name)
    return None if found is None else orjson.loads(found)


async def put(tx: Tx, name: str, value: Any) -> None:
    sql = "INSERT INTO facts VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
    await tx.run(sql, name, orjson.dumps(value).decode())


async def forget(tx: Tx, name: str) -> None:
    await tx.run("DELETE FROM facts WHERE name = ?", name)


async def count(tx: Tx, name: str, change: int) -> None:
    sql = """INSERT INTO counters VALUES (?, ?, ?)
             ON CONFLICT (name, shard) DO UPDATE SET value = counters.value + excluded.value"""
    await tx.run(sql, name, change, tx.shard)


async def counted(tx: Tx, name: str) -> int:
    return await tx.value("SELECT sum(value) FROM counters WHERE name = ?", name) or 0
