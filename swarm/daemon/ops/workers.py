"""The workers that share this store."""

from typing import Any

from swarm.daemon.desk import Desk
from swarm.daemon.ops import op
from swarm.store import fleet


@op("list")
async def listing(desk: Desk) -> list[dict[str, Any]]:
    dead = await desk.store.dead_workers()
    return [worker for worker in await desk.store.read(fleet.listing) if worker["id"] not in dead]
