"""Tasks from the bus. Each is acknowledged once the store has it, as a run or as a dead letter."""

import asyncio
import logging
import time
from collections import deque
from contextlib import suppress

import orjson

from swarm.bus.base import Bus, Delivery, Queue
from swarm.core.errors import Refused, SwarmError, Unavailable
from swarm.core.subjects import Subjects
from swarm.core.task import MAX_TASK_BYTES, Origin, Task, new_id, trace_of
from swarm.core.text import Json, encoding_of, valid
from swarm.daemon import logs
from swarm.daemon.intake import LARGE_BYTES, read_task
from swarm.daemon.node import Node
from swarm.daemon.ops.context import OpContext
from swarm.daemon.services import cancel_all
from swarm.features.bus import dead_letters, retained
from swarm.store import queue, results
from swarm.store.outbox import Destination

log = logging.getLogger(__name__)

_BATCH = 100
_POLL_SECONDS = 0.5
_BEHIND_SECONDS = 2.0
_LONGEST_CORRELATION = 512  # in hex digits


class Subscriber:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._last_behind = float("-inf")

    @property
    def behind(self) -> bool:
        """Whether tasks may be waiting in the broker."""
        return time.monotonic() - self._last_behind < _BEHIND_SECONDS

    async def listen(self, bus: Bus) -> None:
        takers = [asyncio.create_task(bus.during(self._drain(bus, queue))) for queue in bus.tasks]
        try:
            await asyncio.gather(*takers)
        finally:
            await cancel_all(takers)

    async def _drain(self, bus: Bus, queue: Queue) -> None:
        while True:
            if (room := await self._room()) <= 0:
                await self._wait_for_room()
            elif held := deque(await queue.take(min(room, _BATCH))):
                if len(held) > 1:
                    self._last_behind = time.monotonic()
                holding = asyncio.create_task(_extend_ack_deadlines(held, bus.broker.ack_seconds / 3))
                try:
                    await self._store_all(bus, held)
                finally:
                    holding.cancel()

    async def _room(self) -> int:
        """There is none while the store is unavailable. Disconnecting instead would lose the messages of triggers."""
        try:
            return self._node.config.limits.queued_tasks - await self._node.store.read(queue.length)
        except Unavailable:
            return 0

    async def _store_all(self, bus: Bus, held: deque[Delivery]) -> None:
        """Store a batch in one commit, as far as there is room, and acknowledge in order, as MQTT demands."""
        stored: set[int] = set()
        while held:
            # A retained message waits for those before it, as one of them may be its live copy.
            ready = [each for each in held if id(each) not in stored and (each is held[0] or not each.retained)]
            if any(len(each.payload) > LARGE_BYTES for each in ready):  # those after it would be read sooner
                del ready[1:]
            outcomes = await asyncio.gather(*(self._store(bus, each) for each in ready))
            stored.update(id(each) for each, done in zip(ready, outcomes, strict=True) if done)
            while held and id(held[0]) in stored:
                await held.popleft().ack()
            if not all(outcomes):
                await self._wait_for_room()

    async def _store(self, bus: Bus, delivery: Delivery) -> bool:
        """False if the queue is full, or the store unavailable."""
        store, topic, content = self._node.store, delivery.subject, delivery.content
        try:
            if content and not delivery.payload:
                return True  # this is how MQTT clears a retained message
            if not (content and delivery.retained and await store.read(retained.is_known, topic, content)):
                await self._admit_or_dead_letter(bus, delivery)
            if content and delivery.retained:
                await store.write(retained.remember, topic, content)
        except Unavailable:
            return False
        return True

    async def _admit_or_dead_letter(self, bus: Bus, delivery: Delivery) -> None:
        agent, id = bus.subjects.agent_of(delivery.subject), delivery.id or new_id()
        most = bus.broker.deliveries
        try:
            task = await read_task(delivery.payload)
            if task.session == f"child:{task.id}":  # the run is there already: this is a call to claim it
                self._node.supervisor.wake()
            elif delivery.attempts > most and not await self._node.store.read(results.exists, task.id or id):
                raise Refused(f"The task was delivered {delivery.attempts} times: bus.deliveries is {most}.")
            else:
                task = task if task.traceparent else task.model_copy(update=trace_of(delivery.traceparent))
                await admit_message(OpContext.of(self._node), agent, task, id, delivery.reply)
        except Unavailable:
            raise
        except Exception as error:
            error = logs.reportable(error, "A task could not be read.")
            await self._dead_letter(bus, delivery, id, error)

    async def _dead_letter(self, bus: Bus, delivery: Delivery, id: str, error: SwarmError) -> None:
        mask, fields = self._node.harness.mask, _readable_fields(delivery.payload)
        payload = mask(delivery.payload[: MAX_TASK_BYTES + 1].decode(errors="surrogateescape"))
        agent, reason = valid(bus.subjects.agent_of(delivery.subject)[:200]), valid(mask(str(error)))
        reply = usable_reply(bus.subjects, delivery.reply)
        letter = dead_letters.DeadLetter(id, agent, reply, error.code, reason, payload.encode(errors="surrogateescape"))
        notice = letter.notice(fields["id"][:128] if isinstance(fields.get("id"), str) else None)
        replies = dict.fromkeys(filter(None, (reply, usable_reply(bus.subjects, fields.get("reply_to"), named=True))))
        tell = [Destination("subject", bus.subjects.dead), *(Destination("reply", each) for each in replies)]
        await self._node.store.write(dead_letters.add, letter, notice, tell, bus.broker.dead_letters)
        log.warning("Dead letter %s for %r: %s", id, agent, reason)

    async def _wait_for_room(self) -> None:
        self._last_behind = time.monotonic()
        with self._node.store.wakeup("finished") as moved:
            await moved.wait(_POLL_SECONDS)


async def admit_message(context: OpContext, agent: str, task: Task, id: str, reply: str | None) -> str:
    """Admit a task from the bus, under `id` unless it has its own. `reply` is the transport's reply address."""
    if reply:
        _check_transport_reply(context.subjects, reply)
    deliver = [Destination("reply", reply)] if reply else []
    task = task.model_copy(update={"id": task.id or id})
    return await context.store.write(context.intake.admit, agent, task, Origin("bus"), deliver)


def usable_reply(subjects: Subjects, address: object, *, named: bool = False) -> str | None:
    """The address, if an answer may go there. A `named` one is a `reply_to`; the others come from the transport."""
    if not isinstance(address, str):
        return None
    try:
        if named:
            subjects.check_reply(address)
        else:
            _check_transport_reply(subjects, address)
    except Refused:
        return None
    return address


def _check_transport_reply(subjects: Subjects, address: str) -> None:
    subject, _, correlation = address.rpartition("#") if "#" in address else (address, "", "")
    subjects.check_reply(subject)
    if len(correlation) > _LONGEST_CORRELATION:
        raise Refused(f"The correlation data is longer than {_LONGEST_CORRELATION // 2} bytes.")


def _readable_fields(payload: bytes) -> Json:
    """What can be read of a bad task, to tell its sender."""
    with suppress(ValueError):
        if isinstance(fields := orjson.loads(payload.decode(encoding_of(payload), "replace")), dict):
            return fields
    return {}


async def _extend_ack_deadlines(held: deque[Delivery], seconds: float) -> None:
    with suppress(Exception):  # if the connection has gone, the acknowledgement will say so
        while True:
            await asyncio.sleep(seconds)
            for delivery in list(held):
                await delivery.hold()
