"""Prompt memory, and the archive's index."""

import asyncio
from collections.abc import Iterable
from functools import partial

from swarm.agent.run import Run
from swarm.config.root import Config
from swarm.daemon.node import Node
from swarm.memory import prompt, search
from swarm.store.base import Store
from swarm.tools.memory import memory, session_search
from swarm.tools.registry import Tool

_GATHER_SECONDS = 5.0  # runs that end close together are indexed together; a search does not wait for this


def tools(config: Config) -> Iterable[Tool]:
    return [memory, session_search]


async def start(node: Node) -> None:
    node.harness.sections.append(_snapshot)
    if node.serving:
        node.services.start("archive", partial(_keep_index, node.store))


async def _snapshot(run: Run) -> str:
    lease = run.lease
    return await asyncio.to_thread(
        prompt.snapshot, run.home, run.workspace, run.agent.memory, lease.agent, lease.origin.user
    )


async def _keep_index(store: Store) -> None:
    ended = asyncio.Event()
    with store.listening("finished", lambda _: ended.set()):
        while True:
            await asyncio.sleep(_GATHER_SECONDS)
            ended.clear()
            await search.catch_up(store)
            await ended.wait()
