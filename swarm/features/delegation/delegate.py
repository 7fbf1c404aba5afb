"""The `delegate` tool: a child is a run like any other, made in its parent's step."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from swarm.agent.act import UNKNOWN, RunContext
from swarm.agent.run import Run
from swarm.core.entries import Detached
from swarm.core.errors import ToolError, suggest
from swarm.core.task import Budget, Lineage, Origin, make_task
from swarm.core.waits import Wait
from swarm.features.delegation import remote
from swarm.store import admission, results
from swarm.store.base import Tx
from swarm.tools.context import Context
from swarm.tools.registry import Output, Pending, tool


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
        advice = suggest(agent, allowed) if len(allowed) > 1 else "Call again without `agent`."
        raise ToolError(f"children.agents does not allow delegating to {agent!r}. {advice}")
    if agent in run.config.a2a:
        id = remote.hand_over(context, agent, task, output_schema, background=background)
        return background_notice(id) if background else Pending(Wait.CHILD, id)
    fields = {"prompt": task, "output_schema": output_schema}
    most = min(iterations or children.iterations, children.iterations)
    id = spawn(context, agent, fields, "child", lineage=lineage_below(run), iterations=most, background=background)
    return background_notice(id) if background else Pending(Wait.CHILD, id)


def _abandon(context: Context, wait: Wait, why: str) -> Output | None:
    return Output(f"{UNKNOWN}\nThe child was interrupted: {why}.", fault="unknown") if wait is Wait.CHILD else None


delegate = replace(
    tool(name="delegate", effect="idempotent")(_delegate), concurrent=True, starts_at_commit=True, abandon=_abandon
)


def spawn(
    context: RunContext,
    agent: str,
    fields: dict[str, Any],
    source: str,
    *,
    background: bool,
    iterations: int | None = None,
    lineage: Lineage,
) -> str:
    """Have this step start a run in the caller's tree, and give its id."""
    run, parent = context.run, context.run.lease.origin
    id = f"c{context.key[:19]}"
    seconds = run.budget.seconds and max(run.budget.seconds - run.seconds, 0.001)
    budget = Budget(iterations=iterations, seconds=seconds)
    ours = {"id": id, "session": f"child:{id}", "budget": budget, "traceparent": run.lease.task.traceparent}
    model, tools = (parent.model, list(run.tools)) if agent == run.lease.agent else (None, None)
    task = make_task(fields | ours | {"tools": tools, "metadata": run.lease.task.metadata, "tree": run.lease.task.tree})
    origin = Origin(source, parent.user, model, id if background else context.call_id, run.seconds, lineage)
    origin = replace(origin, untrusted=tuple(run.conversation.untrusted), timezone=parent.timezone)
    if run.agent.graph and not run.is_subtask:  # a graph has no model of its own to look at what was attached
        origin = replace(origin, files=tuple(run.conversation.progress.attached))
    limits = run.agent.children.concurrent, run.config.limits.tree_runs
    run.on_commit(admission.spawn, run.lease.id, agent, task, origin, *limits)
    if background:
        run.record(Detached(id))
    return id


def background_notice(child: str) -> str:
    return (
        f"Handed over as {child}. Its result will come as a message. Go on with other work; "
        "if you answer before it comes, you will be asked again when it has."
    )


def restrict(run: Run) -> None:
    """Withhold `delegate` at the maximum depth. Otherwise list the agents that it may name."""
    lineage = lineage_below(run)
    if run.lease.depth - lineage.hops >= lineage.most_depth:  # messages do not count toward depth
        run.withhold("delegate", f"children.depth is {lineage.most_depth}. Do the work yourself")
    elif "delegate" in run.tools and (others := run.agent.children.agents):
        description = f"{delegate.description}\n`agent` may be:{listing(run, others)}"
        run.tools["delegate"] = replace(delegate, description=description)
    elif "delegate" in run.tools and not run.agent.graph:
        run.tools["delegate"] = delegate.hiding("agent")


def listing(run: Run, agents: list[str]) -> str:
    settings = {name: run.config.a2a.get(name) or run.config.agents[name] for name in agents}
    return "".join(f"\n- {name}: {each.description}".rstrip(": ") for name, each in settings.items())


def lineage_below(run: Run) -> Lineage:
    """The lineage of a child that this run starts."""
    depth = run.agent.children.depth
    above = run.lease.origin.lineage or Lineage(run.lease.agent, depth)
    hops = above.hops if run.lease.parent else 0  # a job that a child has set starts a tree of its own
    agents = list(dict.fromkeys([*above.agents, run.lease.agent]))
    return Lineage(run.lease.agent, min(depth, above.most_depth), hops, above.most_hops, agents)


async def introduce(run: Run) -> str:
    origin = run.lease.origin
    if origin.source == "message" and origin.lineage:
        return f"The agent {origin.lineage.sender} sent this. Your answer goes back to it."
    if run.lease.parent:
        return f"You are a child agent with {run.budget.iterations} iterations. Do this yourself: do not hand it on."
    return ""


async def pending_children(run: Run) -> str:
    lines = await run.store.read(_pending, run.lease.id, set(run.conversation.progress.detached))
    return "\n".join(["[swarm] Children that have not answered yet:", *lines]) if lines else ""


async def _pending(tx: Tx, run: str, detached: set[str]) -> list[str]:
    children = await results.children(tx, await results.find(tx, run))
    ids = [id for id in children if not await results.is_over(tx, id)]
    lines = [f"- {id}: {(await results.task_of(tx, id))[0].prompt}" for id in ids]
    return lines + [f"- {id}: a remote agent's job" for id in sorted(detached.difference(children))]
