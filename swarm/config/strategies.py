"""How an agent goes about a task: `strategy`, `plan`, `graph`, `verify` and `messages`."""

from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from swarm.config.base import Folded, InvalidValue, Listed, Name, Natural, Positive, Seconds, Section, require
from swarm.config.targets import Targets
from swarm.core.schema import Schema, flaw_in

StrategyName = Literal["react", "plan", "graph"]
NodeStatus = Literal["completed", "exhausted", "failed"]


def _usable(schema: Schema) -> Schema:
    if flaw := flaw_in(schema):
        raise ValueError(flaw)
    return schema


def _edges(value: Any) -> Any:
    """`next: a` and `next: [a, b]` are one edge without conditions."""
    if isinstance(value, dict):
        return [value]
    names = value if isinstance(value, list) else [value]
    return names if any(isinstance(each, dict) for each in names) or not names else [{"to": names}]


OutputSchema = Annotated[Schema, AfterValidator(_usable)]
Names = Annotated[list[str], Listed]


class Plan(Section):
    steps: Positive = 30
    """Steps in one plan."""
    replans: Natural = 2
    """New plans after one that failed or was invalid. Then the run goes on in the plain loop."""
    todo_chars: Positive = 8000
    """Characters in the list that the `todo` tool keeps."""


class Verify(Section):
    command: str | None = Field(None, min_length=1)
    """A shell command, run on the agent's back end, that must exit 0. `{{output}}` stands for the answer."""
    output_schema: OutputSchema | None = Field(None, alias="schema")
    """A JSON Schema that the answer must satisfy."""
    judge: str | None = None
    """A name under `models`: the model that must pass the answer."""
    criteria: str = ""
    """What the judge looks for, besides that the task is done."""
    attempts: Positive = 3
    """Answers that may fail these checks before the run fails. It also applies to a task's own `output_schema`."""
    timeout: Seconds | None = None
    """How long the command may take. By default `shell.timeout`."""
    schema_seconds: Seconds = 5
    """CPU time for checking an answer against a schema that has patterns or references."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.criteria and not self.judge:
            raise InvalidValue(("criteria",), "needs a `judge`: the name of a model")
        return self


class Messages(Section):
    agents: Names = Field(default_factory=list)
    """Agents that `send_message` may address."""
    deliver: dict[Name, Targets] = Field(default_factory=dict)
    """Further names that `send_message` may address, each with its targets."""
    hops: Positive = 4
    """The longest chain of messages, where each message starts the run that sends the next."""


class Edge(Section):
    to: Names
    """The nodes that come next, all at once. `[]` ends the branch."""
    status: Annotated[list[Annotated[NodeStatus, Folded]], Listed] = Field(default=["completed"])
    """How the node must have ended."""
    when: dict[str, JsonValue] = Field(default_factory=dict)
    """Fields of the node's JSON output, each with a required value, a list of values, or bounds: `{above: 60}`."""


class Node(Section):
    agent: str | None = None
    """The agent that does this node's work, as a child."""
    prompt: str = Field("{{task}}", min_length=1)
    """The agent's task. It may hold `{{task}}`, `{{results.NODE}}` and `{{results.NODE.field}}`."""
    output_schema: OutputSchema | None = Field(None, alias="schema")
    """A JSON Schema that the agent's output must satisfy."""
    tool: str | None = None
    """The tool that does this node's work."""
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """The tool's arguments. They may hold the same references as `prompt`."""
    next: Annotated[list[Edge], BeforeValidator(_edges)] = Field(default_factory=list)
    """A node, a list of nodes, or a list of edges, of which the first that matches is taken."""
    join: bool = False
    """Wait for every branch that can still arrive, and then run once."""
    visits: Positive | None = None
    """How often this node may run. Every cycle needs a node that has this."""

    @property
    def targets(self) -> list[str]:
        return [name for edge in self.next for name in edge.to]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.agent is None) == (self.tool is None):
            raise ValueError("needs either `agent` or `tool`")
        kind, foreign = ("an agent", {"arguments"}) if self.agent else ("a tool", {"prompt", "output_schema"})
        if stray := sorted(foreign & self.model_fields_set):
            raise InvalidValue((stray[0].removeprefix("output_"),), f"does not go with {kind}")
        taken: set[str] = set()
        for index, edge in enumerate(self.next):
            if taken >= set(edge.status):
                raise InvalidValue(
                    ("next", index), "is never taken, as an earlier edge always is. To fan out, list in `to`"
                )
            taken.update(() if edge.when else edge.status)
        return self


class Graph(Section):
    nodes: dict[Name, Node] = Field(min_length=1, max_length=500)
    """Nodes by name, 500 at most."""
    start: Names = Field(default_factory=list)
    """The node or nodes that run first. By default the first that is written."""
    output: str | None = None
    """The run's output, written like a prompt. By default the output of the node that ends the graph."""

    @property
    def first(self) -> list[str]:
        return self.start or [next(iter(self.nodes))]

    def reachable(self, names: list[str]) -> set[str]:
        """These nodes, and all that edges lead to from them."""
        found, fresh = set[str](), set(names)
        while fresh:
            found |= fresh
            fresh = {target for name in fresh for target in self.nodes[name].targets} - found
        return found

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in self.start:
            require(("start",), name, self.nodes, "node")
        for name, node in self.nodes.items():
            for target in node.targets:
                require(("nodes", name, "next"), target, self.nodes, "node")
        reached = self.reachable(self.first)
        if lost := [name for name in self.nodes if name not in reached]:
            raise InvalidValue(("nodes", lost[0]), f"is unreachable: no edges lead from the start to {', '.join(lost)}")
        try:
            TopologicalSorter({name: node.targets for name, node in self.nodes.items() if not node.visits}).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            message = f"the cycle {' -> '.join(cycle)} is unbounded. Give one of its nodes `visits`"
            raise InvalidValue(("nodes", cycle[0]), message) from None
        return self


class PerAgent(Section):
    strategy: Annotated[StrategyName, Folded] = "react"
    """`react` is the plain loop, `plan` plans and then executes, `graph` follows the agent's `graph`."""
    plan: Plan = Field(default_factory=Plan)
    """Limits on `strategy: plan` and on the `todo` tool."""
    graph: Graph | None = None
    """The nodes and edges of `strategy: graph`."""
    verify: Verify = Field(default_factory=Verify)
    """Checks that an answer must pass before its run is `completed`."""
    messages: Messages = Field(default_factory=Messages)
    """Whom `send_message` may address."""

    @model_validator(mode="after")
    def _check_graph(self) -> Self:
        if self.strategy == "graph" and self.graph is None:
            raise InvalidValue(("strategy",), "needs a `graph` beside it, with `nodes`")
        if self.strategy != "graph" and self.graph is not None:
            raise InvalidValue(("graph",), "needs `strategy: graph` beside it")
        return self
