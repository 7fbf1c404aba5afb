"""One attempt at a model over HTTP, within its time limits."""

import asyncio
import re
from contextlib import suppress
from typing import Any

import aiohttp
import orjson
from multidict import CIMultiDict
from yarl import URL

from swarm.config.models import Model
from swarm.core.entries import Reply, Target
from swarm.core.http import proxy_for
from swarm.core.text import Json, Masker, valid
from swarm.models.base import ModelError, OnText
from swarm.models.encoding import origin_of
from swarm.models.failures import failure_of
from swarm.models.images import Body
from swarm.models.quota import Quota, quota_in
from swarm.models.stream import Reader
from swarm.models.window import ask_window

_API_PATH = re.compile(r"/(chat/completions|responses|v1/messages)\Z")
_ERROR_BYTES = 65_536
_LISTING_BYTES = 1_000_000
_MOST_BYTES_PER_TOKEN = 4096  # far more than any server's framing of one token
_LINGER_SECONDS = 1.0  # for the end of the body after the end marker, which lets the connection be used again
_SLACK = 0.05  # of the stall limit: the timer moves when it is this stale, not for every piece


class HttpProvider:
    def __init__(self, target: Target, model: Model, url: URL, headers: dict[str, str], reader: type[Reader]) -> None:
        self.target, self._origin, self._reader = target, origin_of(target), reader
        self.quota: Quota | None = None
        base = URL(model.base_url)
        self._url = url
        self._model = model
        self._proxy = proxy_for(self._url)
        extra = {name: value.get_secret_value() for name, value in model.headers.items()}
        # They go with each request: a session's own headers would also be sent to the proxy.
        self._headers = CIMultiDict({"Content-Type": "application/json", **headers})
        self._headers.update(extra)
        key = model.api_key.get_secret_value() if model.api_key else ""
        passwords = [each or "" for url in (base, self._proxy) if url for each in (url.password, url.raw_password)]
        tokens = [value.rpartition(" ")[2] for value in extra.values()]
        self._mask = Masker([key, *extra.values(), *tokens, *passwords, *base.query.values()])
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=30),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def complete(self, body: Body, on_text: OnText) -> Reply:
        reader = self._reader(self._origin, on_text)
        headers = self._headers if isinstance(body, bytes) else {**self._headers, "Content-Length": str(body.length)}
        try:
            try:
                async with (
                    asyncio.timeout(self._model.timeout) as deadline,
                    self._session.post(
                        self._url, data=body, headers=headers, proxy=self._proxy, allow_redirects=False
                    ) as response,
                ):
                    if response.status != 200:
                        raise await self._error_response(response)
                    await self._read(response, reader, deadline)
                    self.quota = quota_in(response.headers)
            except (aiohttp.ClientError, OSError) as error:
                if reader.finish is None and not reader.done:
                    raise self._connection_error(
                        error, timed_out=deadline.expired(), begun=reader.progress > 0
                    ) from None
            return reader.end()
        except ModelError as error:
            error.args, error.used = (self._mask(valid(str(error))),), reader.tokens
            raise

    async def window(self) -> int | None:
        return await ask_window(self._model, self._fetch)

    async def close(self) -> None:
        await self._session.close()

    async def _fetch(self, path: str, body: Json | None, seconds: float) -> Any:
        """The JSON at another path of the same server, or `None`."""
        method, url = "GET" if body is None else "POST", self._url.with_path(path)
        with suppress(aiohttp.ClientError, OSError, ValueError):
            async with (
                asyncio.timeout(seconds),
                self._session.request(
                    method, url, json=body, headers=self._headers, proxy=self._proxy, allow_redirects=False
                ) as response,
            ):
                if response.status == 200:
                    return orjson.loads(await _start_of(response, _LISTING_BYTES))
        return None

    async def _read(self, response: aiohttp.ClientResponse, reader: Reader, deadline: asyncio.Timeout) -> None:
        content, clock = response.content, asyncio.get_running_loop().time
        stall, progress, moved = self._model.stall_limit, 0, -float("inf")
        room = (self._model.output_limit + 1024) * _MOST_BYTES_PER_TOKEN
        while data := await content.readany():
            reader.feed(data)
            if content.at_eof():
                break
            if (room := room - len(data)) < 0:
                raise ModelError("request", "the reply is far longer than max_output_tokens allows")
            if reader.progress > progress and (now := clock()) > moved + stall * _SLACK:
                deadline.reschedule(now + stall * (1 + _SLACK))
                moved = now
            if reader.done:
                deadline.reschedule(min(deadline.when() or 0, clock() + _LINGER_SECONDS))
            progress = reader.progress
        if not reader.progress and "html" in response.headers.get("Content-Type", ""):
            error = ModelError("request", "the server answered with a web page")
            error.diagnosis = "no_such_path"
            raise error

    async def _error_response(self, response: aiohttp.ClientResponse) -> ModelError:
        data = await _start_of(response, _ERROR_BYTES)
        document = self._mask(data.decode(errors="replace"))  # before any cut can halve a secret
        with suppress(orjson.JSONDecodeError):
            document = orjson.loads(document)
        if 300 <= response.status < 400:
            document = "a redirect, which is not followed because the key would go with it"
        return failure_of(response.status, document, response.headers)

    def _connection_error(self, error: Exception, *, timed_out: bool, begun: bool) -> ModelError:
        model = self._model
        if timed_out and begun:
            return ModelError("transient", f"the reply stalled for {model.stall_limit:g} s (stall_timeout)")
        if timed_out:
            return ModelError("transient", f"no reply began within {model.timeout:g} s (timeout)")
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return ModelError("transient" if error.status >= 500 else "request", f"the proxy answered {error.status}")
        permanent = isinstance(error, aiohttp.ClientConnectorCertificateError | aiohttp.InvalidURL)
        return ModelError("request" if permanent else "transient", str(error) or type(error).__name__)


async def _start_of(response: aiohttp.ClientResponse, size: int) -> bytes:
    """If the body breaks off, as much as came."""
    data = b""
    with suppress(aiohttp.ClientError):
        while len(data) < size and (more := await response.content.readany()):
            data += more
    return data


def bearer(model: Model) -> dict[str, str]:
    return {"Authorization": f"Bearer {model.api_key.get_secret_value()}"} if model.api_key else {}


def url_of(model: Model, path: str) -> URL:
    """The address of an API on a model's server. `base_url` may already end in that API's path, or another's."""
    base = URL(model.base_url)
    return base.with_path(_API_PATH.sub("", base.path.rstrip("/")) + path).with_query(base.query)
