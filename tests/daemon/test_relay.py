import asyncio
import json
from contextlib import asynccontextmanager, suppress

import pytest

from swarm.core.errors import Refused, Unavailable
from swarm.daemon.relay import relay, unless_silent
from swarm.store import outbox
from swarm.store.outbox import Destination


@asynccontextmanager
async def relaying(store, send, lane="chat"):
    task = asyncio.create_task(relay(store, lane, send))
    yield
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task


async def post(store, address, *texts, lane="chat", kind="text"):
    await asyncio.gather(*(store.write(outbox.add, Destination(lane, address), kind, each.encode()) for each in texts))


async def until_left(store, count):
    async with asyncio.timeout(60):
        while await store.read(lambda tx: tx.value("SELECT count(*) FROM outbox")) != count:
            await asyncio.sleep(0.01)


async def test_a_slow_address_holds_up_no_other_however_much_it_has_waiting(store):
    sent, unblocked = [], asyncio.Event()

    async def send(message):
        if message.address == "slow":
            await unblocked.wait()
        sent.append(message.payload.decode())

    backlog = list(map(str, range(450)))
    await post(store, "slow", *backlog)
    async with relaying(store, send):
        for text in ("a", "b"):
            await post(store, "quick", text)
            await until_left(store, len(backlog))
        assert sent == ["a", "b"]
        unblocked.set()
        await until_left(store, 0)
    assert sent == ["a", "b", *backlog]


async def test_a_failed_letter_is_tried_again_before_later_ones_and_a_refused_one_is_dropped(store):
    tried = []

    async def send(message):
        tried.append(message.payload)
        if message.payload == b"flaky" and not message.attempts:
            raise Unavailable("away")
        if message.payload == b"bad":
            raise Refused("never")

    await post(store, "room", "first", "flaky", "bad", "last")
    await post(store, "room", "not ours", lane="other")
    async with relaying(store, send):
        await until_left(store, 1)
    assert tried == [b"first", b"flaky", b"flaky", b"bad", b"last"]


async def test_a_stop_in_mid_batch_repeats_only_the_letter_in_flight(store):
    stuck = asyncio.Event()

    async def send(message):
        if message.payload == b"second":
            stuck.set()
            await asyncio.Future()

    await post(store, "room", "first", "second")
    async with relaying(store, send):
        await stuck.wait()
    await until_left(store, 1)
    assert [message.payload for message in await store.read(outbox.due, "chat", 10)] == [b"second"]


@pytest.mark.parametrize(("for_people", "delivered"), [(True, [2, 3, 5]), (False, [1, 2, 3, 4, 5])])
async def test_silence_reaches_only_programs_that_wait_for_a_result(store, for_people, delivered):
    sent, lane = [], "some"

    async def send(message):
        sent.append(message.id)

    endings = [("completed", "**HEARTBEAT_OK**."), ("exhausted", "HEARTBEAT_OK"), ("completed", "The disk is full.")]
    results = [json.dumps({"status": status, "output": output}) for status, output in endings]
    await post(store, "room", *results, lane=lane, kind="result")
    await post(store, "room", "[SILENT]", "hello", lane=lane)
    async with relaying(store, unless_silent(send) if for_people else send, lane):
        await until_left(store, 0)
    assert sent == delivered
