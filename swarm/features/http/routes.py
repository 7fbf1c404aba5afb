"""Every route, with the right that it needs. The server and the OpenAPI document are both made from this table.

An operation that a route asks for also needs a rule in `bounds.py`.
"""

from collections.abc import Collection, Iterable
from typing import get_args

from aiohttp import web

from swarm.config.web import Right
from swarm.core.errors import Refused, suggest
from swarm.core.files import MOST_FILES
from swarm.core.task import Status
from swarm.core.text import Json
from swarm.features.http import incoming, runs
from swarm.features.http.dashboard import pages
from swarm.features.http.exchange import Exchange, answer
from swarm.features.http.openapi import Route, describe, schema
from swarm.features.http.signing import SIGNATURE

_LONGEST_PAGE = 1000
_TEXT = {"type": "string"}
_BOOLEAN: Json = {"type": "boolean"}
_COUNT = {"type": "integer", "minimum": 1}
_RESULT = schema("Result")
_REQUEST = schema("Request")
_WAIT = {"type": "number", "minimum": 0, "description": "Seconds to wait for the run to end, up to http.max_wait."}
_PAGE: dict[str, Json] = {
    "limit": _COUNT | {"maximum": _LONGEST_PAGE, "default": 50},
    "agent": _TEXT,
    "status": {"enum": list(get_args(Status))},
    "user": _TEXT,
    "top_level": _BOOLEAN | {"description": "Leave out children."},
    "before": _TEXT | {"description": "The last id of the previous page."},
}
_DECISION = {"by": _TEXT, "reason": _TEXT}
_APPROVAL = _DECISION | {"grant": {"enum": ["once", "session", "always"]}}
_STEER = {"text": _TEXT, "attachments": {"type": "array", "items": schema("Attachment"), "maxItems": MOST_FILES}}
_SIGNAL_ID = _TEXT | {"description": "The signal's own id. A known one counts once."}
_SIGNAL = {"name": _TEXT, "data": {}, "signal_id": _SIGNAL_ID, "id": _SIGNAL_ID}
_FORK = {"iteration": _COUNT, "id": _TEXT | {"description": "The new run's."}, "model": _TEXT, "message": _TEXT}
_ANSWER = {"text": _TEXT, "by": _TEXT}


def require_known(what: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise Refused(f"There is no {what} {name[:200]!r} here. {suggest(name, known)}")


def _action(path: str, right: Right, operation: str, summary: str, fields: Json, gives: Json) -> Route:
    """A POST whose body holds an operation's fields. Only `text` is ever required, unless files can take its place."""
    takes_files = "attachments" in fields

    async def act(exchange: Exchange) -> web.Response:
        require_known("field", given := await exchange.fields(takes_files=takes_files), fields)
        return await exchange.act(operation, given | exchange.request.match_info)

    required = ["text"] if "text" in fields and not takes_files else []
    body = {"type": "object", "properties": fields, "required": required, "additionalProperties": False}
    return Route("POST", path, right, act, summary, takes={"application/json": body}, gives=gives)


async def _signal(exchange: Exchange) -> web.Response:
    require_known("field", given := await exchange.fields(), _SIGNAL)
    given.setdefault("signal_id", given.get("id", exchange.request.headers.get("Idempotency-Key")))
    return await exchange.act("waits.signal", given | exchange.request.match_info)


async def _fork(exchange: Exchange) -> web.Response:
    assert exchange.caller is not None
    exchange.caller.require("read")  # the fork can tell all that the original saw
    require_known("field", given := await exchange.fields(), _FORK)
    if given.get("model"):
        exchange.caller.require("admin")  # a task cannot choose one either
    result = await exchange.ask("forks.fork", given | {"new_id": given.get("id"), **exchange.request.match_info})
    return answer(result, 202, {"Location": f"/v1/runs/{result['id']}"})


async def _runs(exchange: Exchange) -> web.Response:
    limit = exchange.request.query.get("limit", "50")
    if not (limit.isdecimal() and len(limit) < 10 and 0 < int(limit) <= _LONGEST_PAGE):
        raise Refused(f"`limit` is a number from 1 to {_LONGEST_PAGE}. For more, give the last id as `before`.")
    return answer(await exchange.ask("runs", dict(exchange.request.query, limit=int(limit))))


async def _grants(exchange: Exchange) -> web.Response:
    return answer(await exchange.ask("approvals.grants", {}))


async def _approvals(exchange: Exchange) -> web.Response:
    return answer(await exchange.ask("approvals.list", {"id": exchange.request.query.get("run")}))


async def _health(exchange: Exchange) -> web.Response:
    status = await exchange.ask("web.health")
    return answer({"status": status}, 200 if status == "ok" else 503)


async def _readiness(exchange: Exchange) -> web.Response:
    checks = await exchange.ask("web.readiness")
    ready = all(checks.values())
    return answer({"ready": ready, "checks": checks}, 200 if ready else 503)


async def _metrics(exchange: Exchange) -> web.Response:
    text = await exchange.ask("observe.metrics")
    return web.Response(body=text.encode(), headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})


