"""Fetching a page within caps, from checked addresses only."""

import asyncio
import re
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from swarm.config.backends import Web
from swarm.core.errors import ToolError
from swarm.core.text import encoding_of, excerpt
from swarm.core.threads import in_own_thread
from swarm.features.web.addresses import permitted
from swarm.features.web.readable import readable

_REDIRECTS = (301, 302, 303, 307, 308)
_TEXTUAL = re.compile(r"^text/|json|[/+]xml$|yaml|javascript|toml|^application/octet-stream$")
_DECLARED = re.compile(rb"""<(?:meta[^>]{1,200}?charset|\?xml[^>]{1,200}?encoding)\s*=\s*["']?([\w-]+)""", re.I)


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


async def fetch(address: str, limits: Web) -> str:
    resolver = _PinnedResolver(limits.allow)
    async with session(address, limits, resolver) as http:
        url = URL(address.strip())
        for _ in range(limits.redirects + 1):
            await resolver.check(url)
            async with http.get(url, allow_redirects=False) as response:
                if response.status not in _REDIRECTS or "Location" not in response.headers:
                    return await _page(response, limits)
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


async def read_capped(response: aiohttp.ClientResponse, most: int) -> tuple[bytes, bool]:
    """The start of the body, and whether there was more."""
    body = bytearray()
    while len(body) <= most and (piece := await response.content.read(65536)):
        body += piece
    return bytes(body[:most]), len(body) > most


async def _page(response: aiohttp.ClientResponse, limits: Web) -> str:
    kind = response.content_type
    text, cut = "\0", False
    if _TEXTUAL.search(kind):
        body, cut = await read_capped(response, limits.max_bytes)
        text = _decode(body, response.charset)
    if not (is_text := "\0" not in text[:8192]):
        text = ""
    elif "html" in kind or (kind != "text/plain" and re.match(r"\s*<(!doctype html|html)", text, re.I)):
        text = await in_own_thread(readable, text, str(response.url))
    if response.status >= 400:
        raise ToolError(f"{response.url} answered {response.status} {response.reason}. {excerpt(text, 500)}")
    if not is_text:
        raise ToolError(f"{response.url} is not text but {kind}.")
    ending = f"\n[The rest was not read: web.max_bytes is {limits.max_bytes}.]" if cut else ""
    return f"[{response.url}]\n{text or '(The page has no text.)'}{ending}"


def _decode(body: bytes, charset: str | None) -> str:
    if (codec := encoding_of(body)) == "utf-8":
        declared = _DECLARED.search(body[:4096])
        codec = charset or (declared[1].decode() if declared else codec)
    try:
        # Browsers read Latin-1 as this, and pages count on it.
        return body.decode("cp1252" if codec.lower() in ("iso-8859-1", "latin1") else codec, "replace")
    except (LookupError, UnicodeError):
        return body.decode(errors="replace")
