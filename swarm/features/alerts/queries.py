"""What becomes of an alert once `outbox.alert` has posted it."""

from collections.abc import Sequence
from typing import Any

from swarm.core.timetable import iso
from swarm.store import kv, outbox
from swarm.store.base import Tx
from swarm.store.outbox import Destination, OutboxMessage

_KEPT = 20


async def forward(tx: Tx, alert: OutboxMessage, destinations: Sequence[Destination]) -> bool:
    """Keep an alert among the recent ones, and forward it. False if that has been done already."""
    if not await tx.run("DELETE FROM outbox WHERE id = ?", alert.id):
        return False
    latest = {"at": iso(alert.created, None), "text": alert.payload.decode(errors="replace")}
    await kv.put(tx, "alerts", [*await recent(tx), latest][-_KEPT:])
    for destination in destinations:
        await outbox.add(tx, destination, alert.kind, alert.payload)
    return True


async def recent(tx: Tx) -> list[dict[str, Any]]:
    """The latest alerts, oldest first."""
    return await kv.get(tx, "alerts") or []
