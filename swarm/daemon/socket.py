"""The daemon's Unix socket. A connection carries one request and its answers, each a line of JSON.

The request is `{"op": ..., <fields>}`. Each answer is `{"value": ...}`, and the last line is `{"done": true}` or
`{"error": <code>, "message": ...}`.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import orjson

from swarm.config.home import socket_address
from swarm.core.errors import Refused, SwarmError, TooLarge
from swarm.core.task import MAX_PROMPT_BYTES, MAX_TASK_BYTES
from swarm.daemon.desk import Desk
from swarm.daemon.node import Node
from swarm.daemon.ops import perform

log = logging.getLogger(__name__)


@asynccontextmanager
async def listening(node: Node) -> AsyncIterator[None]:
    connections: set[asyncio.Task[None]] = set()

    def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(task := asyncio.create_task(_converse(node, reader, writer)))
        task.add_done_callback(connections.discard)

    path = node.home.socket
    path.unlink(missing_ok=True)
    with socket_address(path) as address:
        server = await asyncio.start_unix_server(connected, address, limit=MAX_TASK_BYTES, backlog=4096)
    try:
        yield
    finally:
        server.close()
        path.unlink(missing_ok=True)
        for task in connections:
            task.cancel()
        await asyncio.gather(*connections, return_exceptions=True)


async def _converse(node: Node, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    hung_up = None
    try:
        fields = await _read_request(reader)
        # A caller that leaves must not leave its `wait` behind.
        hung_up, this = asyncio.create_task(_until_closed(reader)), asyncio.current_task()
        hung_up.add_done_callback(lambda done: done.cancelled() or (this and this.cancel()))
        async with aclosing(perform(Desk.of(node), str(fields.pop("op", "")), fields)) as answers:
            async for value in answers:
                writer.write(_line({"value": value}))
                await writer.drain()
        writer.write(_line({"done": True}))
    except ConnectionError:
        pass
    except Exception as error:
        if not isinstance(error, SwarmError):
            log.exception("An operation raised.")
            error = SwarmError(f"Internal error: {type(error).__name__}. The daemon's log has the details.")
        if not writer.is_closing():
            writer.write(_line({"error": error.code, "message": str(error)}))
    finally:
        if hung_up:
            hung_up.cancel()
        writer.close()


async def _read_request(reader: asyncio.StreamReader) -> dict[str, Any]:
    try:
        fields = orjson.loads(await reader.readline())
    except orjson.JSONDecodeError:
        fields = None
    except ValueError:
        raise TooLarge(f"The request is too large. A prompt may have {MAX_PROMPT_BYTES:,} bytes (1 MB).") from None
    if not isinstance(fields, dict):
        raise Refused("A request is one line of JSON: an object with an `op`.")
    return fields


async def _until_closed(reader: asyncio.StreamReader) -> None:
    with suppress(ConnectionError):
        while await reader.read(4096):
            continue


def _line(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE)
