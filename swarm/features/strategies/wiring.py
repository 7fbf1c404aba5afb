"""Plans, graphs and `verify`: their tools, their prompts, and what `swarm check` finds in them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from swarm.config import strategies
from swarm.config.agents import Agent
from swarm.config.base import require
from swarm.config.document import Key
from swarm.config.root import Config
from swarm.config.tools import DEFAULT_TOOLSETS
from swarm.daemon.checks import check_model
from swarm.daemon.node import Node
from swarm.daemon.wiring import Wiring
from swarm.features.strategies import orders, plan, references, running, todo, verify
from swarm.tools.registry import Toolbox

_LOOKS_LIKE_A_REFERENCE = re.compile(r"\{\{\s*([\w-]++)[^{}]*\}\}")


def check(config: Config, toolbox: Toolbox) -> None:
    for name, agent in config.agents.items():
        if agent.verify.judge is not None:
            check_model(config, ("agents", name, "verify", "judge"), name, agent.verify.judge)
        with _at(config, ("agents", name, "verify", "command")):
            references.check_command(agent.verify.command or "", references.OUTPUT)
        if graph := agent.graph:
            with _at(config, ("agents", name, "graph", "output")):
                _check_references(graph, graph.output, prose=True)
            for label, node in graph.nodes.items():
                with _at(config, ("agents", name, "graph", "nodes", label)):
                    _check_references(graph, node.arguments if node.tool else node.prompt, prose=not node.tool)
                    _check_node(config, toolbox, agent, node)


async def start(node: Node) -> None:
    hooks = node.harness.hooks
    hooks.strategy = running.work
    hooks.answer_schema = verify.answer_schema
    hooks.provide_tools.append(running.provide_tools)
    hooks.after_begin.append(running.begin)
    hooks.sections.append(plan.section)
    hooks.instructions.append(verify.instructions)
    hooks.carry_over.append(todo.carry_over)


@contextmanager
def _at(config: Config, key: Key) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise config.document.error(key, str(error)) from None


def _check_node(config: Config, toolbox: Toolbox, agent: Agent, node: strategies.Node) -> None:
    name = node.tool or "delegate"
    if name.partition("__")[0] in agent.mcp:  # a server's tools are known only once it runs
        return
    require((), name, toolbox.tools, "tool")
    if name not in toolbox.select(DEFAULT_TOOLSETS if agent.tools is None else agent.tools):
        raise ValueError(f"needs the tool {name}. Add it to the agent's `tools`")
    if node.agent is None:
        orders.check_arguments(toolbox.tools[name], node.arguments, references.TASK_OR_RESULTS)
    else:
        require((), node.agent, config.agents, "agent")


def _check_references(graph: strategies.Graph, value: object, *, prose: bool) -> None:
    """A tool's arguments may have braces of their own, so there only a near miss is an error."""
    for name in references.steps_in(value):
        require((), name, graph.nodes, "node")
    for text in references.texts_in(value):
        for found in _LOOKS_LIKE_A_REFERENCE.finditer(references.TASK_OR_RESULTS.sub("", text)):
            if prose or found[1] in (*graph.nodes, "task", "result", "results"):
                raise ValueError(f"{found[0]} is not {{{{task}}}}, {{{{results.NODE}}}} or {{{{results.NODE.field}}}}")


WIRING = Wiring(tools=lambda _: [todo.todo, plan.run_plan], check=check, start=start)
