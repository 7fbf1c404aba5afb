"""The daemon's Unix socket. A connection carries one request and its answers, each a line of JSON.

The request is `{"op": ..., <fields>}`. Each answer is `{"value": ...}`, and the last line is `{"done": true}` or
`{"error": <code>, "message": ...}`.
"""

import asyncio
import errno
import socket
from collections.abc import AsyncIterator
from contextlib import ExitStack, aclosing, asynccontextmanager, suppress
from pathlib import Path

import orjson

from swarm.config.home import socket_address
from swarm.core.errors import ConfigError, Refused, TooLarge
from swarm.core.task import MAX_TASK_BYTES, SIZE_LIMITS
from swarm.core.text import Json
from swarm.daemon import logs
from swarm.daemon.node import Node
from swarm.daemon.ops import perform
from swarm.daemon.ops.context import OpContext
from swarm.daemon.services import cancel_all

REQUEST_SECONDS = 60.0  # for a caller to send its request


@asynccontextmanager
async def listening(node: Node, shared: Path | None = None) -> AsyncIterator[None]:
    """Answer in the state folder, and also at `shared`, which is open to the daemon's group."""
    connections: set[asyncio.Task[None]] = set()

    def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(task := asyncio.create_task(_handle(node, reader, writer)))
        task.add_done_callback(connections.discard)

    try:
        with ExitStack() as exits:
            for path, mode in ({node.home.socket: 0o600} | ({shared: 0o660} if shared else {})).items():
                bound = _bind(path, mode)
                exits.callback(path.unlink, missing_ok=True)
                server = await asyncio.start_unix_server(connected, sock=bound, limit=MAX_TASK_BYTES, backlog=4096)
                exits.callback(server.close)
            yield
    finally:
        await cancel_all(connections)


def _bind(path: Path, mode: int) -> socket.socket:
    """A socket that has its permissions before anyone can connect. It replaces only one that a crash left behind."""
    bound = socket.socket(socket.AF_UNIX)
    try:
        with socket_address(path) as address, socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            if path.is_socket() and probe.connect_ex(address) == errno.ECONNREFUSED:
                path.unlink()
            bound.bind(address)
        path.chmod(mode)
    except OSError as error:
        bound.close()
        raise ConfigError(f"Cannot make the socket {path}: {error.strerror or error}. Use another path.") from None
    return bound


async def _handle(node: Node, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    hung_up = None
    try:
        fields = await _read_request(reader)
        # A caller that leaves must not leave its `wait` behind.
        hung_up, this = asyncio.create_task(_until_closed(reader)), asyncio.current_task()
        hung_up.add_done_callback(lambda done: done.cancelled() or (this and this.cancel()))
        async with aclosing(perform(OpContext.of(node), str(fields.pop("op", "")), fields)) as answers:
            async for value in answers:
                writer.write(_line({"value": value}))
                await writer.drain()
        writer.write(_line({"done": True}))
    except ConnectionError:
        pass
    except Exception as error:
        error = logs.reportable(error, "An operation raised.")
        if not writer.is_closing():
            writer.write(_line({"error": error.code, "message": logs.masked(str(error))}))
    finally:
        if hung_up:
            hung_up.cancel()
        writer.close()


async def _read_request(reader: asyncio.StreamReader) -> Json:
    try:
        async with asyncio.timeout(REQUEST_SECONDS):
            fields = orjson.loads(await _read_line(reader))
    except orjson.JSONDecodeError:
        fields = None
    except TimeoutError:
        raise Refused(f"No whole request came within {REQUEST_SECONDS:g} s. End it with a newline.") from None
    if not isinstance(fields, dict):
        raise Refused("A request is one line of JSON: an object with an `op`.")
    return fields


async def _read_line(reader: asyncio.StreamReader) -> bytes:
    try:
        return await reader.readuntil()
    except asyncio.IncompleteReadError as error:
        return error.partial
    except asyncio.LimitOverrunError:
        # To close with input unread would reset the connection, and the caller would not learn why.
        while (data := await reader.read(1 << 20)) and b"\n" not in data:
            continue
        raise TooLarge(f"The request is too large. {SIZE_LIMITS}") from None


async def _until_closed(reader: asyncio.StreamReader) -> None:
    with suppress(ConnectionError):
        while await reader.read(4096):
            continue


def _line(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE)
