"""What only the dashboard asks for."""

import time
from dataclasses import replace
from typing import Any

from swarm.core.errors import NotFound
from swarm.core.task import Budget, Count, Status
from swarm.daemon import logs
from swarm.daemon.desk import Desk
from swarm.daemon.ops import op
from swarm.observe import trace
from swarm.store import approvals, dashboard, overview

Json = dict[str, Any]
_PAGE = 25
_RUNS_OF_A_TREE = 20
_LATEST_TASKS = 5000
_TITLE_CHARS = 200


@op("pulse")
async def pulse(desk: Desk) -> Json:
    """What every page shows."""
    node = desk.daemon
    troubles = [f"{name} failed: {why}" for name, why in (node.sources.failing | node.services.failing).items()]
    troubles += filter(None, [desk.store.trouble, node.refused_reload and f"Not reloaded: {node.refused_reload}"])
    return {
        "now": time.time(),
        "agents": desk.agents,
        "approvals": len(await desk.store.read(approvals.listing)),
        "troubles": [logs.masked(each) for each in troubles],
    }


@op("live")
async def live(desk: Desk) -> Json:
    trees = await desk.store.read(dashboard.live, _PAGE + 1, _RUNS_OF_A_TREE)
    return {
        "queue": overview.totals(await desk.store.read(overview.unfinished)),
        "trees": [tree | {"runs": [_shown(desk, each) for each in tree["runs"]]} for tree in trees[:_PAGE]],
        "has_more": len(trees) > _PAGE,
    }


@op("tasks")
async def tasks(
    desk: Desk, agent: str | None = None, status: Status | None = None, before: Count | None = None
) -> Json:
    found = await desk.store.read(dashboard.tasks, _PAGE + 1, agent, status, before)
    older = found[_PAGE - 1]["seq"] if len(found) > _PAGE else None
    return {"tasks": [_shown(desk, each) for each in found[:_PAGE]], "older": older}


@op("run")
async def run(desk: Desk, id: str) -> Json:
    return _shown(desk, await desk.store.read(dashboard.run, id))


@op("span")
async def span(desk: Desk, run: str, id: str) -> Json:
    """One span of a run with its whole input and output, which a trace cuts short."""
    for each in (await trace.tree(desk.store, run, desk.daemon.harness.mask)).walk():
        if each.id == id:
            return trace.as_json(replace(each, children=[]), None)
    raise NotFound("The run has no such step.")


@op("iterations")
async def iterations(desk: Desk) -> list[tuple[int, int]]:
    return await desk.store.read(dashboard.iterations, _LATEST_TASKS)


def _shown(desk: Desk, run: Json) -> Json:
    """With the budget that applies in place of the task's own, and the start of its prompt, without secrets."""
    budget = Budget.model_construct(**run["budget"])
    if agent := desk.config.agents.get(run["agent"]):
        budget = Budget.model_construct(**vars(agent.budget)).lowered_by(budget)
    prompt = desk.daemon.harness.mask(run["prompt"]).strip()
    title = prompt if len(prompt) <= _TITLE_CHARS else f"{prompt[:_TITLE_CHARS]}…"
    return run | {"budget": {measure: cap for measure, cap in budget if cap}, "prompt": title}
