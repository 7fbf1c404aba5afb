"""The checks of a configuration that belong to no feature, and those that several features share."""

import re
from collections.abc import Iterable, Iterator, Sequence

import orjson

from swarm.config import providers
from swarm.config.document import Key
from swarm.config.root import Config
from swarm.config.targets import Target
from swarm.core.errors import ConfigError, suggest
from swarm.core.text import Masker
from swarm.models import adapters
from swarm.models.registry import chain_of
from swarm.store import setting_fault
from swarm.store.outbox import destinations
from swarm.tools.registry import Toolbox


def check(config: Config, toolbox: Toolbox) -> Iterator[str]:
    if fault := setting_fault(config.store.get_secret_value()):
        raise config.document.error(("store",), fault)
    for name, model in config.models.items():
        if model.provider not in providers.OWN:
            try:
                adapters.load(model.provider)
            except ConfigError as error:
                raise config.document.error(("models", name, "provider"), str(error)) from None
        for index, other in enumerate(model.fallback):
            require_name(config, ("models", name, "fallback", index), other, config.models, "model")
        if model.body and Masker(config.secrets())(body := orjson.dumps(model.body).decode()) != body:
            problem = "is journaled, and holds a value that is a secret elsewhere in this file."
            raise config.document.error(("models", name, "body"), problem)
    for name, agent in config.agents.items():
        check_model(config, ("agents", name, "model"), name, config.model_of(agent))
        for index, other in enumerate(agent.models):
            check_model(config, ("agents", name, "models", index), name, other)
        for index, tool in enumerate(agent.tools or ()):
            require_tool(config, ("agents", name, "tools", index), tool, toolbox)
    if any(len(secret.get_secret_value()) < Masker.SHORTEST for secret in config.mask):
        yield f"A value under `mask` has fewer than {Masker.SHORTEST} characters, so it is not masked."
    if any(re.fullmatch(r"\$[A-Z][A-Z0-9_]*", secret) for secret in config.secrets()):
        yield "A key or token is written as $NAME, which is taken as it stands. For a variable, write ${NAME}."


def require_name(config: Config, key: Key, name: str, known: Iterable[str], what: str) -> None:
    if name not in known:
        raise config.document.error(key, f"there is no {what} named {name!r}. {suggest(name, known)}")


def require_tool(config: Config, key: Key, tool: str, toolbox: Toolbox) -> None:
    if tool not in toolbox.names and (server := tool.partition("__")[0]) in config.mcp:
        raise config.document.error(key, f"there is no tool named {tool!r}. Give the agent `mcp: [{server}]`.")
    require_name(config, key, tool, toolbox.names, "tool")


def check_model(config: Config, key: Key, agent: str, name: str, cost: float | None = None) -> None:
    """The model that `key` names for an agent must exist. Under a cost cap, it and its fallbacks need prices.

    `cost` is a cap that stands beside `key`.
    """
    require_name(config, key, name, config.models or ["default"], "model")
    settings = config.agents[agent]
    caps: dict[Key, float | None] = {
        (*key[:-1], "budget", "cost"): cost,
        ("agents", agent, "budget", "cost"): settings.budget.cost,
        ("agents", agent, "daily", "cost"): settings.daily.cost,
        ("agents", agent, "monthly", "cost"): settings.monthly.cost,
        ("agents", agent, "per_user", "daily", "cost"): settings.per_user.daily.cost,
        ("agents", agent, "per_user", "monthly", "cost"): settings.per_user.monthly.cost,
        ("limits", "tree_cost"): config.limits.tree_cost,
    }
    for each in chain_of(name, config.models) if config.models else [name]:
        if not (each in config.models and config.models[each].price):
            for cap in filter(caps.get, caps):
                raise config.document.error(
                    cap,
                    f"a cost cap needs a price, and the model {each!r} has none. "
                    "Give it `price: {input: ..., output: ...}`, each for a million tokens.",
                )


def check_targets(config: Config, key: Key, targets: Sequence[Target]) -> list[str]:
    """Refuse a target that leads nowhere, or a subject on which swarm would read its own output. Gives warnings."""
    hooks = config.webhooks.outgoing
    meant = {"terminal": "terminal:<agent>", "chat": "chat:<bridge>:<chat>", "webhook": "webhook:<name>"}
    meant |= {name: f"chat:{name}:<chat>" for name in config.bridges} | {name: f"webhook:{name}" for name in hooks}
    for lane, address in destinations(targets):
        if lane == "webhook" and address not in hooks:
            raise config.document.error(key, f"webhooks.outgoing has no {address!r}. {suggest(address, hooks)}")
        if lane == "chat":
            require_name(config, key, address.partition(":")[0], config.bridges, "bridge")
        if lane == "terminal":
            require_name(config, key, address, config.agents, "agent")
        if lane == "subject" and config.bus.subjects.is_own(address):
            message = f"{address!r} is one of swarm's own subjects. Name another, such as ops.reports"
            raise config.document.error(key, message)
    place = ".".join(map(str, key))
    return [f"{place}: {to!r} is a subject on the bus. Did you mean {meant[to]}?" for to in targets if to in meant]
