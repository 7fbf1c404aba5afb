"""Triggers: messages on other subjects, stored as firings, which become runs when they are due."""

import asyncio
import logging
import time

from swarm.bus.base import Bus, Delivery
from swarm.core.errors import Refused, Unavailable
from swarm.core.task import Origin, make_task, new_id
from swarm.core.template import render
from swarm.core.text import valid
from swarm.daemon.node import Node
from swarm.features.bus import firings
from swarm.features.bus.firings import Firing

log = logging.getLogger(__name__)

_BATCH = 100
_POLL_SECONDS = 5.0
_FULL_SECONDS = 1.0


async def listen(node: Node, agent: str, name: str, bus: Bus) -> None:
    while True:
        deliveries = await bus.triggers[agent, name].take(_BATCH)
        # A retained message is stale, and swarm's own messages would let a run trigger the next for ever.
        fresh = [each for each in deliveries if not each.retained and not bus.subjects.is_own(each.subject)]
        await asyncio.gather(*(_offer(node, agent, name, each) for each in fresh))
        for delivery in deliveries:
            await delivery.ack()


async def fire(node: Node) -> None:
    """Turn firings into runs. A firing has its run's id, so doing this twice makes one run."""
    with node.store.wakeup("firing") as offered:
        while True:
            agents = list(node.config.agents)
            wait = await node.store.read(firings.next_due, agents)
            if wait is None or wait > 0:
                await offered.wait(min(wait or _POLL_SECONDS, _POLL_SECONDS))
                continue
            due = await node.store.write(firings.take_due, agents, _BATCH, retry=True)
            if not all(await asyncio.gather(*(_start(node, each) for each in due))):
                await asyncio.sleep(_FULL_SECONDS)


async def _offer(node: Node, agent: str, name: str, delivery: Delivery) -> None:
    if agent not in node.config.agents or not (trigger := node.config.agents[agent].triggers.get(name)):
        return  # a reload is removing it
    subject, setting = valid(delivery.subject), f"triggers.{name}.max_chars"
    prompt = render(trigger.prompt, {"subject": subject, "payload": delivery.payload}, trigger.max_chars, setting)
    firing = Firing(f"t{new_id()}", agent, name, subject[:512], trigger.session, node.harness.mask(prompt))
    debounce = trigger.debounce or 0
    dropped = await node.store.write(firings.offer, firing, debounce, trigger.max_runs, trigger.per, retry=True)
    if dropped == 1:
        cap = f"agents.{agent}.triggers.{name}.max_runs is {trigger.max_runs} in {trigger.per:g} s"
        log.warning("Trigger %s drops messages for the rest of this period: %s.", name, cap)


async def _start(node: Node, firing: Firing) -> bool:
    """False if it has to wait for room."""
    trigger = (agent := node.config.agents.get(firing.agent)) and agent.triggers.get(firing.name)
    queueing = trigger.task_fields(time.time()) if trigger else {}
    try:
        task = make_task({"id": firing.id, "prompt": firing.prompt, "session": firing.session} | queueing)
        await node.store.write(node.intake.admit, firing.agent, task, Origin(f"trigger:{firing.name}"))
    except Unavailable:
        return False
    except Refused as error:
        log.warning("Trigger %s made no run for a message on %r: %s", firing.name, firing.subject, error)
    await node.store.write(firings.remove, firing.id, retry=True)
    return True
