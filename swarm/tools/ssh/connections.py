"""SSH connections, with verified host keys, reused by all the runs of a process."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from swarm.config.backends import Backend
from swarm.core.errors import Unavailable

if TYPE_CHECKING:
    from asyncssh import SSHClientConnection, SSHClientProcess

_CHANNELS = 8  # OpenSSH allows 10 on a connection by default
_CONNECT_SECONDS = 15
_KEEPALIVE_SECONDS = 15


@dataclass(slots=True)
class _Link:
    connection: "SSHClientConnection"
    channels: int = 0
    room: int = _CHANNELS


@dataclass(slots=True)
class _Pool:
    links: list[_Link] = field(default_factory=list)
    connecting: asyncio.Lock = field(default_factory=asyncio.Lock)


_pools: dict[asyncio.AbstractEventLoop, dict[str, _Pool]] = {}


@asynccontextmanager
async def process(settings: Backend, command: str) -> AsyncIterator["SSHClientProcess[bytes]"]:
    """Start a command on the host. Raises `Unavailable` if that cannot be done."""
    link, started = await _start(settings, command)
    try:
        yield started
    finally:
        link.channels -= 1
        started.close()


async def close(*, idle_only: bool = False) -> None:
    loop = asyncio.get_running_loop()
    for pool in (_pools.get(loop, {}) if idle_only else _pools.pop(loop, {})).values():
        for link in pool.links:
            if not (idle_only and link.channels):
                link.room = 0
                link.connection.close()
    await asyncio.sleep(0)  # the transports close at the loop's next turn


async def _start(settings: Backend, command: str) -> tuple[_Link, "SSHClientProcess[bytes]"]:
    import asyncssh

    pool = _pools.setdefault(asyncio.get_running_loop(), {}).setdefault(settings.model_dump_json(), _Pool())
    seconds = settings.timeout or _CONNECT_SECONDS
    try:
        async with asyncio.timeout(seconds):
            while True:
                link, fresh = await _reserve(pool, settings)
                try:
                    return link, await link.connection.create_process(command, encoding=None)
                except BaseException as error:
                    link.channels -= 1
                    if fresh or not isinstance(error, asyncssh.Error | OSError):
                        raise
                    # The connection has gone, or the host allows fewer channels than most.
                    link.room = link.channels
                    if not link.room:
                        link.connection.close()
    except TimeoutError:
        why = f"no answer within backend.timeout ({seconds:g} s)"
    except asyncssh.HostKeyNotVerifiable:
        why = f"its host key is not in {_known_hosts(settings)}, or has changed. Verify the key, then add it there"
    except (asyncssh.Error, OSError, ValueError) as error:
        why = str(error) or type(error).__name__
    raise Unavailable(f"The ssh back end is unavailable: {settings.host}, port {settings.port}: {why}.")


async def _reserve(pool: _Pool, settings: Backend) -> tuple[_Link, bool]:
    async with pool.connecting:
        pool.links = [link for link in pool.links if not link.connection.is_closed()]
        link = next((link for link in pool.links if link.channels < link.room), None)
        fresh = link is None
        if link is None:
            pool.links.append(link := _Link(await _connect(settings)))
        link.channels += 1
        return link, fresh


async def _connect(settings: Backend) -> "SSHClientConnection":
    import asyncssh

    return await asyncssh.connect(
        settings.host,
        settings.port,
        config=None,  # ~/.ssh/config could turn off the check of host keys, or forward variables
        known_hosts=str(_known_hosts(settings)),
        keepalive_interval=_KEEPALIVE_SECONDS,
        **({"username": settings.user} if settings.user else {}),
        **({"client_keys": [str(settings.key)], "agent_path": None} if settings.key else {}),
    )


def _known_hosts(settings: Backend) -> Path:
    return settings.known_hosts or Path.home() / ".ssh/known_hosts"
