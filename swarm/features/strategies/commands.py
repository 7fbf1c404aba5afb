"""`swarm graph`."""

import json
import re
from collections.abc import Iterator
from typing import Annotated

import typer
from pydantic import ValidationError

from swarm.cli.common import say, say_json
from swarm.cli.options import AsJson
from swarm.config.document import read_document
from swarm.config.home import find_config
from swarm.config.load import explain
from swarm.config.strategies import Edge, Graph
from swarm.core.errors import NotFound, Refused, suggest


def graph(
    agent: Annotated[str, typer.Argument(help="An agent with `strategy: graph`.")], as_json: AsJson = False
) -> None:
    """Print an agent's graph as Mermaid."""
    document = read_document(find_config())
    agents = document.data.get("agents")
    names = list(map(str, agents)) if isinstance(agents, dict) else ["main"]
    if agent not in names:
        raise NotFound(f"There is no agent named {agent[:200]!r}. {suggest(agent, names)}")
    if (written := document.expanded(*(key := ("agents", agent, "graph")))) is None:
        raise Refused(f"The agent {agent} has no graph. Give it `strategy: graph` and a `graph`.")
    try:
        text = "\n    ".join(_mermaid(Graph.model_validate(written)))
    except ValidationError as error:
        raise explain(document, error, key) from None
    if as_json:
        say_json({"agent": agent, "mermaid": text})
    else:
        say(text)


def _mermaid(graph: Graph) -> Iterator[str]:
    # Nodes go by number, as a name such as `end` means something to Mermaid.
    ids = {name: f"n{number}" for number, name in enumerate(graph.nodes, 1)}
    yield from ("flowchart TD", "start((start))")
    for name, node in graph.nodes.items():
        lines = [name, f"agent {node.agent}" if node.agent else f"tool {node.tool}"]
        lines += ["join"] * node.join + ([f"at most {node.visits} visits"] if node.visits else [])
        label = "<br>".join(map(_escaped, lines))
        yield f'{ids[name]}(["{label}"])' if node.agent else f'{ids[name]}["{label}"]'
    yield from (f"start --> {ids[name]}" for name in graph.first)
    for name, node in graph.nodes.items():
        for index, edge in enumerate(node.next):
            shadowed = any(set(earlier.status) & set(edge.status) for earlier in node.next[:index])
            label = _condition(edge) or ("otherwise" if shadowed else "")
            arrow = f'-->|"{_escaped(label)}"|' if label else "-->"
            yield from (f"{ids[name]} {arrow} {to}" for to in [ids[each] for each in edge.to] or ["done((done))"])


def _condition(edge: Edge) -> str:
    status = [] if edge.status == ["completed"] else [" or ".join(edge.status)]
    values = {path: value if isinstance(value, str) else json.dumps(value) for path, value in edge.when.items()}
    return ", ".join([*status, *(f"{path} = {value}" for path, value in values.items())])


def _escaped(text: str) -> str:
    return re.sub(r"[^\w .,=-]", lambda found: f"#{ord(found[0])};", text)
