"""Offering skills to a run: the `skills` tool, and the lines that say which there are."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from swarm.agent.act import RunContext
from swarm.agent.run import Run
from swarm.config.root import Config
from swarm.core.entries import Message
from swarm.core.errors import Refused, SwarmError
from swarm.core.task import ALREADY_LOADED
from swarm.core.threads import in_own_thread
from swarm.daemon.node import Node
from swarm.daemon.wiring import Wiring
from swarm.features.memory import disk
from swarm.features.memory.files import files_of
from swarm.features.skills import learning, library, saving, scripts
from swarm.tools import backends
from swarm.tools.confinement import Refusal
from swarm.tools.context import Caller
from swarm.tools.registry import Toolbox, tool

_MATCHES = 5
_SAID = ("task", "steer")
_UNSAID = "(what you were asked for)"  # for $ARGUMENTS, in a skill that the model has chosen itself
_HEADING = "Load a skill that fits with the `skills` tool before you start."


@tool(effect="read_only")
async def skills(context: RunContext, name: str, file: str | None = None) -> str:
    """Load a skill that you were told about: its instructions, or one of its files."""
    run = context.run
    await files_of(run.store, run.home, run.agent.memory).refresh()
    found = await in_own_thread(lambda: library.reread(_find(library.recent(_folders(run)), name)))
    words = _started_with(run, found.skill.name)
    if not found.skill.model_may_start and (words is None or run.lease.parent):  # a child's task is a model's words
        raise Refused(f"Only a person starts the skill {found.skill.name}, by sending /{found.skill.name}.")
    text = await in_own_thread(found.load_file, file) if file else None
    folder, fault = str(found.path.parent), ""
    if "shell" in run.tools:
        try:
            folder = await scripts.folder_for(backends.of(run), found)
        except (Refusal, SwarmError, OSError) as error:
            fault = f"\n[Commands cannot reach this skill's files, which were not copied: {str(error).rstrip('.')}.]"
    words = _UNSAID if words is None else words
    if text is None:
        return await in_own_thread(found.load, folder, words) + fault
    is_prose = str(file).lower().endswith(".md")  # in a script, $ARGUMENTS is its own variable
    return (library.filled(text, folder, words) if is_prose else library.located(text, folder)) + fault


def _find(known: library.Library, name: str) -> library.Installed:
    """What is suggested for a wrong name is only what the model may start."""
    return known.skills.get(name.strip().lower()) or known.skills.get(name) or known.for_model.get(name)


def _started_with(run: Run, name: str) -> str | None:
    """The words after `/NAME` in the latest task or steer of this conversation that asks for a skill, if one does."""
    start = rf"(?:(?<!\S)/|Use the skill ){re.escape(name)}(?![\w/-])(?: for this:|\.(?!\S))?"
    asking = re.compile(start + r"(.*?)(?:\n\n\[swarm\]|\Z)", re.DOTALL)
    said = [each.own_text for each in run.conversation.messages if isinstance(each, Message) and each.kind in _SAID]
    return next((found[1].strip() for found in map(asking.search, reversed(said)) if found), None)


def check(config: Config, toolbox: Toolbox) -> Iterable[str]:
    for name, agent in config.agents.items():
        for folder in agent.skills.folders:
            if not folder.is_dir():
                yield f"agents.{name}.skills.folders: there is no folder {folder}."


async def start(node: Node) -> None:
    harness = node.harness
    harness.hooks.provide_tools.extend([_provide_tool, saving.provide])
    harness.hooks.sections.append(_listing)
    harness.hooks.instructions.append(_matches)
    harness.hooks.before_end.append(learning.request)
    if node.serving:
        node.relay(learning.LANE, partial(learning.learn, harness))
    else:
        learning.learn_at_exit(node)


async def _provide_tool(run: Run) -> None:
    """An agent that is expressly told to learn, or given folders, can load skills whatever its `tools`."""
    if library.is_asked_for(run.agent.skills):
        run.tools.setdefault(skills.name, run.harness.toolbox.tools[skills.name])


async def _offered(run: Run) -> library.Library:
    if skills.name not in run.tools:
        return library.Library()
    await files_of(run.store, run.home, run.agent.memory).refresh()
    if not (run.agent.skills.folders or (run.home.path / disk.LIVE).exists()):
        return library.Library()
    return (await in_own_thread(library.recent, _folders(run))).for_model


def _folders(run: Caller) -> list[Path]:
    return library.folders_for(run.config, run.home, run.lease.agent, run.lease.user)


async def _listing(run: Run) -> str:
    found = (await _offered(run)).skills
    if len(found) > run.agent.skills.listed:
        return "# Skills\nThose that best match a task come with it."
    return "\n".join(["# Skills", _HEADING, *(each.skill.line for each in found.values())]) if found else ""


async def _matches(run: Run) -> str:
    """The best matches that the system prompt lacks, because there are many or because they are newer."""
    if ALREADY_LOADED in run.lease.task.prompt:
        return ""
    system = run.conversation.setup.system if run.conversation.setup else ""
    best = (await _offered(run)).matches(run.lease.task.prompt, _MATCHES)
    lines = [line for each in best if (line := run.harness.mask(each.skill.line)) not in system]
    return "\n".join([f"[swarm] {_HEADING}", *lines]) if lines else ""


WIRING = Wiring(tools=lambda _: [skills, saving.save_skill], check=check, start=start)
