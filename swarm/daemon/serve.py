"""`swarm serve`: the daemon's life from start to stop."""

import asyncio
import logging
import resource
import signal
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path

from swarm.config.home import Home
from swarm.config.load import load_config
from swarm.config.root import Config
from swarm.core.errors import ConfigError, SwarmError
from swarm.core.feature import Feature
from swarm.daemon import gc_tuning, logs
from swarm.daemon.node import Node
from swarm.daemon.notify import Notifier, stop_seconds
from swarm.daemon.reload import reload
from swarm.daemon.socket import listening
from swarm.daemon.startup import open_node
from swarm.models.registry import with_default_model
from swarm.store import overview
from swarm.store.locks import pauses_until_locked

log = logging.getLogger(__name__)

_STATUS_SECONDS = 10
_LOCK_SECONDS = 2.0


async def serve(
    config_path: Path | None,
    home: Home,
    features: Sequence[Feature],
    shared_socket: Path | None = None,
    only: Sequence[str] = (),
) -> None:
    stop, hangup = asyncio.Event(), asyncio.Event()
    for number, event in ((signal.SIGTERM, stop), (signal.SIGINT, stop), (signal.SIGHUP, hangup)):
        asyncio.get_running_loop().add_signal_handler(number, event.set)
    notifier = Notifier.from_environment()
    config = with_default_model(load_config(config_path), allow_local=False)
    _allow_many_files()
    async with open_daemon(config, home, features, shared_socket, only) as node:
        gc_tuning.tune()
        node.notifier = notifier
        node.sources.start("SIGHUP", partial(_reload_on, hangup, node))
        if notifier.address:
            node.services.start("watchdog", notifier.feed_watchdog)
            node.sources.start("status line", partial(_show_status, node))
        log.info("Ready. Agents: %s. State folder: %s.", ", ".join(node.supervisor.agents), home.path)
        notifier.ready()
        await stop.wait()
        log.info("Stopping.")
        notifier.stopping(stop_seconds(node.config.limits.drain_seconds))


@asynccontextmanager
async def open_daemon(
    config: Config, home: Home, features: Sequence[Feature], shared_socket: Path | None = None, only: Sequence[str] = ()
) -> AsyncIterator[Node]:
    """The daemon, without anything that belongs to its process: signals, logging and limits."""
    home.create()
    with ExitStack() as lock:
        await asyncio.to_thread(lock.enter_context, only_daemon(home))
        async with open_node(config, home, features, serving=True, only=only) as node:
            # The socket closes after the drain, so that runs stay under the operator's control to the last.
            await node.exits.enter_async_context(listening(node, shared_socket))
            yield node


async def _reload_on(hangup: asyncio.Event, node: Node) -> None:
    while await hangup.wait():
        hangup.clear()
        with suppress(SwarmError):  # it is in the log, and in `swarm status`
            await reload(node)


async def _show_status(node: Node) -> None:
    while True:
        runs = overview.totals(await node.store.read(overview.unfinished))
        line = ", ".join(f"{count} {status}" for status, count in runs.items())
        node.notifier.status(logs.masked(node.store.trouble or line))
        await asyncio.sleep(_STATUS_SECONDS)


@contextmanager
def only_daemon(home: Home) -> Iterator[None]:
    """A daemon that was killed while it started a subprocess holds the lock for a moment longer, through that fork."""
    late = ConfigError(f"A daemon is already running on {home.path}. Stop it, or use another --home.")
    with home.daemon_lock.open("a") as lock:
        for pause in pauses_until_locked(lock, _LOCK_SECONDS, late):
            time.sleep(pause)
        yield


def _allow_many_files() -> None:
    """Each run in flight holds a connection."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 65536 if hard < 0 else min(hard, 65536)), hard))
