"""What the daemon publishes: the outbox's messages, which must arrive, and events, which need not."""

import logging
from collections.abc import Callable
from contextlib import aclosing, suppress

import orjson

from swarm.agent.run import Harness
from swarm.bus.base import Bus, Declined, Lost
from swarm.bus.link import Link
from swarm.bus.sizes import fit_request, fit_result, fit_text
from swarm.core.errors import Refused, SwarmError
from swarm.daemon.following import all_events
from swarm.store.outbox import OutboxMessage

log = logging.getLogger(__name__)

LANES = ("task", "result", "reply", "subject")
_ATTEMPTS_BEFORE_WARNING = 2
_HUNG_UP = "That was on sending {:,} bytes to {}. Check the broker's access rules, or set bus.max_message_bytes."


async def send(link: Link, message: OutboxMessage) -> None:
    """Deliver a message, waiting for the broker for as long as it takes.

    Some brokers refuse a message by hanging up. So a message that was in flight then backs off too: sent again at once,
    it could end every connection.
    """
    bus = await link.connection()
    subject_of: dict[str, Callable[[str], str]] = {"task": bus.subjects.task, "result": bus.subjects.result}
    address, payload = subject_of.get(message.lane, str)(message.address), _payload(message, bus.largest)
    try:
        await bus.during(bus.publish(address, payload, f"{message.id}-{message.created}"))
    except (Declined, Lost) as error:
        why = str(error) if isinstance(error, Declined) else f"{error} {_HUNG_UP.format(len(payload), address)}"
        if message.attempts + 1 >= (most := bus.broker.send_attempts):
            raise Refused(f"{why} It is given up: bus.send_attempts is {most}.") from None
        if message.attempts == _ATTEMPTS_BEFORE_WARNING:
            log.warning("%s It waits in the outbox.", why)
        raise Declined(why) from None


def _payload(message: OutboxMessage, largest: int) -> bytes:
    if message.lane == "task":
        # The session, which no outside task may name, marks a call to claim a child. Its prompt is in the store.
        task = orjson.loads(message.payload)
        task["session"] = f"child:{task['id']}"
        whole = orjson.dumps(task)
        return whole if len(whole) <= largest else orjson.dumps(task | {"prompt": "[cut to fit the bus]"})
    if message.kind == "result" and len(message.payload) > largest:
        return fit_result(orjson.loads(message.payload), largest)
    if message.kind == "approval":
        return fit_request(orjson.loads(message.payload), largest)
    return fit_text(message.payload, largest)


async def publish_events(harness: Harness, bus: Bus) -> None:
    async with aclosing(all_events(harness)) as events:
        async for event in events:
            if "id" in event and len(payload := orjson.dumps(event)) <= bus.largest:
                with suppress(SwarmError):
                    await bus.announce(bus.subjects.event(event["agent"], event["id"]), payload)
