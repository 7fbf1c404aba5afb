"""Operations on events and dead letters."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from swarm.core.text import Json
from swarm.daemon.following import all_events
from swarm.daemon.intake import read_task
from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.features.bus import dead_letters
from swarm.features.bus.tasks import admit_message


@op("tail")
async def tail(context: OpContext) -> AsyncIterator[Json]:
    """The events of this daemon's runs."""
    async with aclosing(all_events(context.daemon.harness)) as events:
        async for event in events:
            yield event


@op("dead")
async def listing(context: OpContext) -> list[Json]:
    return await context.store.read(dead_letters.listing)


@op("retry")
async def retry(context: OpContext, id: str, agent: str | None = None) -> Json:
    """Admit a dead letter as a task. If it is refused again, it stays."""
    letter = await context.store.read(dead_letters.find, id)
    run = await admit_message(context, agent or letter.agent, await read_task(letter.payload), letter.id, letter.reply)
    await context.store.write(dead_letters.remove, id)
    return {"dead_letter": id, "id": run}


@op("drop")
async def drop(context: OpContext, id: str) -> Json:
    await context.store.read(dead_letters.find, id)  # refuses an unknown id
    await context.store.write(dead_letters.remove, id)
    return {"dead_letter": id}
