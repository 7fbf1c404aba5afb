"""What only the dashboard asks for."""

from typing import Any

from swarm.core.task import Budget, Count, Status
from swarm.daemon import logs
from swarm.daemon.desk import Desk
from swarm.daemon.ops import op
from swarm.store import approvals, dashboard, overview

Json = dict[str, Any]
_PAGE = 25
_LATEST_TASKS = 5000


@op("pulse")
async def pulse(desk: Desk) -> Json:
    """What every page shows."""
    node = desk.daemon
    troubles = [f"{name} failed: {why}" for name, why in (node.sources.failing | node.services.failing).items()]
    troubles += filter(None, [desk.store.trouble, node.refused_reload and f"Not reloaded: {node.refused_reload}"])
    return {
        "agents": desk.agents,
        "approvals": len(await desk.store.read(approvals.listing)),
        "troubles": [logs.masked(each) for each in troubles],
    }


@op("live")
async def live(desk: Desk) -> Json:
    return {
        "queue": overview.totals(await desk.store.read(overview.unfinished)),
        "trees": [_with_caps(desk, tree) for tree in await desk.store.read(dashboard.live, _PAGE)],
    }


@op("tasks")
async def tasks(
    desk: Desk, agent: str | None = None, status: Status | None = None, before: Count | None = None
) -> Json:
    found = await desk.store.read(dashboard.tasks, _PAGE + 1, agent, status, before)
    return {"tasks": found[:_PAGE], "older": found[_PAGE - 1]["seq"] if len(found) > _PAGE else None}


@op("run")
async def run(desk: Desk, id: str) -> Json:
    found = await desk.store.read(dashboard.run, id)
    return found | {"tree": _with_caps(desk, found["tree"])}


@op("iterations")
async def iterations(desk: Desk) -> list[tuple[int, int]]:
    return await desk.store.read(dashboard.iterations, _LATEST_TASKS)


def _with_caps(desk: Desk, runs: list[Json]) -> list[Json]:
    """Turn each task's own budget into the one that applies."""
    for each in runs:
        if agent := desk.config.agents.get(each["agent"]):
            budget = Budget.model_construct(**vars(agent.budget)).lowered_by(Budget.model_construct(**each["budget"]))
            each["budget"] = {measure: cap for measure, cap in budget if cap}
    return runs
