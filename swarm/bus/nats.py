"""NATS: tasks and results in JetStream, and the rest as core messages."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress

import orjson
from nats import errors
from nats.aio.client import Client, RawCredentials
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.js.errors import NoStreamResponseError

from swarm.bus.access import read_credentials, read_seed, tls_context, unreachable
from swarm.bus.base import ANSWER_SECONDS, Bus, Delivery, Mailbox, StreamTrouble, Subscriptions
from swarm.bus.jetstream import Streams
from swarm.bus.user_streams import StreamReader
from swarm.config.broker import Broker
from swarm.core.errors import Refused, TooLarge, Unavailable
from swarm.core.subjects import parts_of
from swarm.core.text import Json

log = logging.getLogger(__name__)


class NatsBus(Bus):
    def __init__(self, broker: Broker) -> None:
        super().__init__(broker)
        self._client = Client()
        self._streams = Streams(self._client, broker)
        self._last_error: Exception | None = None
        self._sending: dict[asyncio.Event, str] = {}  # each is set if the server refuses its address

    async def open(self, exits: AsyncExitStack, subscriptions: Subscriptions | None) -> None:
        exits.push_async_callback(self._close)
        await self._connect()
        self.fit_within(self._client.max_payload)
        if subscriptions is None:
            return
        with self._failing("subscribe"):
            self.tasks = await self._streams.serve(subscriptions)
            # Daemons that share a broker share each group, and one of them gets each message.
            await self._subscribe(self.subjects.control("*"), self.control, "control")
            for name, pattern in subscriptions.triggers.items():
                self.triggers[name] = mailbox = Mailbox()
                await self._subscribe(pattern, mailbox, ".".join((self.subjects.prefix, *name)))
            for name, source in subscriptions.streams.items():
                self.triggers[name] = reader = StreamReader(self._client, self._streams, source)
                with suppress(StreamTrouble):  # its listener tries again, and tells of it
                    await reader.open()

    async def publish(self, address: str, payload: bytes, id: str | None = None) -> None:
        with self._unless_refused(address), self._failing(f"publish to {address}"):
            if address.startswith((self.subjects.task(""), self.subjects.result(""))):
                headers = {"Nats-Msg-Id": id} if id else None
                await self._client.jetstream().publish(address, payload, ANSWER_SECONDS, headers=headers)
            else:
                await self._client.publish(address, payload)
                await self._confirm()

    async def announce(self, address: str, payload: bytes) -> None:
        with self._failing(f"publish to {address}"):
            await self._client.publish(address, payload)

    @asynccontextmanager
    async def listen(self, pattern: str) -> AsyncIterator[Mailbox]:
        mailbox = Mailbox()
        with self._failing(f"subscribe to {pattern}"):
            subscription = await self._subscribe(pattern, mailbox)
        try:
            yield mailbox
        finally:
            with suppress(errors.Error):
                await subscription.unsubscribe()

    async def request(self, subject: str, fields: Json) -> bytes:
        with self._failing(f"publish to {subject}"):
            try:
                return (await self._client.request(subject, orjson.dumps(fields), ANSWER_SECONDS)).data
            except (errors.NoRespondersError, TimeoutError):
                raise self.no_daemon() from None

    async def agents(self) -> list[str]:
        with suppress(Unavailable):
            return await self._streams.consumers()
        return []

    async def kept_result(self, run: str) -> bytes | None:
        with suppress(Unavailable):
            return await self._streams.last_result(run)
        return None

    async def check(self) -> None:
        await self._streams.check()

    async def _connect(self) -> None:
        broker, tls = self.broker, tls_context(self.broker)
        seed = read_seed(broker.nkey) if broker.nkey else None
        credentials = RawCredentials(read_credentials(broker.credentials)) if broker.credentials else None
        try:
            await self._client.connect(
                list(broker.url),
                name="swarm",
                tls=tls,
                user=broker.user,
                password=broker.password.get_secret_value() if broker.password else None,
                token=broker.token.get_secret_value() if broker.token else None,
                nkeys_seed_str=seed,
                user_credentials=credentials,
                allow_reconnect=False,
                max_reconnect_attempts=1,  # with 0 it would try for ever
                reconnect_time_wait=0,
                connect_timeout=5,
                ping_interval=10,
                error_cb=self._on_error,
                closed_cb=self._on_closed,
            )
        except Exception as error:  # what answers on that port may be anything
            cause = self._last_error if isinstance(error, errors.NoServersError) else None
            raise unreachable(broker, cause or error) from None

    async def _subscribe(self, pattern: str, mailbox: Mailbox, group: str = "") -> Subscription:
        async def arrived(message: Msg) -> None:
            mailbox.put(Delivery(message.subject, message.data, message.reply or None))

        subscription = await self._client.subscribe(".".join(parts_of(pattern)), group, arrived)
        await self._confirm()
        return subscription

    async def _confirm(self) -> None:
        """Wait until the server has all that was sent. The library's first ping can overtake what it has buffered."""
        await self._client.flush()
        await self._client.flush()

    async def _on_error(self, error: Exception) -> None:
        self._last_error = error
        if isinstance(error, errors.UnexpectedEOF):
            self.lose("the broker hung up")
        elif refused := [each for each, to in self._sending.items() if f'publish to "{to.lower()}"' in str(error)]:
            for each in refused:
                each.set()
        elif self._client.is_connected:
            log.warning("%s says: %s", self.broker.where, error)

    async def _on_closed(self) -> None:
        self.lose(str(self._client.last_error or "the broker hung up"))

    async def _close(self) -> None:
        with suppress(Exception):  # it may never have opened
            async with asyncio.timeout(2):
                await self._client.close()

    @contextmanager
    def _unless_refused(self, address: str) -> Iterator[None]:
        """The server tells of a refusal on the side, and the message seems sent, or its acknowledgement late."""
        refused = asyncio.Event()
        self._sending[refused] = address
        try:
            yield
        except Unavailable:
            if not refused.is_set():
                raise
        finally:
            del self._sending[refused]
        if refused.is_set():
            raise self.declined(address, "Permissions violation")

    @contextmanager
    def _failing(self, doing: str) -> Iterator[None]:
        try:
            yield
        except errors.MaxPayloadError:
            limit = self._client.max_payload
            raise TooLarge(f"The message is too large: max_payload at {self.broker.where} is {limit:,}.") from None
        except errors.BadSubjectError:
            raise Refused(f"Cannot {doing}: that is not a valid subject.") from None
        except NoStreamResponseError:
            raise Unavailable(f"Cannot {doing}: no stream takes it. `swarm serve` makes the streams.") from None
        except (errors.Error, OSError) as error:
            if self._client.is_closed:
                self.lose("the broker hung up")
            raise Unavailable(f"Cannot {doing} at {self.broker.where}: {error}.") from None
