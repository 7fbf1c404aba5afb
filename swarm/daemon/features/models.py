"""Fallbacks, summarisers and `recall`."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import orjson

from swarm.agent.recall import recall
from swarm.config.root import Config
from swarm.core.errors import suggest
from swarm.core.text import Masker
from swarm.models.registry import chain_of
from swarm.tools.registry import Tool, Toolbox

if TYPE_CHECKING:
    from swarm.daemon.node import Node

_ATTENDED_OUTAGE_SECONDS = 60.0


def tools(config: Config) -> Iterable[Tool]:
    return [recall]


def check(config: Config, toolbox: Toolbox) -> None:
    for key, problem in _problems(config):
        raise config.document.error(key, problem)


async def start(node: "Node") -> None:
    if not node.serving:  # somebody is waiting at a terminal
        node.harness.providers.outage_seconds = _ATTENDED_OUTAGE_SECONDS


def _problems(config: Config) -> Iterator[tuple[tuple[str | int, ...], str]]:
    models = config.models
    for name, model in models.items():
        for index, other in enumerate(model.fallback):
            if other not in models:
                yield (
                    ("models", name, "fallback", index),
                    f"there is no model named {other!r}. {suggest(other, models)}",
                )
        if model.body and Masker(config.secrets())(body := orjson.dumps(model.body).decode()) != body:
            yield ("models", name, "body"), "is journaled, and holds a value that is a secret elsewhere in this file."
    for name, agent in config.agents.items():
        summariser = agent.compression.model
        if summariser and summariser not in (known := list(models) or ["default"]):
            problem = f"there is no model named {summariser!r}. {suggest(summariser, known)}"
            yield ("agents", name, "compression", "model"), problem
        if agent.budget.cost or agent.daily.cost or config.limits.tree_cost:
            used = [
                each
                for first in (config.model_of(agent), summariser)
                if first in models
                for each in chain_of(first, models)
            ]
            for each in used:
                if not models[each].price:
                    yield ("models", each), f"needs a `price`: the agent {name!r} may use it, and has a cost cap."
