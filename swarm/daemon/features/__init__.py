"""Features go around the loop. Each module here wires one in, through whichever of these it defines:

- `tools(config) -> Iterable[Tool]`: the tools that it brings.
- `check(config, toolbox) -> Iterable[str]`: raises `ConfigError` for what is wrong, and gives warnings.
- `async start(node)`: attaches to the harness and, if `node.serving`, starts its services.
"""

import pkgutil
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from swarm.config.root import Config
from swarm.tools.registry import Toolbox

if TYPE_CHECKING:
    from swarm.daemon.node import Node


def toolbox(config: Config) -> Toolbox:
    """Every tool there is under this configuration, which is checked against them."""
    box = Toolbox(tool for tools in _hooks("tools") for tool in tools(config))
    warnings(config, box)
    return box


def warnings(config: Config, box: Toolbox) -> list[str]:
    return [warning for check in _hooks("check") for warning in check(config, box) or ()]


async def start(node: "Node") -> None:
    for hook in _hooks("start"):
        await hook(node)


def _hooks(name: str) -> list[Callable[..., Any]]:
    modules = [import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    return [vars(module)[name] for module in modules if callable(vars(module).get(name))]
