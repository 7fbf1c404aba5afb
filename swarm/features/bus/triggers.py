"""Triggers: messages on other subjects, stored as firings, which become runs when they are due."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from swarm.bus.base import Bus, Delivery, Mailbox, StreamTrouble
from swarm.config.root import Config
from swarm.config.triggers import Trigger
from swarm.core.errors import Refused
from swarm.core.subjects import matches
from swarm.daemon.checks import check_model, check_targets
from swarm.daemon.node import Node
from swarm.features.bus import firings, retained
from swarm.features.bus.firings import Firing
from swarm.features.bus.trigger_messages import TriggerMessage
from swarm.store.base import StoreUnavailable, Tx, concurrent

log = logging.getLogger(__name__)

_BATCH = 100
_POLL_SECONDS = 5.0
_FULL_SECONDS = 0.5
_RETRY_SECONDS = 2.0


def check(config: Config, agent: str, name: str, trigger: Trigger) -> Iterator[str]:
    key, kind = ("agents", agent, "triggers", name), config.bus.kind
    if config.bus.subjects.is_own(trigger.subject):
        problem = "is one of swarm's own subjects, on which runs would trigger one another for ever"
        raise config.document.error((*key, "subject"), problem)
    if trigger.stream and kind != "nats":
        raise config.document.error((*key, "stream"), "is for NATS. Set `bus` to a nats:// URL")
    if trigger.retained and kind != "mqtt":
        raise config.document.error((*key, "retained"), "is for MQTT. Set `bus` to an mqtt:// URL")
    yield from check_targets(config, (*key, "deliver"), trigger.deliver)
    if not trigger.when and any(":" not in to and matches(trigger.subject, to) for to in trigger.deliver):
        problem = (
            "is heard by this trigger, so each result would start another run. Name another subject, or add `when`"
        )
        raise config.document.error((*key, "deliver"), problem)
    check_model(config, (*key, "model"), agent, config.model_of(config.agents[agent]), trigger.budget.cost)
    if kind == "embedded":
        yield f"Trigger {name} of {agent} hears nothing from outside: the bus is embedded. Set `bus` to a broker."


class _Heard(NamedTuple):
    delivery: Delivery
    firing: Firing | None = None  # `None` if it is not wanted
    flaw: Refused | None = None


class Listener:
    """One trigger's. A message is acknowledged once the store has it, or has no use for it."""

    def __init__(self, node: Node, agent: str, name: str) -> None:
        self.trouble: str | None = None  # why its stream cannot be read
        self._node, self._agent, self._name = node, agent, name

    @property
    def _trigger(self) -> Trigger | None:
        """`None` while a reload is removing it."""
        agent = self._node.config.agents.get(self._agent)
        return agent.triggers.get(self._name) if agent else None

    async def listen(self, bus: Bus) -> None:
        source, store = bus.triggers[self._agent, self._name], self._node.store
        while True:
            try:
                deliveries = await source.take(await self._room())
            except StreamTrouble as error:  # of this stream alone, so the connection stays
                await self._report(str(error))
                continue
            self.trouble = None
            if not (trigger := self._trigger):
                return
            heard = []
            for delivery in deliveries:
                heard.append(self._read(bus, trigger, delivery))
                await asyncio.sleep(0)  # a batch of large messages must not hold the loop
            if wanted := [each for each in heard if each.firing or trigger.retained]:
                await store.write(self._store, trigger, wanted, retry=True)
            for delivery in deliveries:
                await delivery.ack()
            if isinstance(source, Mailbox) and (lost := source.take_dropped()):
                await store.write(firings.count_overflow, self._agent, self._name, lost, retry=True)

    async def _room(self) -> int:
        node = self._node
        while (trigger := self._trigger) and trigger.stream:
            with suppress(StoreUnavailable):
                limit = node.config.limits.queued_tasks
                if (room := await node.store.read(firings.room, self._agent, self._name, trigger, limit)) > 0:
                    return room
            with node.store.wakeup("finished") as moved:
                await moved.wait(_FULL_SECONDS)
        return _BATCH

    def _read(self, bus: Bus, trigger: Trigger, delivery: Delivery) -> _Heard:
        message = TriggerMessage(self._agent, self._name, trigger, delivery)
        # An empty message clears a retained one. swarm's own messages would let a run trigger the next for ever.
        is_news = bool(delivery.payload) if trigger.retained else not delivery.retained
        if is_news and not bus.subjects.is_own(delivery.subject) and not message.is_passed_over:
            return _Heard(delivery, *message.firing(self._node.harness.mask))
        return _Heard(delivery)

    @concurrent(firings.TRACK)
    async def _store(self, tx: Tx, trigger: Trigger, heard: list[_Heard]) -> None:
        await tx.lock(firings.KEY)
        for delivery, firing, flaw in heard:
            is_repeat = trigger.retained and await retained.is_repeat(tx, f"{self._agent}:{self._name}", delivery)
            if is_repeat or not firing:
                continue
            try:
                if flaw:
                    raise flaw
                await firings.offer(tx, firing, trigger)
            except Refused as error:
                await firings.refuse(tx, firing, trigger, error, self._node.config.bus)
                continue
            if trigger.session and not firing.session:
                lack = f"a message on {firing.subject!r} has nothing for `session: {trigger.session}`"
                text = f"Trigger {self._name} of {self._agent}: {lack}. Its run has a session of its own."
                await firings.alert(tx, self._agent, self._name, "session", text)

    async def _report(self, trouble: str) -> None:
        if trouble != self.trouble:
            self.trouble, text = trouble, f"Trigger {self._name} of {self._agent} cannot read its stream. {trouble}"
            log.warning("%s Trying again.", text)
            await self._node.store.write(firings.alert, self._agent, self._name, "stream", text, retry=True)
        await asyncio.sleep(_RETRY_SECONDS)


async def fire(node: Node) -> None:
    """Turn firings into runs."""
    store = node.store

    def reconsider(_key: str) -> None:
        store.write(firings.reconsider, retry=True)

    with store.wakeup("firing") as offered, store.listening("clock", reconsider):
        while True:
            wait = await store.read(firings.next_due, list(node.config.agents))
            if wait is None or wait > 0:
                await offered.wait(min(wait or _POLL_SECONDS, _POLL_SECONDS))
                continue
            if not await store.write(firings.start_due, node.intake, node.config, retry=True):
                await asyncio.sleep(_FULL_SECONDS)
