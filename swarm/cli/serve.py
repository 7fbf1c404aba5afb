"""`swarm serve`."""

import uvloop

from swarm.config.home import Home, find_config
from swarm.daemon import serve as daemon
from swarm.daemon.logs import log_as_daemon


def serve() -> None:
    """Run the daemon until SIGTERM or Ctrl-C."""
    log_as_daemon()
    uvloop.run(daemon.serve(find_config(), Home()))
