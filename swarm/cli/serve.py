"""`swarm serve`. It does without typer, which would stay in the daemon's memory."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

import uvloop

from swarm.config.home import Home, find_config
from swarm.core.errors import SwarmError, error_from
from swarm.daemon import gc_tuning, logs
from swarm.features import FEATURES


def parser() -> ArgumentParser:
    about = "Run the daemon until SIGTERM or Ctrl-C. SIGHUP reloads the configuration."
    made = ArgumentParser("swarm serve", description=about, allow_abbrev=False)
    made.add_argument("--socket", type=Path, help="A further socket, open to the daemon's group.")
    made.add_argument("--agent", action="append", default=[], help="Take only this agent's runs. May be repeated.")
    return made


def serve(words: Sequence[str] = ()) -> None:
    given = parser().parse_args(words)
    gc_tuning.tune_for_start()
    from swarm.daemon import serve as daemon

    logs.log_as_daemon()
    home = Home(Home().path)  # named explicitly, so that it never uses another daemon's socket
    socket = given.socket and given.socket.absolute()
    try:
        with logs.prints_logged():
            uvloop.run(daemon.serve(find_config(), home, FEATURES, socket, given.agent))
    except SwarmError as error:
        raise error_from(error.code, logs.masked(str(error))) from None
