"""Retained MQTT messages, which a broker repeats at every subscription."""

from swarm.bus.base import Delivery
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


async def is_repeat(tx: Tx, trigger: str, delivery: Delivery) -> bool:
    """Note a trigger's message. It is a repeat if it comes as retained, and was its topic's last of either kind."""
    key = f"retained-by:{trigger}:{delivery.subject[:512]}"
    last = await kv.get(tx, key) or {}
    await kv.put(
        tx, key, (last if delivery.payload else {}) | {"old" if delivery.retained else "live": delivery.content}
    )
    return delivery.retained and delivery.content in last.values()
