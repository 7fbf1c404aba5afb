"""Retention. Without `retention.keep`, everything stays."""

import asyncio
from functools import partial

from swarm.daemon.node import Node
from swarm.store import retention, revisions

_HOUR = 3600


async def start(node: Node) -> None:
    async def follow_configuration() -> None:
        await node.services.stop("retention")
        if keep := node.config.retention.keep:
            node.services.start("retention", partial(_prune, node, keep))

    if node.serving:
        node.reloaders.append(follow_configuration)
        await follow_configuration()


async def _prune(node: Node, keep: float) -> None:
    while True:
        for prune in (retention.prune, revisions.prune):
            position: int | None = 0
            while position is not None:
                position = await node.store.insist(prune, keep, position)
        await asyncio.sleep(min(keep, _HOUR))
