"""Who may ask. No cookie is ever set, so a browser adds no credentials of its own to another site's requests."""

from contextlib import suppress
from ipaddress import ip_address
from typing import Literal
from urllib.parse import urlsplit

from aiohttp import web

from swarm.config.web import Http
from swarm.features.http.exchange import Rejected
from swarm.features.http.signing import admits

Access = Literal["token", "same origin", "known host", "anyone"]
"""Strictest first. Each level includes the checks of those after it."""

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Server": "swarm",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def check(access: Access, request: web.Request, settings: Http) -> None:
    if access == "anyone":
        return
    if not _is_known(name := _name_in(f"//{request.headers.get('Host', 'localhost')}"), settings):
        raise Rejected(403, "forbidden", f"The daemon does not go by the name {name[:255]!r}. Add it to http.hosts.")
    if access != "known host" and _is_foreign(request, settings):
        raise Rejected(403, "forbidden", "Pages of other sites may not send requests here.")
    if access == "token" and not has_token(request, settings):
        raise Rejected(401, "unauthorized", "Send the value of http.token as `Authorization: Bearer <token>`.")


def has_token(request: web.Request, settings: Http) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and admits(settings.token.get_secret_value(), given.strip())


def _is_known(name: str, settings: Http) -> bool:
    """Whoever owns any other name could point it at this machine, and so pass for the same origin."""
    with suppress(ValueError):
        ip_address(name)
        return True
    return name in ("localhost", settings.host, *settings.hosts)


def _is_foreign(request: web.Request, settings: Http) -> bool:
    if request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        return True
    if (origin := request.headers.get("Origin")) is None:
        return False
    # A proxy in front may have replaced the Host header.
    return origin.partition("://")[2] != request.headers.get("Host") and _name_in(origin) not in settings.hosts


def _name_in(url: str) -> str:
    try:
        return (urlsplit(url).hostname or "").removesuffix(".")
    except ValueError:
        return ""
