"""Fetching a page within caps, from checked addresses only."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from swarm.config.backends import Web
from swarm.core.errors import ToolError
from swarm.core.http import read_capped
from swarm.core.text import excerpt
from swarm.features.web.addresses import permitted
from swarm.features.web.content import Download, is_file, is_text, shown
from swarm.tools.reading import Wanted
from swarm.tools.registry import Output

_REDIRECTS = (301, 302, 303, 307, 308)
_SNIFFED = 1024


class _PinnedResolver(AbstractResolver):
    """Gives the connection the very addresses that were checked, so that a second look-up cannot change them."""

    def __init__(self, allow: list[str]) -> None:
        self._allow = allow
        self._found: list[ResolveResult] = []

    async def check(self, url: URL) -> None:
        if url.scheme not in ("http", "https") or not url.raw_host or not url.port:
            raise ToolError(f"{excerpt(str(url))} is not an http:// or https:// address.")
        host, port = url.raw_host, url.port
        self._found = await aiohttp.ThreadedResolver().resolve(host, port, socket.AF_UNSPEC)
        if not all(permitted(host, port, each["host"], self._allow) for each in self._found):
            raise ToolError(f"{host}:{port} is a private, loopback or link-local address that web.allow does not list.")

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_INET) -> list[ResolveResult]:
        return self._found

    async def close(self) -> None:
        self._found = []


async def fetch(address: str, limits: Web, wanted: Wanted | None = None) -> Output:
    return await shown(await _follow(address, limits), wanted or Wanted())


async def _follow(address: str, limits: Web) -> Download:
    resolver = _PinnedResolver(limits.allow)
    async with session(address, limits, resolver) as http:
        url = URL(address.strip())
        for _ in range(limits.redirects + 1):
            await resolver.check(url)
            async with http.get(url, allow_redirects=False) as response:
                if response.status not in _REDIRECTS or "Location" not in response.headers:
                    return await _download(response, limits)
                url = url.join(URL(response.headers["Location"]))
    raise ToolError(f"{excerpt(address)} redirects more often than web.redirects ({limits.redirects}) allows.")


@asynccontextmanager
async def session(
    what: str, limits: Web, resolver: AbstractResolver | None = None
) -> AsyncIterator[aiohttp.ClientSession]:
    """A session that lasts `web.timeout` at most, and whose failures are reported to the model."""
    connector = aiohttp.TCPConnector(resolver=resolver, use_dns_cache=False)
    headers = {"User-Agent": "swarm-daemon"}
    try:
        async with (
            aiohttp.ClientSession(connector=connector, headers=headers, timeout=aiohttp.ClientTimeout()) as http,
            asyncio.timeout(limits.timeout),
        ):
            yield http
    except TimeoutError:
        raise ToolError(f"{excerpt(what)} took longer than web.timeout ({limits.timeout:g} s).") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise ToolError(f"{excerpt(what)} failed: {str(error) or type(error).__name__}") from None


async def _download(response: aiohttp.ClientResponse, limits: Web) -> Download:
    """Servers are often wrong about the type of a document or an image, so its first bytes decide."""
    kind, most = response.content_type, limits.max_bytes
    try:
        body = await response.content.readexactly(min(_SNIFFED, most))
    except asyncio.IncompleteReadError as short:
        body = short.partial
    if binary := is_file(body, kind):
        most = limits.file_bytes
    elif not is_text(kind):
        most = 0
    rest, cut = await read_capped(response.content, max(most - len(body), 0))
    if binary and cut and response.ok:
        raise ToolError(f"{response.url} is larger than web.max_file_bytes ({most:,}).")
    failure = "" if response.ok else f"{response.status} {response.reason}"
    return Download(response.url, kind, response.charset, body + rest, most if cut else None, failure)
