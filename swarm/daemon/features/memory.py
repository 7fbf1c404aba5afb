"""Prompt memory, its mirror in a fleet, and the archive's index."""

import asyncio
from collections.abc import Iterable
from functools import partial

from swarm.agent.run import Run
from swarm.config.root import Config
from swarm.daemon.node import Node
from swarm.memory import disk, mirror, prompt, search
from swarm.memory.mirror import Mirror
from swarm.store.base import Store
from swarm.tools.memory import memory, session_search
from swarm.tools.registry import Tool

_GATHER_SECONDS = 5.0  # runs that end close together are indexed together; a search does not wait for this


def tools(config: Config) -> Iterable[Tool]:
    return [memory, session_search]


async def start(node: Node) -> None:
    node.harness.outfitters.append(_outfit)
    node.harness.sections.append(partial(_shared_snapshot, {}))
    if node.store.shared:
        shared = Mirror(node.store, node.home, max(agent.memory.lock_seconds for agent in node.config.agents.values()))
        await shared.refresh(await shared.survey(disk.FOLDERS if node.serving else [disk.LIVE]))
        if node.serving:
            node.services.start("mirror", partial(mirror.keep, shared))
    if node.serving:
        node.services.start("archive", partial(_keep_index, node.store))


async def _outfit(run: Run) -> None:
    if session_search.name in run.tools and len(run.config.agents) == 1:
        run.tools[session_search.name] = session_search.hiding("agent")


async def _shared_snapshot(planned: dict[tuple[str, str | None], asyncio.Task[str]], run: Run) -> str:
    """Runs that begin together share one reading. None joins a reading that has started, so none misses a write."""
    key = run.lease.agent, run.lease.origin.user

    async def read() -> str:
        del planned[key]
        return await _snapshot(run)

    if key not in planned:
        planned[key] = asyncio.create_task(read())
    return await asyncio.shield(planned[key])


async def _snapshot(run: Run) -> str:
    lease, settings = run.lease, run.agent.memory
    names = [prompt.file_name(settings, lease.agent, which, lease.origin.user) for which in ("memory", "user")]
    files, shared = {run.home.path / name: name for name in names}, Mirror(run.store, run.home, settings.lock_seconds)
    known = {path: await shared.content(name) for path, name in files.items()} if run.store.shared else {}
    return await asyncio.to_thread(prompt.snapshot, run.workspace, list(files), settings, known)


async def _keep_index(store: Store) -> None:
    ended = asyncio.Event()
    with store.listening("finished", lambda _: ended.set()):
        while True:
            await asyncio.sleep(_GATHER_SECONDS)
            ended.clear()
            await search.catch_up(store)
            await ended.wait()
