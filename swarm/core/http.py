"""What all of swarm's HTTP requests share."""

from contextlib import suppress
from urllib.request import getproxies, proxy_bypass

from aiohttp import StreamReader
from yarl import URL

from swarm.core.errors import ConfigError


async def read_capped(content: StreamReader, most: int) -> tuple[bytes, bool]:
    """The start of a body, and whether there was more."""
    body = bytearray()
    while len(body) <= most and (piece := await content.readany()):
        body += piece
    return bytes(body[:most]), len(body) > most


def proxy_for(url: URL) -> URL | None:
    """The environment's proxy for an address. aiohttp's `trust_env` would look it up on a thread for each request."""
    proxies = getproxies()
    scheme = url.scheme if url.scheme in proxies else "all"
    if scheme not in proxies or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    with suppress(ValueError):
        proxy = URL(proxies[scheme] if "://" in proxies[scheme] else f"http://{proxies[scheme]}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return proxy
    raise ConfigError(f"{scheme.upper()}_PROXY must be an http:// or https:// address. Or add {url.host} to NO_PROXY.")
