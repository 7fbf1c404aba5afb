"""The file tools and the shell."""

from collections.abc import Iterable

from swarm.config.root import Config
from swarm.tools import files, shell
from swarm.tools.registry import Tool


def tools(config: Config) -> Iterable[Tool]:
    return [*files.TOOLS, shell.shell]
