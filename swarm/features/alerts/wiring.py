"""The sender of the lane `alert`."""

import logging
from functools import partial

from swarm.config.root import Config
from swarm.daemon.checks import check_targets
from swarm.daemon.node import Node
from swarm.daemon.wiring import Wiring
from swarm.features.alerts import queries
from swarm.store.outbox import OutboxMessage, destinations
from swarm.tools.registry import Toolbox

log = logging.getLogger(__name__)


def check(config: Config, toolbox: Toolbox) -> list[str]:
    return check_targets(config, ("alerts",), config.alerts)


async def start(node: Node) -> None:
    if node.serving:
        node.relay("alert", partial(_forward, node))


async def _forward(node: Node, alert: OutboxMessage) -> None:
    if await node.store.write(queries.forward, alert, destinations(node.config.alerts), retry=True):
        log.warning("Alert: %s", alert.payload.decode(errors="replace"))


WIRING = Wiring(check=check, start=start)
