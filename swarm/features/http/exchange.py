"""One request, as a handler sees it, and the forms of an answer."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

import orjson
from aiohttp import web

from swarm.config.web import Http, Right, Webhooks
from swarm.core.errors import Refused, TooLarge
from swarm.core.http import read_capped
from swarm.core.task import MAX_TEXT_TASK_BYTES
from swarm.core.text import Json, encoding_of
from swarm.features.http.access import Caller, Rejected, identify
from swarm.features.http.signing import Codes

Perform = Callable[[Caller | None, str, Json], AsyncGenerator[Any, None]]


@dataclass
class Shared:
    """What all requests share. A reload replaces `settings` and `webhooks`."""

    settings: Http
    webhooks: Webhooks
    perform: Perform
    mask: Callable[[str], str]
    codes: Codes = field(default_factory=Codes)
    closing: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(frozen=True, slots=True)
class Exchange:
    request: web.Request
    shared: Shared
    caller: Caller | None  # `None` on a route that takes no token

    @property
    def address(self) -> str:
        """The daemon's, as the caller has reached it."""
        is_secure = self.request.headers.get("X-Forwarded-Proto", "").lower().startswith("https")
        return f"{'https' if is_secure else 'http'}://{self.request.host}"

    def may(self, right: Right) -> bool:
        return self.caller is not None and self.caller.token.may(right)

    async def perform(self, operation: str, fields: Json) -> AsyncGenerator[Any, None]:
        """An operation's answer or its stream, within the token's bounds and for as long as the token holds."""
        async with aclosing(self.shared.perform(self.caller, operation, fields)) as answers:
            async for each in answers:
                if self.caller and not identify(self.request, self.shared.settings).covers(self.caller):
                    raise Rejected(403, "forbidden", "The token's rights have changed meanwhile. Ask again.")
                yield each

    async def ask(self, operation: str, fields: Json | None = None) -> Any:
        """The one answer of an operation."""
        async with aclosing(self.perform(operation, fields or {})) as answers:
            return await anext(answers)

    async def act(self, operation: str, fields: Json) -> web.Response:
        """Answer with what an operation gives. To control a run is not to read it."""
        value = await self.ask(operation, fields)
        if isinstance(value, dict) and "output" in value and not self.may("read"):
            value = {name: value[name] for name in ("id", "status", "duplicate") if name in value}
        return answer(value)

    async def body(self, *, takes_files: bool = False) -> bytes:
        request, settings = self.request, self.shared.settings
        is_raised = takes_files or "max_body_bytes" in settings.model_fields_set
        most = settings.max_body_bytes if is_raised else MAX_TEXT_TASK_BYTES
        too_large = TooLarge(f"The body is too large: http.max_body_bytes is {most:,}.")
        if (request.content_length or 0) > most:
            raise too_large
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise Rejected(415, "refused", "Send the body as it is, with no Content-Encoding.")
        try:
            async with asyncio.timeout(settings.body_seconds):
                body, cut = await read_capped(request.content, most)
        except TimeoutError:
            late = f"The body did not arrive in time: http.body_seconds is {settings.body_seconds:g}."
            raise Rejected(408, "timeout", late) from None
        except (web.RequestPayloadError, ConnectionError):
            raise Refused("The body is cut short, or its chunks are malformed.") from None
        if cut:
            raise too_large
        return body

    async def fields(self, *, takes_files: bool = False) -> Json:
        """The body as a JSON object. An empty one has no fields."""
        body = await self.body(takes_files=takes_files)
        try:
            fields = orjson.loads(body.decode(encoding_of(body)).strip() or "{}")
        except ValueError as error:
            raise Refused(f"The body is not valid JSON: {error}.") from None
        if not isinstance(fields, dict):
            raise Refused("The body must be a JSON object.")
        return fields


def answer(value: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    body = orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE)
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")
