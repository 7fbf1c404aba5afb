"""What a feature offers. Modules are named here and not imported, so that a command loads only what it uses."""

from collections.abc import Mapping
from typing import NamedTuple


class Feature(NamedTuple):
    package: str
    commands: Mapping[str, tuple[str, str]] = {}
    """By name: the module with a function or a `typer.Typer` of that name, and a line for `swarm --help`."""
    operations: Mapping[str, str] = {}
    """By area: the module whose `@op("name")` functions answer `area.name`."""
    status: Mapping[str, str] = {}
    """By key in `swarm status`: the operation that gives its value, with or without a daemon."""
    obstacles: str | None = None
    """An operation that says what keeps a run from ending."""
    wired: bool = True
    """Whether it has a module `wiring`, whose `WIRING` attaches it to the daemon."""
