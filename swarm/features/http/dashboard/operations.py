"""What only the dashboard asks for."""

import time
from dataclasses import replace

from swarm.core.errors import NotFound
from swarm.core.task import Budget, Count, Status
from swarm.core.text import Json
from swarm.daemon import logs
from swarm.daemon.ops import areas, op
from swarm.daemon.ops.context import OpContext
from swarm.features.approvals import queries as approvals
from swarm.features.http.dashboard import queries
from swarm.features.observe import trace
from swarm.store import overview

_PAGE = 25
_RUNS_OF_A_TREE = 20
_LATEST_TASKS = 5000
_TITLE_CHARS = 200


@op("pulse")
async def pulse(context: OpContext) -> Json:
    """What every page shows."""
    node = context.daemon
    troubles = [f"{name} failed: {why}" for name, why in (node.sources.failing | node.services.failing).items()]
    troubles += filter(None, [context.store.trouble, node.refused_reload and f"Not reloaded: {node.refused_reload}"])
    return {
        "now": time.time(),
        "agents": context.agents,
        "areas": areas(context),
        "approvals": len(await context.store.read(approvals.listing, None, context.scope)),
        "troubles": [logs.masked(each) for each in troubles],
    }


@op("live")
async def live(context: OpContext) -> Json:
    trees = await context.store.read(queries.live, _PAGE + 1, _RUNS_OF_A_TREE, context.scope)
    return {
        "queue": overview.totals(await context.store.read(overview.unfinished, context.scope)),
        "trees": [tree | {"runs": [_shown(context, each) for each in tree["runs"]]} for tree in trees[:_PAGE]],
        "has_more": len(trees) > _PAGE,
    }


@op("tasks")
async def tasks(
    context: OpContext, agent: str | None = None, status: Status | None = None, before: Count | None = None
) -> Json:
    found = await context.store.read(queries.tasks, _PAGE + 1, agent, status, before, context.scope)
    older = found[_PAGE - 1]["seq"] if len(found) > _PAGE else None
    return {"tasks": [_shown(context, each) for each in found[:_PAGE]], "older": older}


@op("run")
async def run(context: OpContext, id: str) -> Json:
    return _shown(context, await context.store.read(queries.run, id))


@op("span")
async def span(context: OpContext, run: str, id: str) -> Json:
    """One span of a run with its whole input and output, which a trace cuts short."""
    for each in (await trace.tree(context.store, run, context.daemon.harness.mask)).walk():
        if each.id == id:
            return trace.as_json(replace(each, children=[]), None)
    raise NotFound("The run has no such step.")


@op("iterations")
async def iterations(context: OpContext) -> list[tuple[int, int]]:
    return await context.store.read(queries.iterations, _LATEST_TASKS)


def _shown(context: OpContext, run: Json) -> Json:
    """With the budget that applies in place of the task's own, and the start of its prompt, without secrets."""
    budget = Budget.model_construct(**run["budget"])
    if agent := context.config.agents.get(run["agent"]):
        budget = Budget.model_construct(**vars(agent.budget)).lowered_by(budget)
    prompt = context.daemon.harness.mask(run["prompt"]).strip()
    title = prompt if len(prompt) <= _TITLE_CHARS else f"{prompt[:_TITLE_CHARS]}…"
    return run | {"budget": {measure: cap for measure, cap in budget if cap}, "prompt": title}
