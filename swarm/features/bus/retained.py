"""Retained MQTT messages, which a broker repeats at every subscription."""

from swarm.store import kv
from swarm.store.base import Tx


async def is_known(tx: Tx, topic: str, content: str) -> bool:
    """Whether the message was dealt with: as retained, or live, which left an id of `content` and hex digits."""
    if await kv.get(tx, f"retained:{topic}") == content:
        return True
    for table in ("runs", "dead_letters"):
        if await tx.value(f"SELECT 1 FROM {table} WHERE id > ? AND id < ? LIMIT 1", content, f"{content}g"):
            return True
    return False


async def remember(tx: Tx, topic: str, content: str) -> None:
    """This outlasts the run, which retention may remove."""
    await kv.put(tx, f"retained:{topic}", content)
