"""The alerts that `swarm status` shows."""

from typing import Any

from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.features.alerts import queries


@op("recent")
async def recent(context: OpContext) -> list[dict[str, Any]]:
    return await context.store.read(queries.recent)
