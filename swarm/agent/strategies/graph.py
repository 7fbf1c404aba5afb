"""Following a graph: run the nodes that are due, all at once, then take their edges."""

from dataclasses import asdict, dataclass, field
from typing import Any

import orjson

from swarm.agent.act import act
from swarm.agent.run import Outcome, Run, Stop
from swarm.agent.strategies import orders
from swarm.agent.strategies.orders import Done, Order
from swarm.agent.strategies.references import TASK_OR_RESULTS, Filler, Lenient, Missing, field_of
from swarm.config.strategies import Graph, Node
from swarm.core.entries import Ended, Note
from swarm.core.text import excerpt
from swarm.store.steps import Park


@dataclass(slots=True)
class Position:
    """Where a run stands in its graph. It is noted in the step that starts the running nodes."""

    run: str
    due: list[str]
    running: list[str] = field(default_factory=list)
    ends: list[str] = field(default_factory=list)  # the nodes at which branches have ended
    visits: dict[str, int] = field(default_factory=dict)


async def work(run: Run) -> Outcome:
    while True:
        if run.conversation.turn:
            if waiting := await act(run):
                return Park(waiting.on)
            continue
        await run.commit()  # a steer must be seen before more nodes start
        graph, position = _position(run)
        done = orders.latest(run.conversation.progress.ordered)
        for name in position.running:
            targets = _follow(name, graph.nodes[name], done[name])
            position.due += targets
            position.ends += [] if targets or name in position.ends else [name]
        if not position.due:
            return _finish(run, graph, position, done)
        _start(run, graph, position, done)


def _position(run: Run) -> tuple[Graph, Position]:
    if (graph := run.agent.graph) is None:
        raise _failed("the agent's graph was removed while this run was in it")
    progress = run.conversation.progress
    if not (noted := progress.notes.get("graph") or progress.earlier_notes.get("graph")):
        return graph, Position(run.lease.id, list(graph.first))
    position = Position(**orjson.loads(orjson.dumps(noted)))  # a copy, as the note must stay as it is
    if gone := [name for name in (*position.due, *position.running) if name not in graph.nodes]:
        raise _failed(f"the node {gone[0]} was removed while this run was at it")
    if "graph" not in progress.notes:
        _resume(run, graph, position)
    return graph, position


def _resume(run: Run, graph: Graph, position: Position) -> None:
    """Visits start anew. A node that did not complete runs again, unless an edge leads on or its outcome is unknown."""
    calls = {each.step: each for each in run.conversation.progress.ordered}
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


def _follow(name: str, node: Node, done: Done) -> list[str]:
    """Where the first edge that matches leads."""
    for edge in node.next:
        try:
            if done.status in edge.status and all(_has(done.output, *each) for each in edge.when.items()):
                return edge.to
        except Missing as error:
            raise _failed(f"no edge from the node {name} can be chosen: {error}") from None
    if done.status != "completed":
        raise Stop(
            Ended(done.status, f"the node {name} ended {done.status}: {excerpt(done.reason, 500)}", cause="graph")
        )
    return []


def _has(output: str, path: str, wanted: Any) -> bool:
    value = field_of(output, path)
    choices = wanted if isinstance(wanted, list) else [wanted]
    return any(value == each and isinstance(value, bool) == isinstance(each, bool) for each in choices)


def _start(run: Run, graph: Graph, position: Position, done: dict[str, Done]) -> None:
    due = [name for name in graph.nodes if name in position.due]

    def is_held(name: str) -> bool:
        return graph.nodes[name].join and name in graph.reachable([other for other in due if other != name])

    position.running = [name for name in due if not is_held(name)] or due[:1]  # joins on a cycle may hold each other
    position.due = [name for name in due if name not in position.running]
    for name in position.running:
        position.visits[name] = position.visits.get(name, 0) + 1
        if (limit := graph.nodes[name].visits) and position.visits[name] > limit:
            raise Stop(Ended("exhausted", f"graph.nodes.{name}.visits ({limit}) is used up", cause="graph.visits"))
    run.record(Note("graph", asdict(position)))
    orders.place(run, [_order(run, name, graph.nodes[name], _values(run, done)) for name in position.running])


def _order(run: Run, name: str, node: Node, values: dict[str, str]) -> Order:
    if node.tool:
        return Order(name, node.tool, node.arguments, Filler(TASK_OR_RESULTS, values))
    # A graph has no model of its own to read a steer, so the agents that start after it do.
    steers = [f"[swarm] The user has since added: {steer.text}" for steer in run.conversation.live[1:]]
    arguments: dict[str, Any] = {"agent": node.agent, "task": "\n\n".join([node.prompt, *steers])}
    if node.output_schema is not None:
        arguments["output_schema"] = node.output_schema
    return Order(name, "delegate", arguments, Lenient(TASK_OR_RESULTS, values))


def _finish(run: Run, graph: Graph, position: Position, done: dict[str, Done]) -> Ended:
    if graph.output is None:
        outputs = {name: done[name].output for name in position.ends}
        return Ended("completed", output=orjson.dumps(outputs).decode() if len(outputs) > 1 else outputs.popitem()[1])
    try:
        output = Lenient(TASK_OR_RESULTS, _values(run, done)).text(graph.output)
    except Missing as error:
        raise _failed(f"graph.output cannot be filled: {error}") from None
    return Ended("completed", output=run.harness.mask(output))


def _values(run: Run, done: dict[str, Done]) -> dict[str, str]:
    return {"task": run.lease.task.prompt} | orders.values(done)


def _failed(reason: str) -> Stop:
    return Stop(Ended("failed", reason, cause="graph"))
