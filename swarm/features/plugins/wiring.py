"""The tools of plug-ins."""

from collections.abc import Iterable

from swarm.config.root import Config
from swarm.daemon.wiring import Wiring
from swarm.features.plugins import loading
from swarm.tools.registry import Tool

_left_out: list[str] = []  # by the latest load: looking for entry points is too slow to do twice


def tools(config: Config) -> Iterable[Tool]:
    found, _left_out[:] = loading.load(config)
    return found


WIRING = Wiring(tools=tools, check=lambda *_: _left_out)
