"""How a feature attaches to the daemon."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

from swarm.config.root import Config
from swarm.core.feature import Feature
from swarm.daemon import checks, logs
from swarm.daemon.node import Node
from swarm.tools.registry import Tool, Toolbox

CHECK_SECONDS = 60.0  # for one check of `swarm doctor`


@dataclass(slots=True)
class Finding:
    check: str
    verdict: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    mend: str | None = None

    def __post_init__(self) -> None:
        self.detail = logs.masked(self.detail)


ReadFact = Callable[[str], Awaitable[Any]]  # `store.kv.get`


@dataclass(frozen=True, slots=True)
class Wiring:
    tools: Callable[[Config], Iterable[Tool]] | None = None
    check: Callable[[Config, Toolbox], Iterable[str] | None] | None = None
    """Raises `ConfigError` for what is wrong, and gives warnings."""
    start: Callable[[Node], Awaitable[None]] | None = None
    """Adds its hooks and, if `node.serving`, starts its services."""
    examine: Callable[[Config, ReadFact], Awaitable[list[Finding]]] | None = None
    """For `swarm doctor`, which may run with no daemon."""


class Extension(Feature):
    """A feature with no package: what a program adds to the daemon that runs inside it."""

    def __init__(self, wiring: Wiring) -> None:
        super().__init__("")
        self.wiring = wiring


def wirings(features: Sequence[Feature]) -> list[Wiring]:
    return [
        each.wiring if isinstance(each, Extension) else import_module(f"{each.package}.wiring").WIRING
        for each in features
        if each.wired
    ]


def checked_tools(config: Config, features: Sequence[Feature]) -> tuple[Toolbox, list[str]]:
    """Every tool there is under a configuration, and the warnings about it. Raises `ConfigError`."""
    wired = wirings(features)
    toolbox = Toolbox(tool for each in wired if each.tools for tool in each.tools(config))
    warnings = [warning for each in wired if each.check for warning in each.check(config, toolbox) or ()]
    return toolbox, [*warnings, *checks.check(config, toolbox)]
