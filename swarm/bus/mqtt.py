"""MQTT 5 and 3.1.1.

A broker stops sending to a client that holds back its acknowledgements. So tasks, and each trigger, have a persistent
session of their own, and control messages and all that is published use another connection, which holds nothing back.
"""

import asyncio
import hashlib
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import aiomqtt
import orjson

from swarm.bus.base import ANSWER_SECONDS, Bus, Declined, Delivery, Mailbox, NoDaemon, Subscriptions
from swarm.bus.mqtt_session import Session, filter_of, topic_of
from swarm.config.broker import Broker
from swarm.core.errors import Unavailable
from swarm.core.subjects import matches
from swarm.core.text import Json

log = logging.getLogger(__name__)


class MqttBus(Bus):
    _main: Session

    def __init__(self, broker: Broker) -> None:
        super().__init__(broker)
        self._patterns: dict[Mailbox, str] = {}
        self._status: Json | None = None  # the daemon's, as a client last heard it

    async def open(self, exits: AsyncExitStack, subscriptions: Subscriptions | None) -> None:
        if subscriptions:
            await self._serve(exits, subscriptions)
            return
        self._main = Session(self, f"swarm{secrets.token_hex(8)}", self._route)
        await self._main.open(exits)
        await self._main.subscribe(self.subjects.status, qos=0)

    async def publish(self, address: str, payload: bytes, id: str | None = None) -> None:
        await self._main.publish(address, payload, qos=1)

    async def announce(self, address: str, payload: bytes) -> None:
        await self._main.publish(address, payload, qos=0)

    @asynccontextmanager
    async def listen(self, pattern: str) -> AsyncIterator[Mailbox]:
        mailbox = Mailbox()
        self._patterns[mailbox] = pattern
        try:
            await self._main.subscribe(pattern)
            yield mailbox
        finally:
            del self._patterns[mailbox]
            if pattern not in self._patterns.values() and not self.lost.done():
                await self._main.unsubscribe(pattern)

    async def request(self, subject: str, fields: Json) -> bytes:
        inbox = f"{self.subjects.prefix}.reply.{secrets.token_hex(8)}"
        async with self.listen(inbox) as answers:
            if self._status and self._status.get("status") == "online":
                try:
                    await self.publish(subject, orjson.dumps(fields | {"reply_to": inbox}))
                except Declined as error:  # whoever may only submit tasks gets on as if nobody answered
                    raise NoDaemon(str(error)) from None
                with suppress(TimeoutError):
                    async with asyncio.timeout(ANSWER_SECONDS):
                        return (await anext(answers)).payload
        raise self.no_daemon()

    async def agents(self) -> list[str]:
        if self._status is None:
            await self._main.unsubscribe(f"{self.subjects.prefix}.reply")  # a round trip, which the status precedes
        if self._status is None:
            raise Unavailable(f"{self.no_daemon()} Until one has connected, the broker would drop the task.")
        return list(self._status.get("agents", ()))

    async def _serve(self, exits: AsyncExitStack, subscriptions: Subscriptions) -> None:
        name = self.broker.client_id or f"{self.subjects.prefix}-daemon"
        online, offline = (
            orjson.dumps({"status": word, "agents": subscriptions.agents}) for word in ("online", "offline")
        )
        will = aiomqtt.Will(topic_of(self.subjects.status), offline, qos=1, retain=True)
        self._main = Session(self, name, self._route, will=will)
        await self._main.open(exits)
        self._patterns[self.control] = self.subjects.control("*")
        await self._main.subscribe(self.subjects.control("*"))
        self.tasks = [await self._persistent(exits, f"{name}-tasks", self.subjects.task(">"))]
        for trigger, pattern in subscriptions.triggers.items():
            self.triggers[trigger] = await self._persistent(exits, f"{name}-{_digest(trigger, pattern)}", pattern)
        present = {_digest(*each) for each in subscriptions.triggers.items()}
        for digest in {_digest(*each) for each in subscriptions.former_triggers} - present:
            await self._end_session(f"{name}-{digest}")
        exits.push_async_callback(self._sign_off, offline)
        try:
            await self._main.publish(self.subjects.status, online, qos=1, retain=True)
        except Declined as error:
            log.error("%s Until then, `--bus` finds no daemon.", error)

    async def _persistent(self, exits: AsyncExitStack, name: str, pattern: str) -> Mailbox:
        mailbox = Mailbox()
        session = Session(self, name, lambda delivery, qos: mailbox.put(delivery, droppable=not qos), persistent=True)
        await session.open(exits)
        await session.subscribe(pattern)
        return mailbox

    async def _end_session(self, name: str) -> None:
        """Stop the broker from collecting messages for a session, by connecting as it with a clean start."""
        with suppress(Unavailable):
            async with AsyncExitStack() as exits:
                await Session(MqttBus(self.broker), name, self._route).open(exits)

    async def _sign_off(self, status: bytes) -> None:
        """A clean disconnect cancels the will, so the daemon publishes its last status itself."""
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(2):
                await self._main.publish(self.subjects.status, status, qos=1, retain=True)

    def _route(self, delivery: Delivery, qos: int) -> None:
        if delivery.subject == topic_of(self.subjects.status):
            with suppress(ValueError, TypeError):
                self._status = dict(orjson.loads(delivery.payload))
        for mailbox, pattern in self._patterns.items():
            if matches(pattern, delivery.subject):
                mailbox.put(delivery)


def _digest(trigger: tuple[str, str], pattern: str) -> str:
    """A changed pattern gets a new session, as the old one would go on with the old subscription."""
    return hashlib.sha256(repr((trigger, filter_of(pattern))).encode()).hexdigest()[:10]
