"""`/v1/models` and `/v1/chat/completions`. Unknown fields are ignored, as front ends send many."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from aiohttp import web

from swarm.core.errors import Refused, SwarmError
from swarm.core.task import new_id, trace_of
from swarm.core.text import Json
from swarm.daemon.intake import choose_agent
from swarm.features.completions.chat import schema_in
from swarm.features.completions.replies import Finish, Piece, RunFailed, reply_to
from swarm.features.http.access import Rejected, status_of
from swarm.features.http.exchange import Exchange, answer
from swarm.features.http.openapi import Route
from swarm.features.http.streams import Data, send_events

_PLAIN = ":plain"  # after an agent's name, for its model alone
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_CODES = {"not_found": "model_not_found", "unauthorized": "invalid_api_key"}


def _problem(status: int, code: str, message: str) -> Json:
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    return {"error": {"message": message, "type": kind, "param": None, "code": _CODES.get(code, code)}}


def _failure(error: SwarmError) -> Json:
    return _problem(status_of(error), error.code, str(error))


def _as_model(agent: str) -> Json:
    return {"id": agent, "object": "model", "created": 0, "owned_by": "swarm"}


async def _models(exchange: Exchange) -> web.Response:
    return answer({"object": "list", "data": [_as_model(each["name"]) for each in await exchange.ask("web.agents")]})


async def _model(exchange: Exchange) -> web.Response:
    names = [each["name"] for each in await exchange.ask("web.agents")]
    return answer(_as_model(choose_agent(names, exchange.request.match_info["agent"])))


async def _complete(exchange: Exchange) -> web.StreamResponse:
    body = await exchange.fields(takes_files=True)
    if not isinstance(model := body.get("model"), str):
        raise Refused("`model` must be the name of an agent. /v1/models lists them.")
    if body.get("n") not in (None, 1):
        raise Refused("`n` must be 1: an agent acts, so it does each task once.")
    if not isinstance(body.get("stream"), bool | None):
        raise Refused("`stream` must be true or false.")
    task = _task_of(exchange, body)
    fields = {"agent": model.removesuffix(_PLAIN), "task": task, "messages": body.get("messages")}
    begun: Json
    if model.endswith(_PLAIN) or _is_housekeeping(exchange.request, body):
        begun = {"id": new_id(), "created": time.time()}
        pieces = _whole(await exchange.ask("completions.plain", fields))
    else:
        begun = await exchange.ask("completions.begin", fields | _caller_of(exchange, body))
        agent: Json = next((each for each in await exchange.ask("web.agents") if each["name"] == model), {})
        is_parsed = task["output_schema"] is not None
        is_checked = is_parsed or agent.get("schema") is not None  # the answer may be rejected, so it cannot stream
        is_live = bool(body.get("stream")) and not (is_checked or begun["is_retry"])
        pieces = reply_to(exchange, begun, is_live=is_live, is_parsed=is_parsed)
    head = {"id": f"chatcmpl-{begun['id']}", "created": int(begun["created"]), "model": model}
    if not body.get("stream"):
        return await _at_once(exchange, head, pieces)
    options = body.get("stream_options")
    chunks = _chunks(head, pieces, with_usage=isinstance(options, dict) and bool(options.get("include_usage")))
    return await send_events(exchange, await anext(chunks), chunks, _failure)


def _task_of(exchange: Exchange, body: Json) -> Json:
    """Front ends name their user unasked, so a token that has its own is not refused for that."""
    assert exchange.caller
    user = None if exchange.caller.token.user else _person_in(exchange.request, body)
    fields = {"user": user, "metadata": body.get("metadata"), "output_schema": schema_in(body.get("response_format"))}
    return fields | trace_of(exchange.request.headers.get("traceparent"))


def _person_in(request: web.Request, body: Json) -> object:
    return _header(request, "X-Swarm-User", "X-OpenWebUI-User-Email") or body.get("user") or None


def _caller_of(exchange: Exchange, body: Json) -> Json:
    assert exchange.caller
    request = exchange.request
    chat, tries = _header(request, "X-Swarm-Chat", "X-OpenWebUI-Chat-Id"), _header(request, "X-Stainless-Retry-Count")
    return {
        "caller": ascii((exchange.caller.identity, _person_in(request, body), chat)),
        "key": ascii(key) if (key := _header(request, "Idempotency-Key", "X-OpenWebUI-Message-Id")) else None,
        "tries": int(tries) if tries.isdecimal() and len(tries) < 6 else 0,
        "names_chat": bool(chat),
        "may_approve": exchange.may("approve"),
    }


def _header(request: web.Request, *names: str) -> str:
    """The first that has a value. A front end sends a placeholder as it is, if it has nothing to fill in."""
    values = (request.headers.get(name, "").strip() for name in names)
    return next((value for value in values if value and not value.startswith("{{")), "")


def _is_housekeeping(request: web.Request, body: Json) -> bool:
    """Open WebUI asks a chat's own model for its title, tags and follow-ups. Its prompt for documents opens alike."""
    if _header(request, "X-OpenWebUI-Task"):
        return True
    match body.get("messages"):
        case [{"content": str(text)}] | [{"role": "system"}, {"content": str(text)}]:
            return text.lstrip().startswith("### Task:") and "Respond to the user query" not in text[:200]
    return False


async def _whole(reply: Json) -> AsyncGenerator[Piece, None]:
    yield {"content": reply["text"]}
    yield Finish("length" if reply["cut"] else "stop", reply["usage"])


async def _at_once(exchange: Exchange, head: Json, pieces: AsyncGenerator[Piece, None]) -> web.Response:
    text, refusal, finish, seconds = "", None, Finish("stop"), exchange.shared.settings.max_wait
    try:
        async with asyncio.timeout(seconds), aclosing(pieces):
            async for piece in pieces:
                if isinstance(piece, Finish):
                    finish = piece
                elif piece:
                    text += piece.get("content", "")
                    refusal = piece.get("refusal", refusal)
    except TimeoutError:
        late = f"The run goes on, but http.max_wait is {seconds:g} s. Retry to wait again, or ask for a stream."
        raise Rejected(504, "timeout", late) from None
    except RunFailed as error:
        return answer(_failure(error), error.status, {"X-Should-Retry": "false"})
    message = {"role": "assistant", "content": None if refusal else text, "refusal": refusal}
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": finish.reason}
    whole = {"object": "chat.completion", "choices": [choice], "usage": _usage(finish), "warnings": finish.warnings}
    return answer(head | whole)


async def _chunks(head: Json, pieces: AsyncGenerator[Piece, None], *, with_usage: bool) -> AsyncGenerator[Data, None]:
    head = head | {"object": "chat.completion.chunk"}

    def chunk(delta: Json, reason: str | None = None) -> Json:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    async with aclosing(pieces):
        yield chunk({"role": "assistant", "content": ""})
        async for piece in pieces:
            if isinstance(piece, Finish):
                yield chunk({}, piece.reason) | {"warnings": piece.warnings}
                if with_usage:
                    yield head | {"choices": [], "usage": _usage(piece)}
            else:
                yield piece and chunk(piece)
    yield "[DONE]"


def _usage(finish: Finish) -> Json:
    read, cached, written = ((finish.usage or {}).get(f"{name}_tokens", 0) for name in ("input", "cached", "output"))
    counts = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return counts | {"prompt_tokens_details": {"cached_tokens": cached}}


ROUTES = (
    Route("GET", "/v1/models", "submit", _models, problem=_problem),
    Route("GET", "/v1/models/{agent}", "submit", _model, problem=_problem),
    Route("POST", "/v1/chat/completions", "submit", _complete, problem=_problem),
)
