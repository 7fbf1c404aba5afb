"""`/mcp`: streamable HTTP."""

import base64
import re
import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from aiohttp import web

from swarm.config.web import Right
from swarm.core.text import Json
from swarm.features.http import jsonrpc
from swarm.features.http.exchange import Exchange, answer
from swarm.features.http.jsonrpc import Request, RpcError
from swarm.features.http.openapi import Route
from swarm.features.http.streams import send_events
from swarm.features.mcp.serving import methods
from swarm.features.mcp.serving.methods import Responder

_SESSION = "Mcp-Session-Id"
_STATUSES = {jsonrpc.NO_METHOD: 404, methods.UNKNOWN_VERSION: 400, methods.MISSING_CAPABILITY: 400}
_MOST_CALLS = 10_000
# After a handshake, a call is cancelled by a notification, and not by its caller leaving. The session's id serves only
# to tell one client's request ids from another's, so it stays good across restarts.
_calls: dict[str, str] = {}  # by caller, session and request: the run


@dataclass(frozen=True, slots=True)
class _Link:
    exchange: Exchange
    most_bytes: int = 1_000_000  # the official client drops an event of over 1,048,576

    def may(self, right: Right) -> bool:
        return self.exchange.may(right)

    @property
    def address(self) -> str:
        return self.exchange.address

    @property
    def approves(self) -> bool:
        return self.may("approve")

    async def ask(self, operation: str, fields: Json) -> Any:
        return await self.exchange.ask(operation, fields)

    async def submit(self, agent: str, task: Json) -> str:
        return str(await self.ask("web.submit", {"agent": agent, "task": task}))

    def watch(self, run: str) -> AsyncGenerator[Json | None, None]:
        return self.exchange.perform("web.watch", {"id": run})


async def _serve(exchange: Exchange) -> web.StreamResponse:
    request = None
    try:
        request = jsonrpc.read_request(await exchange.body())
        if request.id is None:
            return await _notified(exchange, request)
        responder = Responder(_Link(exchange), request)
        _check_headers(exchange.request, request, responder.version)
    except RpcError as error:
        return answer(jsonrpc.failure(request.id if request else None, error), 400)
    try:
        return await _respond(exchange, request, responder)
    finally:
        if not responder.run:  # it is answered, so a cancel comes too late
            _calls.pop(_key_of(exchange, request.id), None)
        elif responder.version and not exchange.shared.closing.is_set():
            await responder.cancel()


async def _respond(exchange: Exchange, request: Request, responder: Responder) -> web.StreamResponse:
    takes_stream = "text/event-stream" in exchange.request.headers.get("Accept", "")
    async with aclosing(responder.messages()) as messages:
        while not (message := await anext(messages)) or "id" not in message:
            if responder.run and not responder.version and (key := _key_of(exchange, request.id)):
                _calls[key] = responder.run
                if len(_calls) > _MOST_CALLS:
                    del _calls[next(iter(_calls))]
            if takes_stream:
                return await send_events(exchange, message, messages, partial(jsonrpc.failure, request.id))
    status = _STATUSES.get(message["error"]["code"], 200) if responder.version and "error" in message else 200
    return answer(message, status, {_SESSION: secrets.token_hex(16)} if request.method == "initialize" else None)


async def _notified(exchange: Exchange, request: Request) -> web.Response:
    if request.method == "notifications/cancelled":
        responder = Responder(_Link(exchange), request)
        responder.run = _calls.pop(_key_of(exchange, request.params.get("requestId")), None)
        await responder.cancel()
    return web.Response(status=202)


def _key_of(exchange: Exchange, id: object) -> str:
    assert exchange.caller
    session = exchange.request.headers.get(_SESSION)
    return ascii((exchange.caller.name, session[:100], str(id)[:100])) if session else ""


def _check_headers(http: web.Request, request: Request, version: object) -> None:
    """A proxy may have gone by the headers, so they must say what the body does."""
    stated = http.headers.get("MCP-Protocol-Version")
    if version is None:
        if stated == methods.STATELESS:
            raise RpcError(jsonrpc.INVALID_PARAMS, "_meta needs io.modelcontextprotocol/protocolVersion.")
        if stated not in (None, *methods.HANDSHAKES) and request.method != "initialize":
            raise methods.unknown_version(stated)
        return
    name = request.params.get("taskId" if request.method.startswith("tasks/") else "name")
    for header, value in {"MCP-Protocol-Version": version, "Mcp-Method": request.method, "Mcp-Name": name}.items():
        if value is not None and _unwrapped(http.headers.get(header, "")) != value:
            raise RpcError(methods.HEADER_MISMATCH, f"The header {header} is missing, or differs from the body.")


def _unwrapped(value: str) -> str:
    if wrapped := re.fullmatch(r"=\?base64\?(.*)\?=", value):
        with suppress(ValueError):
            return base64.b64decode(wrapped[1]).decode()
    return value


ROUTES = (Route("POST", "/mcp", "submit", _serve, problem=jsonrpc.problem),)
