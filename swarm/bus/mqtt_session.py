"""One MQTT connection.

aiomqtt 2 can neither hold back an acknowledgement nor tell of a refused message, so this uses its paho client directly.
"""

import asyncio
import hashlib
import logging
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from functools import partial
from typing import Any, cast
from urllib.parse import urlsplit

import aiomqtt
from paho.mqtt.client import MQTTMessage, MQTTMessageInfo
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from swarm.bus.access import tls_context, unreachable
from swarm.bus.base import ANSWER_SECONDS, Bus, Delivery
from swarm.core.errors import Refused, Unavailable
from swarm.core.subjects import parts_of

log = logging.getLogger(__name__)

_NEVER_EXPIRES = 0xFFFFFFFF
_UNACKNOWLEDGED = 100
_FAILURE = 0x80  # reason codes from here on


def topic_of(address: str) -> str:
    return address if "/" in address else address.replace(".", "/")


def filter_of(pattern: str) -> str:
    return "/".join({"*": "+", ">": "#"}.get(part, part) for part in parts_of(pattern))


class Session:
    def __init__(
        self,
        bus: Bus,
        name: str,
        receive: Callable[[Delivery, int], None],
        *,
        persistent: bool = False,
        will: aiomqtt.Will | None = None,
    ) -> None:
        broker, server = bus.broker, urlsplit(bus.broker.url[0])
        self._bus, self._receive, self._persistent = bus, receive, persistent
        self._modern = broker.mqtt_version == "5"
        self._client = aiomqtt.Client(
            str(server.hostname),
            server.port or 0,
            identifier=name,
            username=broker.user,
            password=broker.password.get_secret_value() if broker.password else None,
            tls_context=tls_context(broker),
            will=will,
            keepalive=30,
            timeout=ANSWER_SECONDS,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            **self._version_options(),
        )
        self._client.pending_calls_threshold = 1 << 16
        self._paho = cast(Any, self._client)._client
        self._paho.manual_ack_set(persistent)
        self._paho.on_message = self._on_message
        self._paho.on_connect = partial(self._on_connect, self._paho.on_connect)
        self._paho.on_publish = self._on_publish
        self._paho.on_socket_register_write = self._on_output
        self._loop = asyncio.get_running_loop()
        self._acks: dict[int, asyncio.Future[ReasonCode]] = {}
        self._refusal: ReasonCode | None = None  # of the last message. Some brokers hang up after one

    async def open(self, exits: AsyncExitStack) -> None:
        exits.push_async_callback(self._close)
        self._client._disconnected.add_done_callback(self._on_lost)
        try:
            await self._client.__aenter__()
        except (aiomqtt.MqttError, ValueError) as error:
            raise unreachable(self._bus.broker, error) from None

    async def subscribe(self, pattern: str, qos: int = 1) -> None:
        with self._failing(f"subscribe to {pattern}"):
            (code,) = await self._client.subscribe(filter_of(pattern), qos)
        if getattr(code, "value", code) >= _FAILURE:
            log.error("%s refuses a subscription to %s: %s.", self._bus.broker.where, filter_of(pattern), code)

    async def unsubscribe(self, pattern: str) -> None:
        with suppress(aiomqtt.MqttError):
            await self._client.unsubscribe(filter_of(pattern))

    async def publish(self, address: str, payload: bytes, qos: int, retain: bool = False) -> None:
        topic, is_response, correlation = address.partition("#")
        topic, properties = topic if is_response else topic_of(topic), None
        with self._failing(f"publish to {topic}"):
            if correlation and self._modern:
                properties = _properties(PacketTypes.PUBLISH, CorrelationData=bytes.fromhex(correlation))
            ack = await self._wait_for_ack(self._paho.publish(topic, payload, qos, retain, properties))
        if ack.is_failure:
            raise self._bus.declined(topic, ack)

    async def _wait_for_ack(self, sent: MQTTMessageInfo) -> ReasonCode:
        if sent.rc:
            raise aiomqtt.MqttCodeError(sent.rc)
        self._acks[sent.mid] = self._loop.create_future()
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                return await self._acks[sent.mid]
        except TimeoutError:
            raise aiomqtt.MqttError("the broker does not answer") from None
        finally:
            del self._acks[sent.mid]

    def _version_options(self) -> dict[str, Any]:
        if not self._modern:
            return {"protocol": aiomqtt.ProtocolVersion.V311, "clean_session": not self._persistent}
        expiry = _NEVER_EXPIRES if self._persistent else 0
        properties = _properties(PacketTypes.CONNECT, SessionExpiryInterval=expiry, ReceiveMaximum=_UNACKNOWLEDGED)
        return {"protocol": aiomqtt.ProtocolVersion.V5, "clean_start": not self._persistent, "properties": properties}

    def _on_message(self, _client: object, _data: object, message: MQTTMessage) -> None:
        async def ack() -> None:
            self._paho.ack(message.mid, message.qos)

        delivery = Delivery(message.topic, bytes(message.payload), retained=bool(message.retain), ack=ack)
        if self._persistent:
            delivery.content = "m" + hashlib.sha256(message.topic.encode() + b"\0" + message.payload).hexdigest()[:16]
            delivery.id = delivery.content + secrets.token_hex(6)
        if response := getattr(message.properties, "ResponseTopic", None):
            # No topic has a `#`, so one address can carry both, through the store and back to `publish`.
            delivery.reply = f"{response}#{getattr(message.properties, 'CorrelationData', b'').hex()}"
        self._receive(delivery, message.qos)

    def _on_connect(self, then: Callable[..., None], *arguments: Any) -> None:
        if announced := getattr(arguments[-1], "MaximumPacketSize", None):
            self._bus.fit_within(announced)
        then(*arguments)

    def _on_publish(self, _client: object, _data: object, mid: int, code: ReasonCode, _properties: object) -> None:
        self._refusal = code if code.is_failure else None
        if (ack := self._acks.get(mid)) and not ack.done():
            ack.set_result(code)

    def _on_output(self, _client: object, _data: object, connection: socket.socket) -> None:
        self._loop.call_soon_threadsafe(self._watch, connection)

    def _watch(self, connection: socket.socket) -> None:
        """aiomqtt would watch the descriptor even if it has been closed since, and may be another's."""
        if connection.fileno() >= 0:
            try:
                self._loop.add_writer(connection.fileno(), self._write)
            except RuntimeError:  # after a reset uvloop stops polling, even if the reader has not got that far
                self._bus.lose("the broker hung up")

    def _write(self) -> None:
        try:
            self._paho.loop_write()
        except OSError as error:
            self._bus.lose(str(error))

    def _on_lost(self, ended: asyncio.Future[None]) -> None:
        if not ended.cancelled():
            ended.exception()
        if self._refusal is not None:
            self._bus.lose(f"the broker refused a message ({self._refusal}) and hung up")
        self._bus.lose("the broker hung up, or another daemon has the same bus.client_id")

    async def _close(self) -> None:
        with suppress(aiomqtt.MqttError, OSError):
            async with asyncio.timeout(2):
                if self._paho.is_connected():
                    await self._client.__aexit__(None, None, None)
        self._paho._sock_close()

    @contextmanager
    def _failing(self, doing: str) -> Iterator[None]:
        try:
            yield
        except aiomqtt.MqttError as error:
            self._bus.lose(str(error))  # or paho would keep the message, and the outbox send it a second time
            raise Unavailable(f"Cannot {doing} at {self._bus.broker.where}: {error}.") from None
        except ValueError as error:
            raise Refused(f"Cannot {doing}: {error}") from None


def _properties(packet: int, **values: object) -> Properties:
    properties = Properties(packet)  # type: ignore[no-untyped-call]
    for name, value in values.items():
        setattr(properties, name, value)
    return properties
