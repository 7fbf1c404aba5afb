"""`swarm serve`."""

from pathlib import Path
from typing import Annotated

import typer
import uvloop

from swarm.config.home import Home, find_config
from swarm.core.errors import SwarmError, error_from
from swarm.daemon import logs
from swarm.daemon import serve as daemon
from swarm.features import FEATURES


def serve(
    socket: Annotated[Path | None, typer.Option(help="A further socket, open to the daemon's group.")] = None,
    agent: Annotated[list[str] | None, typer.Option(help="Take only this agent's runs. May be repeated.")] = None,
) -> None:
    """Run the daemon until SIGTERM or Ctrl-C. SIGHUP reloads the configuration."""
    logs.log_as_daemon()
    home = Home(Home().path)  # named explicitly, so that it never uses another daemon's socket
    try:
        with logs.prints_logged():
            uvloop.run(daemon.serve(find_config(), home, FEATURES, socket and socket.absolute(), agent or ()))
    except SwarmError as error:
        raise error_from(error.code, logs.masked(str(error))) from None
