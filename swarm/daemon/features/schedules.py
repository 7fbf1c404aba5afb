"""Schedules, heartbeats and the `schedule` tool."""

from collections.abc import Iterable, Iterator

from swarm.config.document import Key
from swarm.config.root import Config
from swarm.core.errors import suggest
from swarm.daemon.features.alerts import check_targets
from swarm.daemon.node import Node
from swarm.schedule import tool
from swarm.schedule.jobs import Job, declared
from swarm.schedule.listing import listing
from swarm.schedule.ticker import Ticker
from swarm.tools.registry import Tool, Toolbox


def tools(config: Config) -> Iterable[Tool]:
    return [tool.schedule]


def check(config: Config, toolbox: Toolbox) -> Iterator[str]:
    for job in declared(config).values():
        key: Key = ("schedules", job.name) if job.name in config.schedules else ("agents", job.agent, "heartbeat")
        check_targets(config, (*key, "deliver"), job.settings.deliver)
        _check_model(config, key, job)
        for name, cap in job.settings.budget:
            if cap and cap > (most := getattr(config.agents[job.agent].budget, name) or cap):
                yield f"{'.'.join(map(str, key))}.budget.{name} is above its agent's, so {most:g} applies."


async def start(node: Node) -> None:
    node.harness.outfitters.append(tool.outfit)
    if not node.serving:
        return
    ticker = Ticker(node.harness, node.supervisor.worker, lambda: node.supervisor.agents)
    await ticker.load()
    node.reloaders.append(ticker.load)
    node.reporters["schedules"] = lambda: node.store.read(listing, node.config)
    node.sources.start("ticker", ticker.serve)


def _check_model(config: Config, key: Key, job: Job) -> None:
    agent, own, known = config.agents[job.agent], job.settings.model, config.models or ["default"]
    if own is not None and own not in known:
        raise config.document.error((*key, "model"), f"there is no model named {own!r}. {suggest(own, known)}")
    model = config.models.get(name := own or config.model_of(agent))
    capped = job.settings.budget.cost or (own and (agent.budget.cost or agent.daily.cost or config.limits.tree_cost))
    if capped and not (model and model.price):
        raise config.document.error(key, f"a cost cap applies, and the model {name!r} has no `price`. Give it one.")
