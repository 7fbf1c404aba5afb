"""What a feature offers. Modules are named here and not imported, so that a command loads only what it uses."""

from collections.abc import Mapping


class Feature:
    """Its modules are named relative to its `package`.

    Args:
        commands: By name, the module with a function or `typer.Typer` of that name, and a line for `swarm --help`.
        operations: By area, the module whose `@op("name")` functions answer `area.name`.
        status: By key in `swarm status`, the operation that gives its value, with or without a daemon.
        obstacles: An operation that says what keeps a run from ending.
        routes: A module whose `ROUTES` the HTTP server serves beside its own.
        wired: Whether it has a module `wiring`, whose `WIRING` attaches it to the daemon.
    """

    def __init__(
        self,
        package: str,
        *,
        commands: Mapping[str, tuple[str, str]] = {},
        operations: Mapping[str, str] = {},
        status: Mapping[str, str] = {},
        obstacles: str | None = None,
        routes: str | None = None,
        wired: bool = True,
    ) -> None:
        self.package, self.commands, self.operations = package, commands, operations
        self.status, self.obstacles, self.routes, self.wired = status, obstacles, routes, wired
