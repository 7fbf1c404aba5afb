"""`swarm serve`: the daemon's life from start to stop."""

import asyncio
import fcntl
import logging
import resource
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from swarm.config.home import Home
from swarm.config.load import load_config
from swarm.core.errors import ConfigError
from swarm.daemon.node import open_node
from swarm.daemon.socket import listening
from swarm.models.registry import with_default_model

log = logging.getLogger(__name__)


async def serve(config_path: Path | None, home: Home) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    config = with_default_model(load_config(config_path), allow_local=False)
    home.create()
    _allow_many_files()
    with _only_daemon(home):
        async with open_node(config, home, serving=True) as node:
            # The socket closes after the drain, so that runs stay under the operator's control to the last.
            await node.exits.enter_async_context(listening(node))
            log.info("Ready. Agents: %s. State folder: %s.", ", ".join(config.agents), home.path)
            await stop.wait()
            log.info("Stopping.")


@contextmanager
def _only_daemon(home: Home) -> Iterator[None]:
    with home.daemon_lock.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"A daemon is already running on {home.path}. Stop it, or use another --home.") from None
        yield


def _allow_many_files() -> None:
    """Each run in flight holds a connection."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 65536 if hard < 0 else min(hard, 65536)), hard))
