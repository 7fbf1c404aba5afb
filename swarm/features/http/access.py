"""Who may ask. No cookie is ever set, so a browser adds no credentials of its own to another site's requests."""

from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Literal, TypeGuard
from urllib.parse import urlsplit

from aiohttp import web

from swarm.config.web import Http, Right, Token
from swarm.core.errors import Conflict, Full, NotFound, Refused, SwarmError, TooLarge, Unavailable
from swarm.features.http.signing import admits

Need = Right | Literal["read or approve", "any token"]
Access = Need | Literal["same origin", "known host", "anyone"]
"""What a token needs, or else a level that takes none. Strictest first: each includes the checks of those after it."""

_STATUSES = {NotFound: 404, Conflict: 409, TooLarge: 413, Refused: 400, Full: 429, Unavailable: 503}  # narrowest first
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Server": "swarm",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Rejected(Refused):
    """A refusal that only HTTP knows."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


def status_of(error: SwarmError) -> int:
    if isinstance(error, Rejected):
        return error.status
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)


@dataclass(frozen=True, slots=True)
class Caller:
    name: str  # empty for http.token
    token: Token

    @property
    def title(self) -> str:
        return f"The token {self.name!r}"

    @property
    def identity(self) -> str:
        """Keeps one caller's ids apart from another's. It outlasts a rotation."""
        return f"user {self.token.user}" if self.token.user else f"token {self.name}"

    def meets(self, need: Need) -> bool:
        return need == "any token" or any(map(self.token.may, need.split(" or ")))

    def require(self, need: Need) -> None:
        if not self.meets(need):
            raise Rejected(403, "forbidden", f"{self.title} may not do this: its `can` would need {need}.")

    def covers(self, earlier: "Caller") -> bool:
        """Whether what began before a reload may go on."""
        now, before = self.token, earlier.token
        return (now.user, now.agents) == (before.user, before.agents) and all(map(now.may, before.can))


def takes_token(access: Access) -> TypeGuard[Need]:
    return access not in ("same origin", "known host", "anyone")


def check(access: Access, request: web.Request, settings: Http) -> Caller | None:
    """Gives the caller, if the level takes a token."""
    if access == "anyone":
        return None
    if not _is_known(name := _name_in(f"//{request.headers.get('Host', 'localhost')}"), settings):
        raise Rejected(403, "forbidden", f"The daemon does not go by the name {name[:255]!r}. Add it to http.hosts.")
    if access != "known host" and _is_foreign(request, settings):
        raise Rejected(403, "forbidden", "Pages of other sites may not send requests here.")
    if not takes_token(access):
        return None
    caller = identify(request, settings)
    caller.require(access)
    return caller


def identify(request: web.Request, settings: Http) -> Caller:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    for name, token in settings.all_tokens.items():
        if scheme.lower() == "bearer" and any(admits(value, given.strip()) for value in token.values):
            return Caller(name, token)
    how = "Send the value of http.token, or of one of http.tokens, as `Authorization: Bearer <token>`."
    raise Rejected(401, "unauthorized", how)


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
