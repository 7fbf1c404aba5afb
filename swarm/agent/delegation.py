"""The `delegate` tool: a child is a run like any other, made in its parent's step."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from swarm.agent.act import RunContext
from swarm.agent.run import Run
from swarm.core.entries import Detached
from swarm.core.errors import ToolError, suggest
from swarm.core.task import Budget, Origin, make_task
from swarm.store import admission
from swarm.tools.registry import Pending, tool


async def _delegate(
    context: RunContext,
    task: str,
    agent: str | None = None,
    iterations: Annotated[int, Field(ge=1)] | None = None,
    background: bool = False,
    output_schema: SkipJsonSchema[dict[str, Any] | None] = None,  # for plans and graphs; the plain loop is not told
) -> Pending | str:
    """Start a child agent (a sub-agent). Only when the user asks for one, or to split up a large job.

    Args:
        task: The whole job, in plain words. The child sees nothing else. Several calls in one turn run in parallel.
        iterations: Rarely needed: a lower limit on its turns.
        background: Rarely needed: do not wait, and get the answer later as a message.
    """
    run, children = context.run, context.run.agent.children
    agent = agent or run.lease.agent
    in_graph = [node.agent for node in run.agent.graph.nodes.values() if node.agent] if run.agent.graph else []
    if agent not in (allowed := [run.lease.agent, *children.agents, *([] if run.is_subtask else in_graph)]):
        mend = suggest(agent, allowed) if len(allowed) > 1 else "Call again without `agent`."
        raise ToolError(f"children.agents does not allow delegating to {agent!r}. {mend}")
    fields = {"prompt": task, "output_schema": output_schema}
    most = min(iterations or children.iterations, children.iterations)
    id = spawn(context, agent, fields, "child", iterations=most, background=background)
    return promise(id) if background else Pending("child", id)


delegate = replace(tool(name="delegate", effect="idempotent")(_delegate), concurrent=True)


def spawn(
    context: RunContext,
    agent: str,
    fields: dict[str, Any],
    source: str,
    *,
    background: bool,
    iterations: int | None = None,
    details: dict[str, Any] | None = None,
) -> str:
    """Have this step start a run in the caller's tree, and give its id."""
    run, parent = context.run, context.run.lease.origin
    id = f"c{context.key[:19]}"
    seconds = run.budget.seconds and max(run.budget.seconds - run.seconds, 0.001)
    budget = Budget(iterations=iterations, seconds=seconds)
    ours = {"id": id, "session": f"child:{id}", "budget": budget, "traceparent": run.lease.task.traceparent}
    model, tools = (parent.model, list(run.tools)) if agent == run.lease.agent else (None, None)
    task = make_task(fields | ours | {"tools": tools})
    lineage = {"depth": _depth(run), "from_agent": run.lease.agent, "hops": hops(run)}
    details = parent.details | lineage | (details or {})
    origin = Origin(source, parent.user, model, id if background else context.call_id, run.seconds, details)
    limits = run.agent.children.concurrent, run.config.limits.tree_runs
    run.also(admission.spawn, run.lease.id, agent, task, origin, *limits)
    if background:
        run.record(Detached(id))
    return id


def promise(child: str) -> str:
    return (
        f"Handed over as {child}. Its result will come as a message. Go on with other work; "
        "if you answer before it comes, you will be asked again when it has."
    )


async def outfit(run: Run) -> None:
    """Withhold `delegate` from the last generation, and tell the others whom they may call on."""
    if run.lease.depth - hops(run) >= _depth(run):
        run.withhold("delegate", f"children.depth is {_depth(run)}. Do the work yourself")
    elif "delegate" in run.tools and (others := run.agent.children.agents):
        run.tools["delegate"] = replace(
            delegate, description=f"{delegate.description}\n`agent` may be:{roll(run, others)}"
        )
    elif "delegate" in run.tools and not run.agent.graph:
        run.tools["delegate"] = delegate.hiding("agent")


def roll(run: Run, agents: list[str]) -> str:
    return "".join(f"\n- {name}: {run.config.agents[name].description}".rstrip(": ") for name in agents)


def hops(run: Run) -> int:
    """How many of the links above this run are messages, which are no generations."""
    return int(run.lease.origin.details.get("hops", 0)) if run.lease.parent else 0


def _depth(run: Run) -> int:
    """The lowest `children.depth` among this run and its ancestors."""
    inherited: int = run.lease.origin.details.get("depth", run.agent.children.depth)
    return min(inherited, run.agent.children.depth)
