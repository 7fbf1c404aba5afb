"""Checks whom each agent may address, and tailors the two tools to each run."""

from collections.abc import Iterator
from functools import partial

from swarm.agent.run import Run
from swarm.config.root import Config
from swarm.daemon.checks import check_targets, require_name
from swarm.daemon.node import Node
from swarm.daemon.wiring import Wiring
from swarm.features.delegation import delegate, messages, remote
from swarm.store import outbox
from swarm.tools.registry import Toolbox


def check(config: Config, toolbox: Toolbox) -> Iterator[str]:
    for name, agent in config.agents.items():
        key, settings = ("agents", name, "messages"), agent.messages
        for index, other in enumerate(settings.agents):
            require_name(config, (*key, "agents", index), other, config.agents, "agent")
        for label, targets in settings.deliver.items():
            yield from check_targets(config, (*key, "deliver", label), targets)
            if label in settings.agents:
                raise config.document.error((*key, "deliver", label), "is also under messages.agents. Rename it")
        if bool(settings.agents or settings.deliver) != ("send_message" in (agent.tools or ())):
            yield f"The agent {name} cannot send messages: it needs send_message in `tools` and names in `messages`."


async def start(node: Node) -> None:
    hooks = node.harness.hooks
    hooks.restrict_tools += [delegate.restrict, messages.restrict]
    hooks.task_context.append(delegate.introduce)
    hooks.carry_over.append(delegate.pending_children)

    async def relay_all() -> None:
        left_over = await node.store.read(outbox.due, remote.LANE, 1)
        if node.config.a2a or left_over:
            node.relay(remote.LANE, partial(remote.send, node))

    async def relay_own(run: Run) -> None:
        if run.config.a2a:
            node.relay(remote.LANE, partial(remote.send, node), f"{run.lease.root}/")

    if node.serving:
        await node.follow_config(relay_all)
    else:
        hooks.provide_tools.append(relay_own)


WIRING = Wiring(tools=lambda _: [delegate.delegate, messages.send_message], check=check, start=start)
