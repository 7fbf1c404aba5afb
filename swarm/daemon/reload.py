"""Applies a changed `agents.yaml` to the running daemon."""

import asyncio
import logging
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from swarm.config.home import find_config
from swarm.config.load import load_config
from swarm.config.root import Config
from swarm.core.errors import ConfigError, Unavailable
from swarm.core.threads import in_own_thread
from swarm.daemon import capacity, logs
from swarm.daemon.node import Node
from swarm.daemon.wiring import checked_tools
from swarm.models.registry import with_default_model
from swarm.store import overview
from swarm.tools.registry import Toolbox

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Reloaded:
    changed: list[str]  # keys, without their values
    needs_restart: list[str]  # changed in the file, and not applied
    warnings: list[str]


class _Retaining(dict[str, T]):
    """Lists only what is configured, but a run that was claimed before the reload still finds what was removed."""

    def __init__(self, current: dict[str, T], before: dict[str, T]) -> None:
        super().__init__(current)
        self.former: dict[str, T] = (before.former if isinstance(before, _Retaining) else {}) | before

    def __missing__(self, name: str) -> T:
        return self.former[name]


async def reload(node: Node) -> Reloaded:
    """Read the file again. If it is invalid, raise and change nothing. A caller that leaves does not cut it short."""
    return await asyncio.shield(_reload(node))


async def _reload(node: Node) -> Reloaded:
    async with node.reloading:
        if node.harness.draining:
            raise Unavailable("The daemon is stopping. It reads the file when it next starts.")
        node.notifier.reloading()
        try:
            config = await in_own_thread(node.read_config or partial(_read_file, node))
            return await _apply(node, with_default_model(config, allow_local=False))
        except ConfigError as error:
            node.refused_reload = logs.masked(str(error))
            log.error("Not reloaded: %s", error)
            raise ConfigError(f"{error}\nNothing was changed: the daemon keeps its old configuration.") from None
        finally:
            if not node.harness.draining:
                node.notifier.ready()


def _read_file(node: Node) -> Config:
    return load_config(node.config.document.path or find_config())


async def _apply(node: Node, wanted: Config) -> Reloaded:
    logs.hide(wanted.secrets())
    old = node.config
    kept = {key: getattr(old, key) for key in sorted(node.fixed) if getattr(old, key) != getattr(wanted, key)}
    retained = {"agents": _Retaining(wanted.agents, old.agents), "models": _Retaining(wanted.models, old.models)}
    new = wanted.model_copy(update=kept | retained)
    toolbox, advice = checked_tools(new, node.features)
    is_recoded = _modules(toolbox) != _modules(node.harness.toolbox)
    faults = await _switch(node, new, toolbox)
    node.refused_reload, node.awaiting_restart = " ".join(faults) or None, list(kept)
    warnings = [f"`{key}` cannot change while the daemon runs. Its old value holds until a restart." for key in kept]
    for agent, count in overview.stranded(await node.store.read(overview.unfinished), new.agents).items():
        warnings.append(
            f"Agent {agent} is no longer configured, and has {count} unfinished run(s). Those at work go on; "
            "the others wait until the agent is back, or `swarm cancel` ends them."
        )
    warnings += advice
    changed = list(dict.fromkeys([*_changes(old, new), *["plugins"] * is_recoded]))
    log.info("Reloaded. Changed: %s.", ", ".join(changed) or "nothing")
    for warning in warnings:
        log.warning("%s", warning)
    return Reloaded(changed, list(kept), [*faults, *map(logs.masked, warnings)])


async def _switch(node: Node, config: Config, toolbox: Toolbox) -> list[str]:
    """A feature that cannot follow does not hold the others back. Gives what went wrong with each such feature."""
    node.harness.mask.add(config.secrets())  # runs that are under way still use the old ones
    node.harness.config, node.harness.toolbox = config, toolbox
    faults = []
    for reloader in node.reloaders:
        try:
            await reloader()
        except Exception as error:
            log.error("A feature could not follow the reload.", exc_info=error)
            faults.append(logs.masked(f"A feature could not follow the reload: {error}"))
    await node.membership.beat()
    await capacity.reconsider(node.harness)
    node.supervisor.wake()
    return faults


def _modules(toolbox: Toolbox) -> set[str]:
    """Those of the plug-ins. A file's module is named after its content."""
    modules = (getattr(tool.function, "__module__", None) or "" for tool in toolbox.tools.values())
    return {module for module in modules if module.partition(".")[0] != "swarm"}


def _changes(old: Config, new: Config) -> list[str]:
    changed = []
    for key, after in new:
        before = getattr(old, key)
        if isinstance(before, dict) and isinstance(after, dict):
            changed += [f"{key}.{name}" for name in before | after if before.get(name) != after.get(name)]
        elif before != after:
            changed.append(key)
    return changed
