"""The tools of plug-ins."""

from collections.abc import Iterable

from swarm.config.root import Config
from swarm.tools import plugins
from swarm.tools.registry import Tool, Toolbox

_left_out: list[str] = []  # by the latest load: looking for entry points is too slow to do twice


def tools(config: Config) -> Iterable[Tool]:
    found, _left_out[:] = plugins.load(config)
    return found


def check(config: Config, toolbox: Toolbox) -> Iterable[str]:
    return _left_out
