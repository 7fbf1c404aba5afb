"""Operations on schedules."""

from pydantic import ValidationError

from swarm.config.load import explain
from swarm.config.root import Config
from swarm.core.errors import NotFound, Refused, suggest
from swarm.core.task import Count, new_id
from swarm.core.text import Json, excerpt
from swarm.core.timetable import iso
from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.features.schedules import actions, listing, queries, slots
from swarm.features.schedules.jobs import Job


@op("list")
async def list_all(context: OpContext) -> list[Json]:
    return await context.store.read(listing.listing, _config(context))


@op("tasks")
async def tasks(context: OpContext) -> dict[str, Json]:
    """By name, what each schedule asks of its agent. `list` leaves that out, as it is part of `swarm status`."""
    known = await context.store.read(listing.current, _config(context))
    return {name: _task_of(context, job) for name, (job, _) in known.items()}


@op("run")
async def run(context: OpContext, name: str) -> Json:
    job = await _find(context, name)
    id = job.id_with(new_id())
    action = await actions.action_for(job, _config(context), context.home, by_hand=True)
    await context.store.write(slots.run_now, context.intake, job, id, action)
    return {"id": id, "daemon": context.node is not None}


@op("pause")
async def pause(context: OpContext, name: str) -> Json:
    job = await _find(context, name)
    return listing.row_of(job, await context.store.write(slots.pause, job))


@op("resume")
async def resume(context: OpContext, name: str) -> Json:
    job = await _find(context, name)
    return listing.row_of(job, await context.store.write(slots.resume, job))


@op("cancel")
async def cancel(context: OpContext, name: str, user: str | None = None) -> str:
    """End a job that an agent has set: any, or one of this user's."""
    known = await context.store.read(listing.current, config := _config(context))
    job, state = known.get(name) or known.get(f"job:{name}") or (None, None)
    if not (job and state and (user is None or _is_for(job, state, config, user))):
        raise NotFound(f"There is no job named {name[:200]!r}. {suggest(name, known) if user is None else ''}".strip())
    if state.job is None:
        raise Refused(f"{name} is in agents.yaml. Remove it there, or run `swarm schedule pause {name}`.")
    await context.store.write(queries.end, job.name)
    return job.name


@op("of_user")
async def of_user(context: OpContext, agent: str, user: str | None = None) -> list[Json]:
    """The jobs that an agent runs for a user."""
    known = await context.store.read(listing.current, config := _config(context))
    return [
        listing.row_of(job, state) | _task_of(context, job)
        for job, state in known.values()
        if job.agent == agent and _is_for(job, state, config, user)
    ]


@op("history")
async def history(
    context: OpContext, name: str | None = None, limit: Count = 50, before: Count | None = None
) -> list[Json]:
    """Ticks, newest first, also of a schedule that was removed or is over. `before` is the `id` of a page's last."""
    ticks = await context.store.read(queries.history, name, limit, before)
    if name and not (ticks or before):
        await _find(context, name)
    known = await context.store.read(listing.current, _config(context))
    zones = {name: job.settings.zone for name, (job, _) in known.items()}
    return [tick | {"slot": iso(tick["slot"], zones.get(tick["schedule"]))} for tick in ticks]


async def _find(context: OpContext, name: str) -> Job:
    known = await context.store.read(listing.current, _config(context))
    if name not in known:
        raise NotFound(f"There is no schedule named {name[:200]!r}. {suggest(name, known)}")
    return known[name][0]


def _task_of(context: OpContext, job: Job) -> Json:
    prompt = excerpt(context.mask(job.settings.prompt or actions.CHECKLIST), 200)
    return {"prompt": prompt, "user": job.origin.user or job.settings.user}


def _is_for(job: Job, state: queries.State, config: Config, user: str | None) -> bool:
    whose = job.origin.user if state.job else job.settings.user or config.owner
    return (whose or "") in config.names_of(user)


def _config(context: OpContext) -> Config:
    """Without a daemon, only the part that schedules use, so that a model's key need not be set."""
    if context.node:
        return context.node.config
    document = context.document
    agents = {
        name: {key: document.expanded("agents", name, key) for key in ("heartbeat", "workspace", "timezone")}
        for name in context.agents
    }
    top = {key: document.expanded(key) for key in ("schedules", "timezone", "users")}
    beside = {"document": document, "folder": document.path and document.path.parent}
    try:
        return Config.model_validate({"agents": agents} | top, context=beside)
    except ValidationError as error:
        raise explain(document, error) from None
