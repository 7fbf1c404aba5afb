"""Alerts: to the log, to `swarm status`, and to the `alerts:` targets."""

import logging
from collections.abc import Sequence
from functools import partial

from swarm.config.document import Key
from swarm.config.root import Config
from swarm.config.targets import Target
from swarm.core.errors import suggest
from swarm.daemon.node import Node
from swarm.store import alerts
from swarm.store.outbox import Letter, destinations
from swarm.tools.registry import Toolbox

log = logging.getLogger(__name__)


def check(config: Config, toolbox: Toolbox) -> None:
    check_targets(config, ("alerts",), config.alerts)


def check_targets(config: Config, key: Key, targets: Sequence[Target]) -> None:
    """Refuse a target that leads nowhere, or a subject on which swarm would read its own output."""
    hooks, bridges = config.webhooks.outgoing, config.bridges
    for lane, address in destinations(targets):
        if lane == "webhook" and address not in hooks:
            raise config.document.error(key, f"webhooks.outgoing has no {address!r}. {suggest(address, hooks)}")
        if lane == "chat" and (name := address.partition(":")[0]) not in bridges:
            raise config.document.error(key, f"there is no bridge named {name!r}. {suggest(name, bridges)}")
        if lane == "subject" and config.bus.subjects.is_own(address):
            message = f"{address!r} is one of swarm's own subjects. Name another, such as ops.reports"
            raise config.document.error(key, message)


async def start(node: Node) -> None:
    if node.serving:
        node.relay("alert", partial(_pass_on, node))
        node.reporters["alerts"] = lambda: node.store.read(alerts.recent)


async def _pass_on(node: Node, alert: Letter) -> None:
    if await node.store.insist(alerts.pass_on, alert, destinations(node.config.alerts)):
        log.warning("Alert: %s", alert.payload.decode(errors="replace"))
