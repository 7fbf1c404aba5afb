"""The workers that share this store."""

from typing import Any

from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.store import fleet


@op("list")
async def listing(context: OpContext) -> list[dict[str, Any]]:
    dead = await context.store.dead_workers()
    return [worker for worker in await context.store.read(fleet.listing) if worker["id"] not in dead]
