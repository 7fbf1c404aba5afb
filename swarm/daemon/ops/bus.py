"""Operations on events and dead letters."""

from collections.abc import AsyncIterator
from typing import Any

from swarm.core.task import parse_task
from swarm.daemon.bus.sending import following
from swarm.daemon.bus.tasks import admit_message
from swarm.daemon.desk import Desk
from swarm.daemon.ops import op
from swarm.store import dead

Json = dict[str, Any]


@op("tail")
async def tail(desk: Desk) -> AsyncIterator[Json]:
    """The events of this daemon's runs, after one that says that none will be missed from here on."""
    with following(desk.daemon.harness) as events:
        yield {"type": "following"}
        async for event in events:
            yield event


@op("dead")
async def dead_letters(desk: Desk) -> list[Json]:
    return await desk.store.read(dead.listing)


@op("retry")
async def retry(desk: Desk, id: str, agent: str | None = None) -> Json:
    """Admit a dead letter as a task. If it is refused again, it stays."""
    letter = await desk.store.read(dead.find, id)
    run = await admit_message(desk, agent or letter.agent, parse_task(letter.payload), letter.id, letter.reply)
    await desk.store.write(dead.remove, id)
    return {"dead_letter": id, "id": run}


@op("drop")
async def drop(desk: Desk, id: str) -> Json:
    await desk.store.read(dead.find, id)
    await desk.store.write(dead.remove, id)
    return {"dead_letter": id}