async def _openapi(exchange: Exchange) -> web.Response:
    return answer(describe(ROUTES))


ROUTES = (
    Route(
        "POST",
        "/v1/agents/{agent}/tasks",
        "submit",
        runs.submit,
        "Store a task. 200 if its run has ended, or else 202.",
        query={"wait": _WAIT},
        headers={"Idempotency-Key": _TEXT | {"maxLength": 255}, "traceparent": _TEXT},
        takes={"application/json": schema("Task"), "text/plain": _TEXT},
        statuses=(200, 202),
    ),
    Route(
        "GET",
        "/v1/runs",
        "read",
        _runs,
        "List runs, newest first.",
        query=_PAGE,
        gives={"type": "array", "items": _RESULT},
    ),
    Route("GET", "/v1/runs/{id}", "read", runs.show, "Read a run's result as it stands.", query={"wait": _WAIT}),
    Route(
        "GET",
        "/v1/runs/{id}/events",
        "read",
        runs.follow,
        "Follow a run and those below it, from the start.",
        headers={"Last-Event-ID": _COUNT},
        gives=_TEXT,
        media="text/event-stream",
    ),
    Route(
        "GET",
        "/v1/runs/{id}/files/{name}",
        "read",
        runs.download,
        "Fetch a file that a run has sent.",
        gives={},
        media="*/*",
    ),
    _action("/v1/runs/{id}/cancel", "control", "cancel", "Stop a run and all below it.", {"reason": _TEXT}, _RESULT),
    _action("/v1/runs/{id}/steer", "control", "steer", "Put a message before a run's next turn.", _STEER, _RESULT),
    _action(
        "/v1/runs/{id}/resume",
        "control",
        "resume",
        "Continue an exhausted or failed run.",
        {"iterations": _COUNT},
        _RESULT,
    ),
    Route(
        "POST",
        "/v1/runs/{id}/signal",
        "control",
        _signal,
        "Send a signal that a run waits for, or will.",
        headers={"Idempotency-Key": _TEXT},
        takes={"application/json": {"type": "object", "properties": _SIGNAL, "required": ["name"]}},
    ),
    Route(
        "POST",
        "/v1/runs/{id}/fork",
        "submit",
        _fork,
        "Start a run from what an iteration saw. Files and memory are not rewound. It also needs `read`.",
        takes={"application/json": {"type": "object", "properties": _FORK, "additionalProperties": False}},
        statuses=(202,),
    ),
    Route(
        "GET",
        "/v1/approvals",
        "read or approve",
        _approvals,
        "List what waits for a person.",
        query={"run": _TEXT | {"description": "Only this run and those below it."}},
        gives={"type": "array", "items": _REQUEST},
    ),
    _action(
        "/v1/approvals/{id}/approve", "approve", "approvals.approve", "Let a waiting call run.", _APPROVAL, _REQUEST
    ),
    _action("/v1/approvals/{id}/deny", "approve", "approvals.deny", "Refuse a waiting call.", _DECISION, _REQUEST),
    _action(
        "/v1/approvals/{id}/answer", "approve", "approvals.answer", "Answer an agent's question.", _ANSWER, _REQUEST
    ),
    Route("GET", "/v1/grants", "read or approve", _grants, "List standing approvals.", gives={"type": "array"}),
    _action("/v1/grants/{id}/revoke", "approve", "approvals.revoke", "Take one back.", {}, {"type": "object"}),
    Route(
        "POST",
        "/v1/webhooks/{name}",
        "anyone",
        incoming.receive,
        "Start a run from a signed body. 200 if it is ignored.",
        headers={SIGNATURE: _TEXT, "X-GitHub-Event": _TEXT, "X-GitHub-Delivery": _TEXT, "Idempotency-Key": _TEXT},
        takes={"*/*": {}},
        gives={"type": "object", "properties": {"id": {"type": ["string", "null"]}, "ignored": _TEXT}},
        statuses=(200, 202),
    ),
    Route(
        "GET",
        "/healthz",
        "anyone",
        _health,
        "Whether the daemon can work.",
        gives={"type": "object", "properties": {"status": {"enum": ["ok", "stopping", "store unavailable"]}}},
        statuses=(200, 503),
    ),
    Route(
        "GET",
        "/readyz",
        "anyone",
        _readiness,
        "Whether the daemon gets tasks and can start them.",
        gives={
            "type": "object",
            "properties": {"ready": _BOOLEAN, "checks": {"type": "object", "additionalProperties": _BOOLEAN}},
        },
        statuses=(200, 503),
    ),
    Route("GET", "/metrics", "metrics", _metrics, "Metrics for Prometheus.", gives=_TEXT, media="text/plain"),
    Route("GET", "/openapi.json", "any token", _openapi, "This document.", gives={"type": "object"}),
    Route("GET", "/", "known host", pages.file),
    Route("GET", "/dashboard/{name}", "known host", pages.file),
    Route("GET", "/dashboard/{folder}/{name}", "known host", pages.file),
    Route("POST", "/dashboard/pass", "same origin", pages.sign_in),
    Route("POST", "/dashboard/operations/{name}", "any token", pages.operate),
)
