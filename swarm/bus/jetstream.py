"""The two streams and their consumers. JetStream's own JSON is used, so that settings unknown to swarm survive."""

import asyncio
import hashlib
import logging
from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import orjson
from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext

from swarm.bus.base import ANSWER_SECONDS, Delivery, Queue, Subscriptions
from swarm.config.broker import Broker
from swarm.core.errors import Unavailable
from swarm.core.text import Json

log = logging.getLogger(__name__)

_NANOSECONDS = 10**9
_PULL_SECONDS = 5
_DUPLICATE_SECONDS = 120


class Streams:
    def __init__(self, client: Client, broker: Broker) -> None:
        self.broker = broker
        self.subjects = broker.subjects
        stem = broker.prefix.upper().replace(".", "_")
        self.tasks, self.results = f"{stem}_TASKS", f"{stem}_RESULTS"
        self._client = client

    async def serve(self, subscriptions: Subscriptions) -> list[Queue]:
        """Bring streams and consumers in line with the configuration. Other daemons' consumers are left alone."""
        await self.reconcile(subscriptions.agents)
        for agent in subscriptions.retired:
            consumer = await self.ask(f"CONSUMER.INFO.{self.tasks}.{agent}")
            if consumer and not consumer["num_waiting"]:
                await self.ask(f"CONSUMER.DELETE.{self.tasks}.{agent}")
        bind = self._client.jetstream().pull_subscribe_bind
        consumers = {agent: _Consumer(self, agent, await bind(agent, self.tasks)) for agent in subscriptions.agents}
        return [*consumers.values(), _Sweeper(self, consumers)]

    async def reconcile(self, agents: Sequence[str]) -> None:
        for name, (needed, _) in self._stream_settings().items():
            if (found := await self.ask(f"STREAM.INFO.{name}")) is None:
                await self._create_stream(name)
            elif changes := {key: value for key, value in needed.items() if found["config"].get(key) != value}:
                were = {key: found["config"].get(key) for key in changes}
                log.warning("Changing the stream %s from %s to %s, as swarm or `bus` asks.", name, were, changes)
                await self.ask(f"STREAM.UPDATE.{name}", **found["config"] | changes)
        for agent in agents:
            await self._reconcile_consumer(agent)

    async def check(self) -> None:
        """Make the streams if they are missing, as the daemon would. Those that exist are left alone."""
        for name in self._stream_settings():
            if await self.ask(f"STREAM.INFO.{name}") is None:
                await self._create_stream(name)

    async def remake(self, agent: str) -> None:
        """Make an agent's consumer anew. No task is lost, as they belong to the stream."""
        await self.ask(f"CONSUMER.DELETE.{self.tasks}.{agent}")
        await self._put_consumer(agent, self._settings(agent))

    async def consumers(self) -> list[str]:
        names: list[str] = []
        while (page := await self.ask(f"CONSUMER.NAMES.{self.tasks}", offset=len(names))) and page["consumers"]:
            names += page["consumers"]
            if len(names) >= page["total"]:
                break
        return names

    async def last_result(self, run: str) -> bytes | None:
        found = await self.ask(f"STREAM.MSG.GET.{self.results}", last_by_subj=self.subjects.result(run))
        return b64decode(found["message"].get("data", "")) if found else None

    async def ask(self, operation: str, **fields: Any) -> Json | None:
        """One call of the JetStream API. `None` if there is no such thing."""
        where, body = self.broker.where, orjson.dumps(fields) if fields else b""
        try:
            answer: Json = orjson.loads((await self._client.request(f"$JS.API.{operation}", body, ANSWER_SECONDS)).data)
        except errors.NoRespondersError:
            raise Unavailable(f"JetStream is off at {where}. Start nats-server with `-js`.") from None
        except errors.Error as error:
            raise Unavailable(f"JetStream at {where} did not answer {operation}: {error}.") from None
        if (problem := answer.get("error")) and problem["code"] != 404:
            advice = " Set bus.max_stream_bytes." if "max bytes" in problem["description"] else ""
            raise Unavailable(f"JetStream at {where} refused {operation}: {problem['description']}.{advice}")
        return None if problem else answer

    def _stream_settings(self) -> dict[str, tuple[Json, Json]]:
        """By stream: what it must have, and what else a new one gets."""
        broker, keep = self.broker, self.broker.keep_results
        copies = {"num_replicas": broker.replicas}
        age = {
            "max_age": int(keep * _NANOSECONDS),
            "duplicate_window": int(min(keep, _DUPLICATE_SECONDS) * _NANOSECONDS),
        }
        both = copies if "replicas" in broker.model_fields_set else {}
        tasks: Json = {"subjects": [self.subjects.task(">")], "retention": "workqueue", **both}
        results: Json = {"subjects": [self.subjects.result(">")], "max_msgs_per_subject": 1, **both}
        if "keep_results" in broker.model_fields_set:
            results |= age
        if size := broker.max_stream_bytes:
            tasks |= {"max_bytes": size, "discard": "new"}  # else it would drop tasks that it has acknowledged
            results |= {"max_bytes": size}
        return {self.tasks: (tasks, copies), self.results: (results, copies | age)}

    async def _create_stream(self, name: str) -> None:
        needed, defaults = self._stream_settings()[name]
        await self.ask(f"STREAM.CREATE.{name}", **defaults | needed, name=name, storage="file")

    async def _reconcile_consumer(self, agent: str) -> None:
        found = await self.ask(f"CONSUMER.INFO.{self.tasks}.{agent}")
        present = found["config"] if found else {}
        if (wanted := present | self._settings(agent)) == present:
            return
        try:
            await self._put_consumer(agent, wanted)
        except Unavailable:
            if not found:
                raise
            await self.remake(agent)  # some settings cannot be changed

    async def _put_consumer(self, agent: str, settings: Json) -> None:
        await self.ask(f"CONSUMER.DURABLE.CREATE.{self.tasks}.{agent}", stream_name=self.tasks, config=settings)

    def _settings(self, agent: str) -> Json:
        return pull_settings(self.broker, agent, self.subjects.task(agent))


