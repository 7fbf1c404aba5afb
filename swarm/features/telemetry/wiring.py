"""OpenTelemetry. Without `telemetry.endpoint` nothing is imported and nothing runs."""

import asyncio
import logging
from functools import partial
from importlib.util import find_spec

from swarm.config.extras import needs_extra
from swarm.config.root import Config
from swarm.core.errors import Unavailable
from swarm.daemon.node import Node
from swarm.daemon.wiring import Wiring
from swarm.features.telemetry import queries
from swarm.tools.registry import Toolbox

log = logging.getLogger(__name__)

_EXIT_FLUSH_SECONDS = 1.0  # the most that a collector can add to the end of a lone `swarm run`


def check(config: Config, toolbox: Toolbox) -> None:
    if config.telemetry.endpoint and not (find_spec("opentelemetry") and find_spec("opentelemetry.proto")):
        raise config.document.error(("telemetry",), needs_extra("OpenTelemetry", "otel"))


async def start(node: Node) -> None:
    if node.serving:
        await node.follow_config(partial(_follow_configuration, node))
    elif node.config.telemetry.endpoint:
        await node.store.write(queries.begin, retry=True)
        node.exits.push_async_callback(_send_before_leaving, node)


async def _follow_configuration(node: Node) -> None:
    await node.services.stop_named([queries.NAME])
    if node.config.telemetry.endpoint:
        from swarm.features.telemetry import shipper

        await node.store.write(queries.begin, retry=True)
        node.only_one(queries.NAME, partial(shipper.serve, node.harness), node.services)
    elif await node.store.read(queries.position) is not None:
        await node.store.write(queries.end, retry=True)


async def _send_before_leaving(node: Node) -> None:
    from swarm.features.telemetry import shipper

    try:
        async with asyncio.timeout(_EXIT_FLUSH_SECONDS):
            if not await node.store.read(queries.has_sender):
                await shipper.flush(node.harness)
    except (TimeoutError, Unavailable) as error:
        why = str(error) or "The collector is slow."
        log.warning("%s The spans are kept for the next `swarm run` or `swarm serve` to send.", why)


WIRING = Wiring(check=check, start=start)
