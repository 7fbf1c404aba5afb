"""Server-sent events. Other protocols than swarm's own send them with data alone."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress

import orjson
from aiohttp import web

from swarm.core.errors import SwarmError
from swarm.core.text import Json
from swarm.daemon import logs
from swarm.features.http.exchange import Exchange

Data = Json | str | None
"""`None` is a keep-alive."""

KEEP_ALIVE = b": alive\n\n"


def event_stream() -> web.StreamResponse:
    return web.StreamResponse(headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"})


async def send_events(
    exchange: Exchange, first: Data, rest: AsyncGenerator[Data, None], failure: Callable[[SwarmError], Json]
) -> web.StreamResponse:
    """Once the status is sent, an error can only be the last event, which `failure` makes."""
    response = event_stream()
    async with aclosing(rest):
        with suppress(ConnectionError):
            await response.prepare(exchange.request)
            await response.write(_frame(first))
            try:
                async for data in rest:
                    await response.write(_frame(data))
            except ConnectionError:
                raise
            except Exception as raised:
                last = _frame(failure(logs.reportable(raised, f"{exchange.request.path} raised.")))
                await response.write(exchange.shared.mask(last.decode()).encode())
    return response


def _frame(data: Data) -> bytes:
    if data is None:
        return KEEP_ALIVE
    return b"data: %b\n\n" % (data.encode() if isinstance(data, str) else orjson.dumps(data))