class _Consumer:
    """One agent's tasks."""

    def __init__(self, streams: Streams, agent: str, subscription: JetStreamContext.PullSubscription) -> None:
        self._streams, self._agent, self._subscription = streams, agent, subscription
        self._oldest = 0  # the sequence of the agent's oldest task in the stream, when last looked at
        self._empty_seconds = 0.0  # seconds of pulling that brought nothing, while that task was there

    async def repair_if_stalled(self) -> None:
        """After a failover, a consumer can lose sight of tasks that the stream has. A new one starts from the first."""
        streams = self._streams
        subject = streams.subjects.task(self._agent)
        first = await streams.ask(f"STREAM.MSG.GET.{streams.tasks}", next_by_subj=subject, seq=1)
        oldest = first["message"]["seq"] if first else 0
        if not oldest or oldest != self._oldest:
            self._oldest, self._empty_seconds = oldest, 0.0
        elif self._empty_seconds > _PULL_SECONDS + 2 * streams.broker.ack_seconds:
            log.warning("NATS holds tasks for %s that it does not deliver. Making its consumer anew.", self._agent)
            self._empty_seconds = 0.0
            await streams.remake(self._agent)

    async def take(self, most: int) -> list[Delivery]:
        deliveries = await pull(self._subscription, most)
        self._empty_seconds += 0 if deliveries else _PULL_SECONDS
        return deliveries


class _Sweeper:
    """Checks the stream from time to time: repairs what is deleted or stalled, and takes unknown agents' tasks."""

    def __init__(self, streams: Streams, served: dict[str, _Consumer]) -> None:
        self._streams = streams
        self._served = served
        self._unserved_before: set[str] = set()
        self._busy = False

    async def take(self, most: int) -> list[Delivery]:
        if not self._busy:
            await asyncio.sleep(self._streams.broker.sweep_seconds)
        before, self._unserved_before = self._unserved_before, await self._sweep()
        found: list[Delivery] = []
        for subject in before & self._unserved_before:
            found += await self._read(subject, most - len(found))
        self._busy = len(found) == most
        return found

    async def _sweep(self) -> set[str]:
        """Gives the subjects that have tasks and belong to no agent."""
        streams = self._streams
        tasks = await streams.ask(f"STREAM.INFO.{streams.tasks}", subjects_filter=">")
        waiting = set(tasks["state"].get("subjects", ())) if tasks else set()
        ours = {streams.subjects.task(agent): consumer for agent, consumer in self._served.items()}
        for subject in waiting & ours.keys():
            await ours[subject].repair_if_stalled()
        unconsumed = waiting and waiting - set(map(streams.subjects.task, await streams.consumers()))
        if unconsumed & ours.keys() or not tasks or not await streams.ask(f"STREAM.INFO.{streams.results}"):
            await streams.reconcile(list(self._served))
        return unconsumed - ours.keys()

    async def _read(self, subject: str, most: int) -> list[Delivery]:
        """The subject may be a wildcard that someone published to. It then matches real agents' tasks, which stay."""
        found: list[Delivery] = []
        get = partial(self._streams.ask, f"STREAM.MSG.GET.{self._streams.tasks}", next_by_subj=subject)
        after = 0
        while len(found) < most and (answer := await get(seq=after + 1)):
            message = answer["message"]
            after, payload = message["seq"], b64decode(message.get("data", ""))
            if message["subject"] == subject:
                ack = partial(self._delete, after)
                found.append(Delivery(subject, payload, id=_id(after, message["time"]), ack=ack))
        return found

    async def _delete(self, sequence: int) -> None:
        with suppress(Unavailable):  # another daemon was quicker, or else the next round finds it again
            await self._streams.ask(f"STREAM.MSG.DELETE.{self._streams.tasks}", seq=sequence, no_erase=True)


async def pull(subscription: JetStreamContext.PullSubscription, most: int) -> list[Delivery]:
    messages: list[Msg] = []
    try:
        # A pull for many waits until it has them all, so pull for one and then for what is known to be there.
        with suppress(TimeoutError):
            messages += await subscription.fetch(1, _PULL_SECONDS)
            if more := min(most - 1, messages[0].metadata.num_pending):
                messages += await subscription.fetch(more, 0.5)
    except errors.Error as error:
        raise Unavailable(f"Cannot pull messages: {error}.") from None
    return [_delivery(message) for message in messages]


def pull_settings(broker: Broker, name: str, subject: str) -> Json:
    return {
        "durable_name": name,
        "filter_subject": subject,
        "ack_policy": "explicit",
        "ack_wait": int(broker.ack_seconds * _NANOSECONDS),
        "max_deliver": -1,  # the server would give up in silence
    }


def _delivery(message: Msg) -> Delivery:
    metadata = message.metadata
    id = _id(metadata.sequence.stream, metadata.timestamp.timestamp())
    parent = next((value for name, value in (message.headers or {}).items() if name.lower() == "traceparent"), None)
    return Delivery(
        message.subject,
        message.data,
        id=id,
        attempts=metadata.num_delivered,
        traceparent=parent,
        ack=message.ack,
        hold=message.in_progress,
    )


def _id(sequence: int, stored: object) -> str:
    """The time counts too, as a stream that is made anew uses its numbers again."""
    return f"n{sequence}-{hashlib.sha256(str(stored).encode()).hexdigest()[:10]}"
