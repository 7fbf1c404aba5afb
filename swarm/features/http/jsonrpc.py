"""JSON-RPC 2.0, as MCP and A2A use it: single requests with named parameters."""

from dataclasses import dataclass
from typing import TypeVar

import orjson
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from swarm.core.errors import Refused, SwarmError
from swarm.core.text import Json, encoding_of

PARSE_ERROR, INVALID_REQUEST, NO_METHOD, INVALID_PARAMS, INTERNAL = -32700, -32600, -32601, -32602, -32603
SERVER_ERROR = -32000

Id = str | int | None
P = TypeVar("P", bound="Params")


class RpcError(Refused):
    def __init__(self, number: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.number, self.data = number, data


class Params(BaseModel):
    """Unknown fields are ignored, as later revisions add some."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, defer_build=True)


@dataclass(frozen=True, slots=True)
class Request:
    id: Id  # `None` in a notification
    method: str
    params: Json

    def result(self, value: Json) -> Json:
        return {"jsonrpc": "2.0", "id": self.id, "result": value}


def read_request(body: bytes) -> Request:
    try:
        fields = orjson.loads(body.decode(encoding_of(body)))
    except ValueError as error:
        raise RpcError(PARSE_ERROR, f"The request is not valid JSON: {error}.") from None
    match fields:
        case {"jsonrpc": "2.0", "method": str(method)} if type(fields.get("id")) in (str, int, type(None)):
            if isinstance(params := fields.get("params"), dict | None):
                return Request(fields.get("id"), method, params or {})
    raise RpcError(INVALID_REQUEST, 'A request is one object with `"jsonrpc": "2.0"`, `id`, `method` and `params`.')


def read_params(kind: type[P], given: object) -> P:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))[:200] or "params"
        raise RpcError(INVALID_PARAMS, f"{where}: {problem['msg'].removeprefix('Value error, ')}.") from None


def failure(id: Id, error: SwarmError) -> Json:
    number = SERVER_ERROR if error.code == "forbidden" else INVALID_PARAMS if isinstance(error, Refused) else INTERNAL
    fields: Json = {"code": number, "message": str(error)}
    if isinstance(error, RpcError):
        fields |= {"code": error.number} | ({} if error.data is None else {"data": error.data})
    return {"jsonrpc": "2.0", "id": id, "error": fields}


def problem(status: int, code: str, message: str) -> Json:
    """For a request that HTTP refuses before it is read."""
    return failure(None, RpcError(SERVER_ERROR if status < 500 else INTERNAL, message))
