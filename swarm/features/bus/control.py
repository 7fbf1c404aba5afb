"""Control messages: a few of the daemon's operations, on the run that the subject names."""

import asyncio
import logging
from contextlib import suppress

import orjson

from swarm.bus.base import Bus, Delivery
from swarm.bus.sizes import fit_result
from swarm.client.controls import CONTROLS
from swarm.core.errors import Full, NotFound, Refused, SwarmError, suggest
from swarm.core.text import Json, encoding_of, excerpt
from swarm.daemon import logs
from swarm.daemon.node import Node
from swarm.daemon.ops import ask
from swarm.daemon.ops.context import OpContext
from swarm.features.bus.tasks import Subscriber, usable_reply

log = logging.getLogger(__name__)

_AT_ONCE = 100
_FILE_FIELDS = 2048  # bytes, beside a page's base64


async def listen(node: Node, subscriber: Subscriber, bus: Bus) -> None:
    slots = asyncio.Semaphore(_AT_ONCE)
    async with asyncio.TaskGroup() as answering:
        while True:
            for delivery in await bus.control.take(_AT_ONCE):
                if not delivery.retained:  # an old command must not run again at each connection
                    await slots.acquire()
                    task = answering.create_task(_answer(node, subscriber, bus, delivery))
                    task.add_done_callback(lambda _: slots.release())


async def _answer(node: Node, subscriber: Subscriber, bus: Bus, delivery: Delivery) -> None:
    run, reply = bus.subjects.run_of(delivery.subject), usable_reply(bus.subjects, delivery.reply)
    try:
        fields = _read(delivery.payload)
        if (named := fields.pop("reply_to", None)) is not None:
            bus.subjects.check_reply(str(named))
            reply = str(named)
        answer = await _execute(node, run, fields, bus.largest)
    except Exception as error:
        if isinstance(error, NotFound) and subscriber.behind:
            error = Full(f"There is no run {run!r} yet. Tasks are waiting in the broker, and it may be among them.")
        error = logs.reportable(error, "A control message failed.")
        answer = orjson.dumps({"id": run, "error": error.code, "reason": str(error)})
        if not reply:
            log.warning("A control message for %r was refused: %s", run, node.harness.mask(str(error)))
    if reply:
        with suppress(SwarmError):  # whoever asked will ask again
            await bus.publish(reply, answer)


def _read(payload: bytes) -> Json:
    with suppress(ValueError):
        if isinstance(fields := orjson.loads(payload.decode(encoding_of(payload))), dict):
            return fields
    raise Refused('A control message is a JSON object, such as {"op": "show", "reply_to": "my.inbox"}.')


async def _execute(node: Node, run: str, fields: Json, largest: int) -> bytes:
    if (op := str(fields.pop("op", ""))) not in CONTROLS:
        raise Refused(f"There is no control operation {op[:100]!r}. {suggest(op, CONTROLS)}")
    if op == "signal" and fields.get("id", run) != run:
        fields.setdefault("signal_id", fields.pop("id"))
    if fields.setdefault("id", run) != run:
        raise Refused("The subject names the run. Leave `id` out.")
    offset = fields.pop("offset", None) if op == "show" else None
    if offset is not None and (type(offset) is not int or offset < 0):
        raise Refused("show: offset is a count of characters.")
    if op == "file":
        fields["length"] = max(largest - _FILE_FIELDS, 4) * 3 // 4
    value = await ask(OpContext.of(node), CONTROLS[op], **fields)
    if op == "approvals":
        value = {"id": run, "requests": value}
    elif "outcome" in value and len(orjson.dumps(value)) > largest:  # it is settled, so the answer must not fail
        value |= {"text": excerpt(value["text"]), "arguments": None, "metadata": None}
    return fit_result(value, largest, offset)
