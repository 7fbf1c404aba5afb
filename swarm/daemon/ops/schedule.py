"""Operations on schedules."""

from typing import Any

from pydantic import ValidationError

from swarm.config.load import explain
from swarm.config.root import Config
from swarm.core.errors import NotFound, suggest
from swarm.core.task import Count, new_id
from swarm.core.timetable import iso
from swarm.daemon.desk import Desk
from swarm.daemon.ops import op
from swarm.schedule import listing, plans, slots
from swarm.schedule.jobs import Job
from swarm.store import schedules

Json = dict[str, Any]


@op("list")
async def list_all(desk: Desk) -> list[Json]:
    return await desk.store.read(listing.listing, _config(desk))


@op("run")
async def run(desk: Desk, name: str) -> Json:
    job = await _find(desk, name)
    id = job.id_with(new_id())
    await desk.store.write(slots.run_now, job, id, await plans.plan(job, _config(desk), desk.home, by_hand=True))
    return {"id": id, "daemon": desk.node is not None}


@op("pause")
async def pause(desk: Desk, name: str) -> Json:
    job = await _find(desk, name)
    return listing.row_of(job, await desk.store.write(slots.pause, job))


@op("resume")
async def resume(desk: Desk, name: str) -> Json:
    job = await _find(desk, name)
    return listing.row_of(job, await desk.store.write(slots.resume, job))


@op("history")
async def history(desk: Desk, name: str | None = None, limit: Count = 50) -> list[Json]:
    """Ticks, newest first. Those of a schedule that was removed or is over are still there."""
    ticks = await desk.store.read(schedules.history, name, limit)
    if name and not ticks:
        await _find(desk, name)
    known = await desk.store.read(listing.current, _config(desk))
    zones = {name: job.settings.zone for name, (job, _) in known.items()}
    return [tick | {"slot": iso(tick["slot"], zones.get(tick["schedule"]))} for tick in ticks]


async def _find(desk: Desk, name: str) -> Job:
    known = await desk.store.read(listing.current, _config(desk))
    if name not in known:
        raise NotFound(f"There is no schedule named {name[:200]!r}. {suggest(name, known)}")
    return known[name][0]


def _config(desk: Desk) -> Config:
    """Without a daemon, only the part that schedules use, so that a model's key need not be set."""
    if desk.node:
        return desk.node.config
    document = desk.document
    agents = {
        name: {key: document.expanded("agents", name, key) for key in ("heartbeat", "workspace")}
        for name in desk.agents
    }
    context = {"document": document, "folder": document.path and document.path.parent}
    try:
        return Config.model_validate({"agents": agents, "schedules": document.expanded("schedules")}, context=context)
    except ValidationError as error:
        raise explain(document, error) from None
