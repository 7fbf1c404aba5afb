"""Tells a run what its workspace holds, and looks after the back ends."""

import asyncio
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from swarm.agent.run import Run
from swarm.config.home import Home
from swarm.config.root import Config
from swarm.core.errors import closest
from swarm.daemon.node import Node
from swarm.daemon.wiring import Wiring
from swarm.features.approvals.permissions import permission_of
from swarm.features.workspace import files, processes, shell
from swarm.features.workspace.process_watch import ProcessWatch
from swarm.tools import backends
from swarm.tools.backends import docker
from swarm.tools.backends.base import Place
from swarm.tools.registry import Toolbox
from swarm.tools.ssh import connections

_SWEEP_SECONDS = 10


def check(config: Config, toolbox: Toolbox) -> Iterator[str]:
    taken = {agent.workspace for agent in config.agents.values()}
    for name, agent in config.agents.items():
        backend = backends.at(Place(config, Home(), name))
        if lack := backend.lack():
            yield str(backend.unavailable(lack))
        with suppress(OSError):  # `swarm doctor` reports a folder that is closed to the daemon
            if (folder := agent.workspace) and agent.backend.kind != "ssh" and not folder.is_dir():
                yield f"agents.{name}.workspace: {folder} {_fault_of(folder, taken)}"


def _fault_of(folder: Path, taken: Container[Path | None]) -> str:
    """A path that is nearly that of a folder was probably meant for it, unless another agent has `taken` that."""
    missing = next((each for each in (*reversed(folder.parents), folder) if not each.is_dir()), folder)
    if missing.exists():
        return f"cannot be used, as {missing.name} is not a folder."
    beside = {each.name: each / folder.relative_to(missing) for each in missing.parent.glob("*")}
    names = [name for name, path in beside.items() if path not in taken and path.is_dir()]
    near = closest(missing.name, names, likeness=0.75)
    return "does not exist, and starts empty." + (f" Did you mean {beside[near]}?" if near else "")


async def start(node: Node) -> None:
    async def follow_config() -> None:
        await connections.close(idle_only=True)
        if node.serving:
            node.services.start("containers", partial(_sweep_containers, node))

    node.exits.push_async_callback(connections.close)
    node.exits.push_async_callback(docker.remove_unused, node.home, node.store)
    node.harness.hooks.task_context.append(_workspace)
    node.harness.hooks.restrict_tools.append(shell.tailor)
    await ProcessWatch(node).start()
    await node.follow_config(follow_config)


async def _workspace(run: Run) -> str:
    """Only what `list_files` would show without asking, and only what the conversation does not say already."""
    if (listing := run.tools.get("list_files")) is None or run.agent.backend.kind == "ssh":  # a host may be slow
        return ""
    permission = permission_of(run.agent, listing)
    if permission.default != "allow" or permission.has_rules:
        return ""
    line = await files.overview(run)
    tasks = (each.text for each in reversed(run.conversation.messages) if getattr(each, "kind", None) == "task")
    latest = next((text for text in tasks if files.OVERVIEW in text), "")
    return "" if f"\n{line}\n" in latest else line


async def _sweep_containers(node: Node) -> None:
    def needed() -> bool:
        in_use = any(agent.backend.kind == "docker" for agent in node.config.agents.values())
        return in_use or any(docker.records(node.home).glob("*"))

    while needed():
        await docker.remove_unused(node.home, node.store)
        await asyncio.sleep(_SWEEP_SECONDS)


WIRING = Wiring(tools=lambda _: [*files.TOOLS, shell.shell, processes.process], check=check, start=start)
