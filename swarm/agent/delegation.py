"""The `delegate` tool: a child is a run like any other, made in its parent's step."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from swarm.agent.act import RunContext
from swarm.agent.run import Run
from swarm.core.errors import ToolError, suggest
from swarm.core.task import Budget, Origin, make_task
from swarm.store import admission
from swarm.tools.registry import Pending, tool


async def _delegate(
    context: RunContext, task: str, agent: str | None = None, iterations: Annotated[int, Field(ge=1)] | None = None
) -> Pending:
    """Give a task to a child agent, which sees nothing but `task`. Several calls in one turn run in parallel."""
    run, children = context.run, context.run.agent.children
    agent = agent or run.lease.agent
    if agent not in (allowed := [run.lease.agent, *children.agents]):
        raise ToolError(f"children.agents does not allow delegating to {agent!r}. {suggest(agent, allowed)}")
    id = f"c{context.key[:19]}"
    seconds = run.budget.seconds and max(run.budget.seconds - run.seconds, 0.001)
    fields = {
        "id": id,
        "prompt": task,
        "session": f"child:{id}",
        "budget": Budget(iterations=min(iterations or children.iterations, children.iterations), seconds=seconds),
        "tools": list(run.tools) if agent == run.lease.agent else None,
        "traceparent": run.lease.task.traceparent,
    }
    parent = run.lease.origin
    model = parent.model if agent == run.lease.agent else None
    origin = Origin("child", parent.user, model, context.call_id, run.seconds, parent.details | {"depth": _depth(run)})
    most = run.config.limits.tree_runs
    run.also(admission.spawn, run.lease.id, agent, make_task(fields), origin, children.concurrent, most)
    return Pending("child", id)


delegate = replace(tool(name="delegate", effect="idempotent")(_delegate), concurrent=True)


async def outfit(run: Run) -> None:
    """Withhold `delegate` from the last generation, and tell the others whom they may call on."""
    if run.lease.depth >= _depth(run):
        run.withhold("delegate", f"children.depth is {_depth(run)}. Do the work yourself")
    elif "delegate" in run.tools and (others := run.agent.children.agents):
        about = "".join(f"\n- {name}: {run.config.agents[name].description}".rstrip(": ") for name in others)
        run.tools["delegate"] = replace(delegate, description=f"{delegate.description}\n`agent` may be:{about}")


def _depth(run: Run) -> int:
    """The lowest `children.depth` among this run and its ancestors."""
    inherited: int = run.lease.origin.details.get("depth", run.agent.children.depth)
    return min(inherited, run.agent.children.depth)
