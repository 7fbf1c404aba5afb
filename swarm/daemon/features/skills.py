"""Skills: offering them, and learning them."""

import asyncio
import logging
from collections.abc import Iterable
from functools import partial

from swarm.agent import learning
from swarm.agent.run import Run
from swarm.config.root import Config
from swarm.core.entries import Ended
from swarm.core.errors import SwarmError
from swarm.core.task import Result
from swarm.daemon.node import Node
from swarm.memory import disk, library
from swarm.memory.mirror import Mirror
from swarm.store import outbox
from swarm.tools.memory import skills
from swarm.tools.registry import Tool, Toolbox

log = logging.getLogger(__name__)

_MATCHES = 5
_HEADING = "Load a skill that fits with the `skills` tool before you start."
_LETTERS = 10_000


def tools(config: Config) -> Iterable[Tool]:
    return [skills]


def check(config: Config, toolbox: Toolbox) -> Iterable[str]:
    for name, agent in config.agents.items():
        for folder in agent.skills.folders:
            if not folder.is_dir():
                yield f"agents.{name}.skills.folders: there is no folder {folder}."


async def start(node: Node) -> None:
    harness = node.harness
    harness.outfitters.insert(0, _outfit)  # before permissions are applied
    harness.sections.append(_listing)
    harness.briefings.append(_matches)
    harness.closers.append(learning.request)
    if node.serving:
        node.relay(learning.LANE, partial(learning.learn, harness))
    else:
        _learn_at_exit(node)


async def _outfit(run: Run) -> None:
    """An agent that is expressly told to learn, or given folders, can load skills whatever its `tools`."""
    settings = run.agent.skills
    if settings.folders or ("learn" in settings.model_fields_set and settings.learn):
        run.tools.setdefault(skills.name, run.harness.toolbox.tools[skills.name])


async def _offered(run: Run) -> library.Library:
    folders = run.agent.skills.folders
    if skills.name not in run.tools:
        return library.Library()
    if run.store.shared:
        await Mirror(run.store, run.home, run.agent.memory.lock_seconds).refresh()
    if not (folders or (run.home.path / disk.LIVE).exists()):
        return library.Library()
    return await asyncio.to_thread(library.offered, run.home, folders)


async def _listing(run: Run) -> str:
    found = (await _offered(run)).skills
    if len(found) > run.agent.skills.listed:
        return "# Skills\nThose that best match a task come with it."
    return "\n".join(["# Skills", _HEADING, *(each.skill.line for each in found.values())]) if found else ""


async def _matches(run: Run) -> str:
    """The best matches that the system prompt lacks, because there are many or because they are newer."""
    system = run.conversation.setup.system if run.conversation.setup else ""
    best = (await _offered(run)).matches(run.lease.task.prompt, _MATCHES)
    lines = [line for each in best if (line := run.harness.mask(each.skill.line)) not in system]
    return "\n".join([f"[swarm] {_HEADING}", *lines]) if lines else ""


def _learn_at_exit(node: Node) -> None:
    """A lone `swarm run` learns from its own run. What it cannot finish is left to the next daemon."""
    own: set[str] = set()

    def remember(run: Run, ending: Ended) -> None:
        own.add(run.lease.id)

    async def learn() -> None:
        for letter in await node.store.read(outbox.due, learning.LANE, _LETTERS):
            if Result.model_validate_json(letter.payload).id in own:
                try:
                    await learning.learn(node.harness, letter)
                    await node.store.write(outbox.remove, [letter.id])
                except SwarmError as error:
                    log.warning("%s", error)

    node.harness.closers.append(remember)
    node.exits.push_async_callback(learn)
