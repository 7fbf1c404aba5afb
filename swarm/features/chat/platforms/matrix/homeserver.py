"""Requests to a homeserver, and its failures by their kind."""

from typing import Any

import aiohttp
import nio
import orjson
from aiohttp_socks import ProxyConnectionError, ProxyError, ProxyTimeoutError
from yarl import URL

from swarm.config.bridges import Bridge
from swarm.core.errors import ConfigError, NotFound, Refused, SwarmError, Unavailable
from swarm.core.http import proxy_for
from swarm.core.text import Json
from swarm.features.chat.platforms.base import NotSent

MEGOLM, OLM = "m.megolm.v1.aes-sha2", "m.olm.v1.curve25519-aes-sha2"
ENCRYPTED = "m.room.encrypted"
_UNCONNECTED = (aiohttp.ClientConnectorError, ProxyError, ProxyConnectionError, ProxyTimeoutError)


def connect(settings: Bridge) -> Any:
    """The library's own encryption stays off: it keeps keys on one host, and does not tie a room key to its sender."""
    config = nio.AsyncClientConfig(max_limit_exceeded=0, max_timeouts=0, encryption_enabled=False)
    if (proxy := proxy_for(URL(settings.url or ""))) and proxy.scheme != "http":
        raise ConfigError("Matrix needs a proxy whose address starts with http://. Or add the homeserver to NO_PROXY.")
    address = proxy and f"http://{proxy.with_port(proxy.port).raw_authority}"  # the library knows no default port
    client = nio.AsyncClient(settings.url, config=config, proxy=address)
    client.access_token = settings.bot_token
    return client


def field(content: Json, name: str, kind: type) -> Any:
    return value if isinstance(value := content.get(name), kind) else kind()


async def ask(request: Any, refusal: type[SwarmError] = Refused) -> Any:
    """The response, which the library gives for failures too, or an error by its kind."""
    try:
        response = await request
    except (aiohttp.ClientError, TimeoutError, *_UNCONNECTED) as error:
        kind = NotSent if isinstance(error, _UNCONNECTED) else Unavailable
        raise kind(f"The homeserver cannot be reached: {str(error) or 'no answer'}.") from None
    if not isinstance(response, nio.ErrorResponse):
        return response
    http = response.transport_response
    said = f"The homeserver answers {http.status} {response.status_code or ''}: {response.message.rstrip('.')}."
    if http.status == 429:
        header = http.headers.get("Retry-After", "")
        raise NotSent(said, float(header) if header.isdecimal() else (response.retry_after_ms or 5000) / 1000)
    if http.status == 401:
        raise NotSent(f"{said} Check `token`.")
    if refusal is Refused and (http.status, response.status_code) == (404, "M_NOT_FOUND"):
        raise NotFound(said)
    is_final = http.status == 413 or (400 <= http.status < 500 and response.status_code)  # a proxy gives no code
    raise (refusal if is_final else Unavailable)(said)


async def call(client: Any, method: str, path: str, body: Json | None = None) -> Json:
    """`ask`, for what the library offers only with its own encryption."""

    async def request() -> Any:
        headers = {"Authorization": f"Bearer {client.access_token}", "Content-Type": "application/json"}
        http = await client.send(method, f"/_matrix/client/v3/{path}", body and orjson.dumps(body), headers)
        try:
            answer = await http.json(content_type=None)  # orjson would refuse some of what others can put there
        except ValueError:
            answer = None
        if http.status == 200 and isinstance(answer, dict):
            return answer
        failure = nio.ErrorResponse.from_dict(answer if isinstance(answer, dict) else {})
        failure.transport_response = http
        return failure

    return dict(await ask(request()))
