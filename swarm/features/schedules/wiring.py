"""Checks the schedules, and starts the ticker."""

import re
from collections.abc import Iterator

from swarm.config.document import Key
from swarm.config.root import Config
from swarm.daemon.checks import check_model, check_targets
from swarm.daemon.node import Node
from swarm.daemon.wiring import Wiring
from swarm.features.schedules import situation, tool
from swarm.features.schedules.jobs import declared
from swarm.features.schedules.ticker import Ticker
from swarm.tools.registry import Toolbox


def check(config: Config, toolbox: Toolbox) -> Iterator[str]:
    for job in declared(config).values():
        key: Key = ("schedules", job.name) if job.name in config.schedules else ("agents", job.agent, "heartbeat")
        yield from check_targets(config, (*key, "deliver"), job.settings.deliver)
        if re.fullmatch(r"[0-9]{1,2}", bare := str(config.document.expanded(*map(str, key), "every"))):
            yield f"{'.'.join(map(str, key))}.every is {bare} seconds. For minutes write {bare}m, or else {bare}s."
        agent = config.agents[job.agent]
        models = job.settings.model or config.model_of(agent), agent.compression.model, agent.verify.judge
        for model in filter(None, models):
            check_model(config, (*key, "model"), job.agent, model, job.settings.budget.cost)
        for name, cap in job.settings.budget:
            if cap and cap > (most := getattr(agent.budget, name) or cap):
                yield f"{'.'.join(map(str, key))}.budget.{name} is above its agent's, so {most:g} applies."


async def start(node: Node) -> None:
    node.harness.hooks.restrict_tools.append(tool.restrict)
    node.harness.hooks.task_context.append(situation.why_it_runs)
    if not node.serving:
        node.harness.hooks.task_context.append(situation.no_daemon)
        return
    ticker = Ticker(node.harness, lambda: node.supervisor.agents)
    await node.follow_config(ticker.load)
    node.sources.start("ticker", ticker.serve)
    node.sources.start("ticker's clock", ticker.follow_clock)


WIRING = Wiring(tools=lambda _: [tool.schedule], check=check, start=start)
