"""Following a graph: run the nodes that are due, all at once, then take their edges."""

from copy import deepcopy

import orjson

from swarm.agent.act import act
from swarm.agent.loop import finish
from swarm.agent.run import Outcome, Run, Stop
from swarm.config.strategies import Graph, Node
from swarm.core.conditions import satisfies
from swarm.core.entries import Ended
from swarm.core.template import Missing, field_of
from swarm.core.text import Json, excerpt
from swarm.features.strategies import orders
from swarm.features.strategies.orders import Order, StepResult
from swarm.features.strategies.references import TASK_OR_RESULTS, Filler, LenientFiller
from swarm.features.strategies.state import Position, Steps
from swarm.store import endings


async def work(run: Run) -> Outcome:
    while True:
        if run.conversation.turn:
            if park := await act(run):
                return park
            continue
        await run.commit()  # a steer must be seen before more nodes start
        graph, position = _position(run)
        done = orders.latest(run.conversation.state(Steps).course.calls)
        for name in position.running:
            targets = await _follow(run, name, graph.nodes[name], done[name])
            position.due += targets
            position.ends += [] if targets or name in position.ends else [name]
        if not position.due:
            return await _finish(run, graph, position, done)
        await _start(run, graph, position, done)


def _position(run: Run) -> tuple[Graph, Position]:
    if (graph := run.agent.graph) is None:
        raise _failed("the agent's graph was removed while this run was in it")
    state = run.conversation.state(Steps)
    if not state.course.position:
        return graph, Position(run.lease.id, list(graph.first))
    position = deepcopy(state.course.position)  # an entry never changes
    if gone := [name for name in (*position.due, *position.running) if name not in graph.nodes]:
        raise _failed(f"the node {gone[0]} was removed while this run was at it")
    if not state.has_moved:
        _resume(run, graph, position)
    return graph, position


def _resume(run: Run, graph: Graph, position: Position) -> None:
    """Visits start anew. A node that did not complete runs again, unless an edge leads on or its outcome is unknown."""
    calls = {each.step: each for each in run.conversation.state(Steps).course.calls}
    done = orders.latest(calls.values())

    def runs_again(name: str) -> bool:
        fault = result.fault if (result := calls[name].result) else None
        if done[name].status == "completed" or (calls[name].started and fault == "unknown"):
            return False
        return fault == "skipped" or not any(done[name].status in edge.status for edge in graph.nodes[name].next)

    again = list(filter(runs_again, position.running))
    position.running = [name for name in position.running if name not in again]
    position.due += again
    position.visits = {}


async def _follow(run: Run, name: str, node: Node, done: StepResult) -> list[str]:
    """Where the first edge that matches leads."""
    output = await orders.output_of(run, done) if any(edge.when for edge in node.next) else ""
    for edge in node.next:
        try:
            if done.status in edge.status and all(
                satisfies(field_of(output, path), value) for path, value in edge.when.items()
            ):
                return edge.to
        except Missing as error:
            raise _failed(f"no edge from the node {name} can be chosen: {error}") from None
    if done.status != "completed":
        reason = f"the node {name} ended {done.status}: {excerpt(done.reason, 500)}"
        raise Stop(Ended(done.status, reason, cause="graph"))
    return []


async def _start(run: Run, graph: Graph, position: Position, done: dict[str, StepResult]) -> None:
    due = [name for name in graph.nodes if name in position.due]

    def is_held(name: str) -> bool:
        return graph.nodes[name].join and name in graph.reachable([other for other in due if other != name])

    position.running = [name for name in due if not is_held(name)] or due[:1]  # joins on a cycle may hold each other
    position.due = [name for name in due if name not in position.running]
    for name in position.running:
        position.visits[name] = position.visits.get(name, 0) + 1
        if (limit := graph.nodes[name].visits) and position.visits[name] > limit:
            raise Stop(Ended("exhausted", f"graph.nodes.{name}.visits ({limit}) is used up", cause="graph.visits"))
    nodes = {name: graph.nodes[name] for name in position.running}
    later = graph.reachable([*position.due, *(target for node in nodes.values() for target in node.targets)])
    if not any(graph.nodes[name].agent for name in later):
        # A commit of its own, so that the last steer is read before these nodes get their tasks.
        run.on_commit(endings.seal, run.lease.id)
        await run.commit()
    values = await _values(run, done, [node.arguments if node.tool else node.prompt for node in nodes.values()])
    run.record(position)
    orders.place(run, [_order(run, name, node, values) for name, node in nodes.items()])


def _order(run: Run, name: str, node: Node, values: dict[str, str]) -> Order:
    if node.tool:
        return Order(name, node.tool, node.arguments, Filler(TASK_OR_RESULTS, values))
    # A graph has no model of its own to read a steer, so the agents that start after it do.
    steers = [
        f"[swarm] The user has since added: {each.text}" for each in run.conversation.live if each.kind == "steer"
    ]
    arguments: Json = {"agent": node.agent, "task": "\n\n".join([node.prompt, *steers])}
    if node.output_schema is not None:
        arguments["output_schema"] = node.output_schema
    return Order(name, "delegate", arguments, LenientFiller(TASK_OR_RESULTS, values))


async def _finish(run: Run, graph: Graph, position: Position, done: dict[str, StepResult]) -> Outcome:
    if graph.output is None:
        outputs = {name: await orders.output_of(run, done[name]) for name in position.ends}
        return finish(run, orjson.dumps(outputs).decode() if len(outputs) > 1 else outputs.popitem()[1])
    try:
        output = LenientFiller(TASK_OR_RESULTS, await _values(run, done, graph.output)).text(graph.output)
    except Missing as error:
        raise _failed(f"graph.output cannot be filled: {error}") from None
    return finish(run, run.harness.mask(output))


async def _values(run: Run, done: dict[str, StepResult], wanted_by: object) -> dict[str, str]:
    return {"task": run.lease.task.prompt} | await orders.values(run, done, wanted_by)


def _failed(reason: str) -> Stop:
    return Stop(Ended("failed", reason, cause="graph"))
