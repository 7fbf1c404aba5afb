"""A shared store, and what a run leaves behind when it moves to another host."""

import asyncio
from functools import partial

from swarm.config.root import Config
from swarm.daemon.node import Node
from swarm.store import setting_fault
from swarm.tools import spool
from swarm.tools.registry import Toolbox

_TIDY_SECONDS = 60


def check(config: Config, toolbox: Toolbox) -> None:
    if fault := setting_fault(config.store.get_secret_value()):
        raise config.document.error(("store",), fault)


async def start(node: Node) -> None:
    if node.store.shared and node.serving:
        node.services.start("spool", partial(_tidy, node))


async def _tidy(node: Node) -> None:
    """Runs that began here may have ended anywhere."""
    while True:
        await spool.tidy(node.home, node.store)
        await asyncio.sleep(_TIDY_SECONDS)
