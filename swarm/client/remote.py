"""Operations over a broker, for a client on another machine."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, suppress
from itertools import count
from typing import Any

import orjson

from swarm.bus import connect
from swarm.bus.base import Bus, Lost, Mailbox, NoDaemon
from swarm.client.controls import CONTROLS
from swarm.config.broker import Broker
from swarm.core.backoff import backoff
from swarm.core.errors import ConfigError, Full, NotFound, TooLarge, Unavailable, error_from
from swarm.core.subjects import is_part
from swarm.core.task import FINAL, make_task, new_id
from swarm.core.text import Json
from swarm.daemon.intake import choose_agent

OPERATIONS = {"submit", "wait", "bus.tail", *CONTROLS.values()}
_VERDICT_SECONDS = 2.0  # for a daemon to store or refuse a task
_ARRIVAL_SECONDS = 5.0  # for a task to get from the broker to a daemon that has room
_POLL_SECONDS = 2.0


class Remote:
    def __init__(self, broker: Broker) -> None:
        if not broker.url:
            raise ConfigError("The embedded bus cannot be reached from outside. Give a nats:// or mqtt:// URL.")
        self._broker = broker
        self._bus: Bus | None = None
        self._exits = AsyncExitStack()
        self._connecting = asyncio.Lock()

    async def close(self) -> None:
        await self._exits.aclose()

    async def stream(self, op: str, fields: Json) -> AsyncGenerator[Any, None]:
        if op not in OPERATIONS:
            what = "A filter" if op.startswith("bulk.") else f"`{op}`"
            raise ConfigError(f"{what} does not work over the bus. Use it on the daemon's machine.")
        if op == "approvals.list" and fields.get("id") is None:
            raise ConfigError("Over the bus, name the run: `swarm approvals RUN`.")
        if "id" in fields and not is_part(fields["id"]):
            raise NotFound(f"There is no run {fields['id'][:200]!r}: an id has only letters, digits, '_' and '-'.")
        bus = await self._connection()
        if op == "bus.tail":
            async for event in self._tail(bus):
                yield event
        elif op == "wait":
            yield await self._wait(bus, **fields)
        elif op == "submit":
            yield await bus.during(_submit(bus, **fields))
        elif op == "show":
            yield await bus.during(_show(bus, **fields))
        elif op == "files.read":
            yield await bus.during(_control(bus, "file", **fields))
        elif op == "approvals.list":
            yield (await bus.during(_control(bus, "approvals", **fields)))["requests"]
        else:
            yield await bus.during(_control_run(bus, op.rpartition(".")[2], **fields))

    async def _connection(self) -> Bus:
        async with self._connecting:
            if self._bus is None or self._bus.lost.done():
                await self._exits.aclose()
                self._bus = await self._exits.enter_async_context(connect(self._broker))
            return self._bus

    async def _reconnection(self) -> Bus:
        attempts = count(1)
        while True:
            await asyncio.sleep(backoff(next(attempts), first=0.1, longest=5))
            with suppress(Unavailable):
                return await self._connection()

    async def _wait(self, bus: Bus, id: str, timeout: float) -> Json | None:
        """The result once the run has ended, or as last seen when the time is up: `None` if it never was."""
        seen: list[Json] = []
        with suppress(TimeoutError):
            async with asyncio.timeout(max(timeout, _VERDICT_SECONDS)):
                while not (seen and seen[0]["status"] in FINAL):
                    try:
                        await bus.during(_watch(bus, id, seen, time.monotonic() + timeout))
                        break
                    except Lost:
                        bus = await self._reconnection()
        if seen and "next_offset" in seen[0]:
            with suppress(Unavailable):
                return await bus.during(_whole(bus, seen[0]))
        return seen[0] if seen else None

    async def _tail(self, bus: Bus) -> AsyncGenerator[Json, None]:
        while True:
            with suppress(Unavailable):
                async with bus.listen(bus.subjects.event("*", "*")) as events:
                    yield {"type": "following"}
                    while True:
                        for delivery in await bus.during(events.take(100)):
                            if "type" in (event := _object(delivery.payload)):
                                yield event
            bus = await self._reconnection()


async def _submit(bus: Bus, task: Json, agent: str | None = None) -> Json:
    id = task.get("id", new_id())
    checked = make_task(task | {"id": id})
    if checked.reply_to:
        bus.subjects.check_reply(checked.reply_to)
    _require_fit(bus, "task", payload := checked.model_dump_json(exclude_none=True).encode())
    agent = choose_agent(await bus.agents() or [agent if agent and is_part(agent) else "main"], agent)
    async with bus.listen(bus.subjects.dead) as refusals:
        known = "id" in task and await _is_stored(bus, id)
        await bus.publish(bus.subjects.task(agent), payload)
        deadline, pauses = time.monotonic() + _VERDICT_SECONDS, count(1)
        # That a known id has a run says nothing about this task, which may yet be refused as a conflict.
        while (stored := known or await _is_stored(bus, id)) is not None and (known or not stored):
            await _raise_if_refused(refusals, id, backoff(next(pauses), first=0.01, longest=0.3))
            if time.monotonic() > deadline:
                break
    return {"id": id, "daemon": bool(stored), "broker": bus.broker.where}


def _require_fit(bus: Bus, what: str, payload: bytes) -> None:
    if len(payload) > bus.largest:
        raise TooLarge(
            f"The {what} is {len(payload):,} bytes; the broker takes {bus.largest:,} (or bus.max_message_bytes)."
        )


async def _is_stored(bus: Bus, id: str) -> bool | None:
    """`None` if no daemon answers."""
    try:
        await _control(bus, "show", id)
    except (NotFound, Full):
        return False
    except NoDaemon:
        return None
    return True


async def _raise_if_refused(refusals: Mailbox, id: str, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            async for delivery in refusals:
                if (notice := _object(delivery.payload)).get("id") == id:
                    raise error_from(notice["error"], notice["reason"])


async def _watch(bus: Bus, id: str, seen: list[Json], deadline: float) -> None:
    """Keep a run's latest state in `seen` until it is final. Asking again makes up for a result that was missed."""
    expected = time.monotonic() + _ARRIVAL_SECONDS
    async with bus.listen(bus.subjects.result(id)) as results:
        while True:
            try:
                seen[:] = [await _state(bus, id)]
            except NotFound:
                if time.monotonic() > expected:
                    raise
            except Unavailable:
                expected = time.monotonic() + _ARRIVAL_SECONDS + bus.broker.ack_seconds
            if (seen and seen[0]["status"] in FINAL) or time.monotonic() >= deadline:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(min(_POLL_SECONDS, deadline - time.monotonic())):
                    if (result := _object((await anext(results)).payload)).get("status") in FINAL:
                        seen[:] = [result]
                        return


