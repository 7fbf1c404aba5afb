"""Clears what a run leaves behind when it moves to another host."""

import asyncio
from functools import partial

from swarm.daemon.node import Node
from swarm.daemon.wiring import Wiring
from swarm.tools import spool

_TIDY_SECONDS = 60


async def start(node: Node) -> None:
    if node.store.shared and node.serving:
        node.services.start("spool", partial(_tidy, node))


async def _tidy(node: Node) -> None:
    """Runs that began here may have ended anywhere."""
    while True:
        await spool.tidy(node.home, node.store)
        await asyncio.sleep(_TIDY_SECONDS)


WIRING = Wiring(start=start)
