"""Prompt memory, its mirror in a fleet, and the archive's index."""

import asyncio
import logging
from functools import partial

from swarm.agent.run import Run
from swarm.config.home import Home
from swarm.daemon.node import Node
from swarm.daemon.wiring import Wiring
from swarm.features.memory import disk, instructions, mirror, misplaced, prompt, search
from swarm.features.memory.files import files_of
from swarm.features.memory.mirror import Mirror
from swarm.features.memory.tools import memory, session_search
from swarm.store.base import Store

log = logging.getLogger(__name__)

_GATHER_SECONDS = 5.0  # runs that end close together are indexed together; a search does not wait for this


async def start(node: Node) -> None:
    node.harness.hooks.provide_tools.append(instructions.provide)
    node.harness.hooks.restrict_tools.append(_hide_agent)
    node.harness.hooks.sections.append(partial(_shared_snapshot, {}))
    for warning in misplaced.warnings(node.config, node.home):
        log.warning("%s", warning)
    if node.store.shared:
        shared = Mirror(node.store, node.home, max(agent.memory.lock_seconds for agent in node.config.agents.values()))
        await shared.refresh(folders=disk.FOLDERS if node.serving else [disk.LIVE])
        if node.serving:
            node.services.start("mirror", partial(mirror.keep, shared))
    if node.serving:
        node.services.start("archive", partial(_keep_index, node.store))


def _hide_agent(run: Run) -> None:
    if session_search.name in run.tools and len(run.config.agents) == 1:
        run.tools[session_search.name] = session_search.hiding("agent")


async def _shared_snapshot(planned: dict[tuple[str, str | None], asyncio.Task[str]], run: Run) -> str:
    """Runs that begin together share one reading. None joins a reading that has started, so none misses a write."""
    agent, user, settings = run.lease.agent, run.lease.user, run.agent.memory
    key = agent, user

    async def read() -> str:
        del planned[key]
        names = [*prompt.files_for(run, "memory"), *prompt.files_for(run, "user")]
        workspaces = list(dict.fromkeys([run.config.workspace_of(run.home, agent), run.workspace]))
        return await prompt.snapshot(workspaces, files_of(run.store, run.home, settings), names, settings)

    if key not in planned:
        planned[key] = asyncio.create_task(read())
    return await asyncio.shield(planned[key])


async def _keep_index(store: Store) -> None:
    with store.wakeup("finished") as ended:
        while True:
            await asyncio.sleep(_GATHER_SECONDS)
            await search.catch_up(store)
            await ended.wait()


WIRING = Wiring(
    tools=lambda _: [memory, session_search, instructions.edit_soul, instructions.edit_heartbeat],
    check=lambda config, _: misplaced.warnings(config, Home()),
    start=start,
)
