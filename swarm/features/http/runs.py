"""The handlers that submit a task, wait for its run and follow it."""

import asyncio
import base64
import hashlib
import re
from contextlib import aclosing, suppress
from urllib.parse import quote

import orjson
from aiohttp import web

from swarm.core.errors import Refused, SwarmError
from swarm.core.task import FINAL, trace_of
from swarm.core.text import Json, encoding_of
from swarm.daemon.intake import read_task
from swarm.features.http.exchange import Exchange, answer
from swarm.features.http.streams import KEEP_ALIVE, event_stream

_LONGEST_KEY = 255


async def submit(exchange: Exchange) -> web.Response:
    request, seconds = exchange.request, _wait_of(exchange)
    body = await exchange.body(takes_files=True)
    is_object = body.decode(encoding_of(body), "replace").lstrip().startswith("{")
    if request.content_type == "application/json" and not is_object:
        raise Refused('A task in JSON is an object, such as {"prompt": "Where is order 4471?"}.')
    if request.content_type.startswith("multipart/"):
        raise Refused(
            "Send a task as JSON, or its prompt as plain text, and not as a form. Files go in `attachments`, as base64."
        )
    task = _from_headers(request) | (await read_task(body)).model_dump(exclude_none=True)
    id = await exchange.ask("web.submit", {"agent": request.match_info["agent"], "task": task})
    result = await _outcome(exchange, id, seconds)
    return answer(result, 200 if result["status"] in FINAL else 202, {"Location": f"/v1/runs/{id}"})


async def show(exchange: Exchange) -> web.Response:
    return answer(await _outcome(exchange, exchange.request.match_info["id"], _wait_of(exchange)))


async def download(exchange: Exchange) -> web.StreamResponse:
    """As an attachment, so that a browser runs no page that a model wrote with the dashboard's rights."""
    request = exchange.request
    page = await exchange.ask("files.read", dict(request.match_info))
    disposition = f"attachment; filename*=UTF-8''{quote(page['name'])}"
    response = web.StreamResponse(headers={"Content-Type": page["media_type"], "Content-Disposition": disposition})
    response.content_length, sha256, offset = page["size"], page["sha256"], 0
    with suppress(ConnectionError, SwarmError):
        await response.prepare(request)
        while request.method == "GET" and page["sha256"] == sha256 and (data := base64.b64decode(page["data"])):
            await response.write(data)
            page = await exchange.ask("files.read", dict(request.match_info, offset=(offset := offset + len(data))))
    if offset < (response.content_length or 0):
        response.force_close()  # the caller sees that it was cut short
    return response


async def follow(exchange: Exchange) -> web.StreamResponse:
    request = exchange.request
    fields = {"id": request.match_info["id"], "after": request.headers.get("Last-Event-ID") or 0}
    response = event_stream()
    async with aclosing(exchange.perform("web.follow", fields)) as events:
        event = await anext(events)  # an unknown run is refused while a status can still be sent
        with suppress(ConnectionError, StopAsyncIteration, SwarmError):
            await response.prepare(request)
            while True:
                await response.write(_frame(event))
                event = await anext(events)
    return response


def _frame(event: Json | None) -> bytes:
    if event is None:
        return KEEP_ALIVE
    position = b"id: %d\n" % event.pop("position") if "position" in event else b""
    return b"%sevent: %s\ndata: %s\n\n" % (position, event["type"].encode(), orjson.dumps(event))


def _from_headers(request: web.Request) -> Json:
    fields = {}
    if (key := request.headers.get("Idempotency-Key")) is not None:
        key = key.strip('"')  # the header's specification quotes it, and most clients do not
        if not (0 < len(key) <= _LONGEST_KEY and key.isascii()):
            raise Refused(f"An Idempotency-Key is 1 to {_LONGEST_KEY} ASCII characters.")
        is_id = re.fullmatch(r"[A-Za-z0-9_-]{1,128}", key)
        fields["id"] = key if is_id else f"k{hashlib.sha256(key.encode()).hexdigest()[:31]}"
    return fields | trace_of(request.headers.get("traceparent"))


def _wait_of(exchange: Exchange) -> float:
    text, longest = exchange.request.query.get("wait", "false").lower(), exchange.shared.settings.max_wait
    if text in ("", "true", "false"):
        return 0 if text == "false" else longest
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        raise Refused(f"`wait` is a number of seconds, or `true` for as long as http.max_wait ({longest:g} s).")
    return min(float(text), longest)


async def _outcome(exchange: Exchange, id: str, seconds: float) -> Json:
    """The result when the run ends, or as it stands when the time is up or the server closes."""
    if seconds:
        waiting = asyncio.create_task(exchange.ask("wait", {"id": id, "timeout": seconds}))
        closing = asyncio.create_task(exchange.shared.closing.wait())
        try:
            await asyncio.wait([waiting, closing], return_when=asyncio.FIRST_COMPLETED)
            if waiting.done():
                return dict(waiting.result())
        finally:
            waiting.cancel()
            closing.cancel()
    return dict(await exchange.ask("show", {"id": id}))