async def _state(bus: Bus, id: str) -> Json:
    try:
        return await _control(bus, "show", id)
    except NoDaemon:
        if kept := await bus.kept_result(id):
            return _object(kept)
        raise


async def _show(bus: Bus, id: str) -> Json:
    return await _whole(bus, await _state(bus, id))


async def _control_run(bus: Bus, op: str, id: str, **fields: Any) -> Json:
    return await _whole(bus, await _control(bus, op, id, **fields))


async def _whole(bus: Bus, result: Json) -> Json:
    """Fetch what was cut from a result. With no daemon to ask, it keeps its mark."""
    if "next_offset" not in result:
        return result
    page, parts = result, [result["output"][: result["next_offset"]]]
    try:
        while "next_offset" in page:
            page = await _control(bus, "show", result["id"], offset=page["next_offset"])
            parts.append(page["output"])
    except NoDaemon:
        return result
    return page | {"output": "".join(parts)}


async def _control(bus: Bus, op: str, id: str, **fields: Any) -> Json:
    given = {name: value for name, value in fields.items() if value is not None}
    _require_fit(bus, "message", orjson.dumps(given))
    answer = _object(await bus.request(bus.subjects.control(id), {"op": op, **given}))
    if "error" in answer:
        raise error_from(answer["error"], answer["reason"])
    return answer


def _object(payload: bytes) -> Json:
    """Anyone may publish anything."""
    with suppress(ValueError):
        if isinstance(fields := orjson.loads(payload), dict):
            return fields
    return {}
