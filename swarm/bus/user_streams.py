"""Reading a JetStream stream that the user owns. swarm makes one consumer on it, and changes nothing else."""

from nats import errors
from nats.aio.client import Client
from nats.js import JetStreamContext

from swarm.bus.base import Delivery, StreamSource, StreamTrouble
from swarm.bus.jetstream import Streams, pull, pull_settings
from swarm.core.errors import Unavailable
from swarm.core.subjects import parts_of


class StreamReader:
    def __init__(self, client: Client, streams: Streams, source: StreamSource) -> None:
        self._client, self._streams, self._source = client, streams, source
        self._subject = ".".join(parts_of(source.pattern))
        self._subscription: JetStreamContext.PullSubscription | None = None

    async def open(self) -> JetStreamContext.PullSubscription:
        """Make the consumer if it is missing. One that exists keeps its place and its operator's settings."""
        source = self._source
        try:
            await self._reconcile(is_first=self._subscription is None)
            bind = self._client.jetstream().pull_subscribe_bind
            self._subscription = self._subscription or await bind(source.consumer, source.stream)
        except (Unavailable, errors.Error) as error:
            raise StreamTrouble(str(error)) from None
        return self._subscription

    async def take(self, most: int) -> list[Delivery]:
        subscription = self._subscription or await self.open()
        try:
            deliveries = await pull(subscription, most)
        except Unavailable as error:
            await self.open()
            raise StreamTrouble(str(error)) from None
        if not deliveries:  # a pull from a consumer that was deleted is silent too
            await self.open()
        return deliveries

    async def _reconcile(self, *, is_first: bool) -> None:
        streams, stream, name = self._streams, self._source.stream, self._source.consumer
        if found := await streams.ask(f"CONSUMER.INFO.{stream}.{name}"):
            settings = found["config"]
            if settings.get("deliver_subject") or settings["ack_policy"] != "explicit":
                raise Unavailable(f"{name} is not a pull consumer with explicit acknowledgements. Name another.")
            # Only at first, or daemons with different files would undo each other's change without end.
            if not is_first or settings.get("filter_subject") == self._subject:
                return
            settings |= {"filter_subject": self._subject}
        else:
            settings = pull_settings(streams.broker, name, self._subject) | {"deliver_policy": self._source.start}
        if not await streams.ask(f"CONSUMER.DURABLE.CREATE.{stream}.{name}", stream_name=stream, config=settings):
            raise Unavailable(f"There is no stream {stream} at {streams.broker.where}. swarm does not make it.")
