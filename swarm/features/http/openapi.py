"""What a route is, and the OpenAPI document of a table of them."""

import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Literal

from aiohttp import web
from pydantic import TypeAdapter

from swarm.core.task import Result, Task
from swarm.core.text import Json
from swarm.core.version import VERSION
from swarm.features.approvals.request import ApprovalRequest
from swarm.features.http.access import Access, takes_token
from swarm.features.http.exchange import Exchange

_REFERENCE = "#/components/schemas/{model}"
_PROBLEM = {
    "type": "object",
    "properties": {"error": {"type": "string"}, "message": {"type": "string"}},
    "required": ["error", "message"],
}
_FAULTS = "400 invalid, 401 no token, 403 forbidden, 404 unknown, 409 conflict, 413 too large, 429 full, 503 later."


def own_problem(status: int, code: str, message: str) -> Json:
    return {"error": code, "message": message}


@dataclass(frozen=True, slots=True)
class Route:
    """The dictionaries hold JSON Schemas."""

    method: Literal["GET", "POST"]
    path: str
    access: Access
    handler: Callable[[Exchange], Awaitable[web.StreamResponse]]
    summary: str = ""  # a route that has none is not part of the API
    query: dict[str, Json] = field(default_factory=dict)
    headers: dict[str, Json] = field(default_factory=dict)
    takes: dict[str, Json] = field(default_factory=dict)  # by media type
    gives: Json = field(default_factory=lambda: schema("Result"))
    media: str = "application/json"
    statuses: tuple[int, ...] = (200,)
    problem: Callable[[int, str, str], Json] = own_problem  # the body of an error, from its status, code and message


def schema(name: str) -> Json:
    return {"$ref": _REFERENCE.format(model=name)}


def describe(routes: Iterable[Route]) -> Json:
    schemas = TypeAdapter(Task | Result).json_schema(ref_template=_REFERENCE)["$defs"]
    schemas["Request"] = TypeAdapter(ApprovalRequest).json_schema() | {"title": "Request"}
    paths: dict[str, Json] = {}
    for route in routes:
        if route.summary:
            paths.setdefault(route.path, {})[route.method.lower()] = _operation(route)
    return {
        "openapi": "3.1.0",
        "info": {"title": "swarm", "version": VERSION},
        "paths": paths,
        "security": [{"token": []}],
        "components": {
            "schemas": schemas | {"Problem": _PROBLEM},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route) -> Json:
    in_path = {name: {"type": "string"} for name in re.findall(r"{(\w+)}", route.path)}
    gives = {route.media: {"schema": route.gives}}
    operation: Json = {
        "operationId": "_".join([route.method.lower(), *re.findall(r"\w+", route.path.removeprefix("/v1"))]),
        "summary": route.summary,
        "parameters": [
            {"name": name, "in": place, "required": place == "path", "schema": each}
            for place, named in (("path", in_path), ("query", route.query), ("header", route.headers))
            for name, each in named.items()
        ],
        "responses": {str(code): {"description": HTTPStatus(code).phrase, "content": gives} for code in route.statuses}
        | {"default": {"description": _FAULTS, "content": {"application/json": {"schema": schema("Problem")}}}},
    }
    if route.takes:
        operation["requestBody"] = {"content": {media: {"schema": each} for media, each in route.takes.items()}}
    if takes_token(route.access):
        operation["x-right"] = route.access
    else:
        operation["security"] = []
    return operation
