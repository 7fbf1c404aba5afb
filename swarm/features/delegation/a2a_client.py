"""Requests to an A2A 1.0 agent over JSON-RPC. `Unavailable` means that asking again may help, and `Refused` not."""

from typing import Any

import aiohttp
import orjson
from yarl import URL

from swarm.config.tools import RemoteAgent, revealed
from swarm.core.errors import Refused, Unavailable
from swarm.core.http import proxy_for, read_capped
from swarm.core.task import MAX_TASK_BYTES
from swarm.core.text import Json, excerpt

_CARD = "/.well-known/agent-card.json"
_SECONDS = 30.0  # for a request that starts no work
_INTERNAL_ERROR = -32603


class A2aClient:
    def __init__(self, http: aiohttp.ClientSession, settings: RemoteAgent, traceparent: str | None) -> None:
        self._http, self._settings = http, settings
        self._interface: Json | None = None
        self._headers = {"A2A-Version": "1.0"} | ({"traceparent": traceparent} if traceparent else {})
        if settings.token:
            self._headers["Authorization"] = f"Bearer {settings.token.get_secret_value()}"
        self._headers |= revealed(settings.headers)

    async def call(self, method: str, params: Json, seconds: float = _SECONDS) -> Json:
        interface = self._interface = self._interface or await self._read_card()
        tenant = {"tenant": interface["tenant"]} if interface.get("tenant") else {}
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | tenant}
        match await self._request(interface["url"], request, seconds):
            case {"result": dict(result)}:
                return result
            case {"error": {"code": int(code), "message": str(message)}}:
                kind = Unavailable if code == _INTERNAL_ERROR else Refused
                raise kind(f"it answered with the error {code}: {excerpt(message, 500)}")
        raise Refused("its answer is not JSON-RPC")

    async def _read_card(self) -> Json:
        given = URL(self._settings.url.get_secret_value())
        url = given if given.path.endswith(".json") else given.with_path(given.path.rstrip("/") + _CARD)
        card = await self._request(str(url.with_query(given.query)), None, _SECONDS)
        listed = card.get("supportedInterfaces") if isinstance(card, dict) else None
        for interface in listed if isinstance(listed, list) else ():
            match interface:
                case {"protocolBinding": "JSONRPC", "protocolVersion": str(version), "url": str(address)}:
                    if version.startswith("1."):
                        _require_same_origin(given, address)
                        return dict(interface)
        raise Refused("its card offers no interface for A2A 1.0 over JSON-RPC")

    async def _request(self, url: str, body: Json | None, seconds: float) -> Any:
        timeout = aiohttp.ClientTimeout(total=seconds, connect=_SECONDS)
        method, proxy = "POST" if body else "GET", proxy_for(URL(url))
        try:
            async with self._http.request(
                method, url, json=body, headers=self._headers, timeout=timeout, proxy=proxy, allow_redirects=False
            ) as response:
                data, cut = await read_capped(response.content, MAX_TASK_BYTES)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"it cannot be reached ({type(error).__name__})") from None
        if cut:
            raise Refused(f"its answer has more than {MAX_TASK_BYTES:,} bytes")
        if response.status != 200:
            kind = Unavailable if response.status >= 500 or response.status in (408, 429) else Refused
            raise kind(f"it answered with HTTP {response.status}: {excerpt(data[:2000].decode(errors='replace'), 300)}")
        try:
            return orjson.loads(data)
        except orjson.JSONDecodeError:
            raise Refused("its answer is not JSON") from None


def _require_same_origin(given: URL, address: str) -> None:
    """Otherwise a card could send the token and the task anywhere."""
    try:
        url = URL(address)
        is_same = (url.scheme, url.host, url.port) == (given.scheme, given.host, given.port)
    except ValueError:
        is_same = False
    if not is_same:
        raise Refused(f"its card names {excerpt(address, 200)}, which is not where its `url` is")
