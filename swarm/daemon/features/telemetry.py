"""OpenTelemetry. Without `telemetry.endpoint` nothing is imported and nothing runs."""

import asyncio
import logging
from functools import partial
from importlib.util import find_spec

from swarm.config.root import Config
from swarm.core.errors import Unavailable
from swarm.daemon.node import Node
from swarm.store import shipped
from swarm.tools.registry import Toolbox

log = logging.getLogger(__name__)

_PARTING_SECONDS = 1.0  # the most that a collector can add to the end of a lone `swarm run`


def check(config: Config, toolbox: Toolbox) -> None:
    if config.telemetry.endpoint and not (find_spec("opentelemetry") and find_spec("opentelemetry.proto")):
        raise config.document.error(("telemetry",), "telemetry needs an extra: pip install 'swarm-daemon[otel]'")


async def start(node: Node) -> None:
    if node.serving:
        node.reloaders.append(lambda: _follow_configuration(node))
        await _follow_configuration(node)
    elif node.config.telemetry.endpoint:
        await node.store.insist(shipped.begin)
        node.exits.push_async_callback(_send_before_leaving, node)


async def _follow_configuration(node: Node) -> None:
    await node.services.stop_named([shipped.NAME])
    if node.config.telemetry.endpoint:
        from swarm.observe import shipper

        await node.store.insist(shipped.begin)
        node.only_one(shipped.NAME, partial(shipper.serve, node.harness), node.services)
    elif await node.store.read(shipped.position) is not None:
        await node.store.insist(shipped.end)


async def _send_before_leaving(node: Node) -> None:
    from swarm.observe import shipper

    try:
        async with asyncio.timeout(_PARTING_SECONDS):
            if not await node.store.read(shipped.has_sender):
                await shipper.flush(node.harness)
    except (TimeoutError, Unavailable) as error:
        why = str(error) or "The collector is slow."
        log.warning("%s The spans are kept for the next `swarm run` or `swarm serve` to send.", why)
