"""The service that prunes."""

import asyncio
from functools import partial

from swarm.daemon.node import Node
from swarm.daemon.wiring import Wiring
from swarm.features.memory import revisions, transcripts
from swarm.features.retention import queries

_HOUR = 3600


async def start(node: Node) -> None:
    async def follow_configuration() -> None:
        await node.services.stop("retention")
        if keep := node.config.retention.keep:
            node.services.start("retention", partial(_prune, node, keep))

    if node.serving:
        await node.follow_config(follow_configuration)


async def _prune(node: Node, keep: float) -> None:
    while True:
        for prune in (queries.prune, revisions.prune, transcripts.prune):
            position: int | None = 0
            while position is not None:
                position = await node.store.write(prune, keep, position, retry=True)
        await asyncio.sleep(min(keep, _HOUR))


WIRING = Wiring(start=start)
