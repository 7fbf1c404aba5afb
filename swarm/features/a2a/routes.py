"""`/a2a/<agent>`, and the cards."""

import hashlib
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

import orjson
from aiohttp import web

from swarm.core.errors import NotFound, Refused, SwarmError
from swarm.core.text import Json
from swarm.core.version import VERSION
from swarm.daemon.intake import choose_agent
from swarm.features.a2a import wire
from swarm.features.a2a.methods import Methods, Stream
from swarm.features.http import jsonrpc
from swarm.features.http.access import Rejected, status_of
from swarm.features.http.exchange import Exchange, answer
from swarm.features.http.openapi import Route
from swarm.features.http.streams import Data, send_events

_CARD = "/.well-known/agent-card.json"


async def _agent_of(exchange: Exchange) -> Json:
    agents: dict[str, Json] = {each["name"]: each for each in await exchange.ask("web.agents")}
    return agents[choose_agent(list(agents), exchange.request.match_info.get("agent"))]


async def _card(exchange: Exchange) -> web.Response:
    agent = await _agent_of(exchange)
    name, about = agent["name"], agent["description"] or f"The agent {agent['name']}."
    url = f"{exchange.address}/a2a/{name}"
    card = {
        "name": name,
        "description": about,
        "version": VERSION,
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "capabilities": {"streaming": True, "pushNotifications": False},
        "defaultInputModes": ["text/plain", "application/json", "*/*"],
        "defaultOutputModes": ["application/json" if agent["schema"] else "text/plain"],
        "skills": [{"id": name, "name": name, "description": about, "tags": ["agent"]}],
        "securitySchemes": {"token": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        "securityRequirements": [{"schemes": {"token": {"list": []}}}],
    }
    tag = f'"{hashlib.sha256(orjson.dumps(card)).hexdigest()[:32]}"'
    headers = {"Cache-Control": "private, max-age=60", "ETag": tag}
    if tag in exchange.request.headers.get("If-None-Match", ""):
        return web.Response(status=304, headers=headers)
    return answer(card, 200, headers)


async def _serve(exchange: Exchange) -> web.StreamResponse:
    agent, body, id = await _agent_of(exchange), await exchange.body(takes_files=True), None
    try:
        if "json" not in exchange.request.headers.get("Content-Type", "json").lower():
            raise wire.error("CONTENT_TYPE_NOT_SUPPORTED", "Send the request with `Content-Type: application/json`.")
        request = jsonrpc.read_request(body)
        if (id := request.id) is None:
            raise jsonrpc.RpcError(jsonrpc.INVALID_REQUEST, "A2A has no notifications. Give the request an `id`.")
        _check_version(exchange.request)
        result = await Methods(exchange, agent["name"]).call(request.method, request.params)
        if isinstance(result, dict):
            return answer(request.result(result))
        events = _responses(request, result)
        return await send_events(exchange, await anext(events), events, partial(_failure, id))
    except SwarmError as error:
        is_for_http = not isinstance(error, Refused) or (isinstance(error, Rejected) and error.status != 403)
        status = status_of(error) if is_for_http else 200  # clients read a JSON-RPC error only under 200
        masked = exchange.shared.mask(orjson.dumps(_failure(id, error)).decode())
        return web.Response(text=masked, status=status, content_type="application/json")


def _check_version(request: web.Request) -> None:
    version = (request.headers.get("A2A-Version") or request.query.get("A2A-Version") or "0.3").strip()
    if version.split(".")[:2] != ["1", "0"]:
        raise wire.error("VERSION_NOT_SUPPORTED", f"This is A2A 1.0, not {version[:20]}. Send `A2A-Version: 1.0`.")


def _failure(id: jsonrpc.Id, error: SwarmError) -> Json:
    return jsonrpc.failure(id, wire.error("TASK_NOT_FOUND", str(error)) if isinstance(error, NotFound) else error)


async def _responses(request: jsonrpc.Request, results: Stream) -> AsyncGenerator[Data, None]:
    async with aclosing(results):
        async for result in results:
            yield result and request.result(result)


ROUTES = (
    Route("GET", _CARD, "any token", _card),
    Route("GET", f"/a2a/{{agent}}{_CARD}", "any token", _card),
    Route("POST", "/a2a/{agent}", "submit", _serve, problem=jsonrpc.problem),
    Route("POST", "/a2a/{agent}/", "submit", _serve, problem=jsonrpc.problem),
)
