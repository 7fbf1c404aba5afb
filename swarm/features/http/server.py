"""The HTTP server: its port, and what every request goes through."""

import logging
from functools import partial

from aiohttp import web

from swarm.core.errors import Conflict, Full, NotFound, Refused, SwarmError, TooLarge, Unavailable
from swarm.daemon import logs
from swarm.features.http import access
from swarm.features.http.access import Rejected
from swarm.features.http.exchange import Exchange, Shared, answer
from swarm.features.http.openapi import Route
from swarm.features.http.routes import ROUTES, require_known

# aiohttp would log each malformed request with a traceback, and quote its headers.
_protocol_log = logging.getLogger(f"{__name__}.protocol")
_protocol_log.disabled = True

_STATUSES = {NotFound: 404, Conflict: 409, TooLarge: 413, Refused: 400, Full: 429, Unavailable: 503}  # narrowest first
_EXTRA_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}, 503: {"Retry-After": "5"}}
_CLOSING_SECONDS = 0.5


class Server:
    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        app = web.Application()
        for route in ROUTES:
            app.router.add_routes([web.route(route.method, route.path, partial(self._handle, route))])
        app.router.add_route("*", "/{rest:.*}", partial(self._handle, Route("GET", "", "any token", _no_route)))
        app.on_response_prepare.append(_add_headers)
        self._runner = web.AppRunner(
            app,
            access_log=None,
            logger=_protocol_log,
            auto_decompress=False,
            handler_cancellation=True,  # a caller that leaves must not leave its wait behind
            keepalive_timeout=75,
            shutdown_timeout=_CLOSING_SECONDS,
        )

    async def open(self) -> None:
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, self.shared.settings.host, self.shared.settings.port, backlog=1024).start()
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        self.shared.closing.set()
        await self._runner.cleanup()

    @property
    def link(self) -> str:
        """An address that signs one browser in. A browser sends no server the part after `#`."""
        settings = self.shared.settings
        address = settings.listen.replace("[::]", "[::1]")
        if settings.host == "0.0.0.0":
            address = f"127.0.0.1:{settings.port}"
        return f"http://{address}/#code={self.shared.codes.issue()}"

    async def _handle(self, route: Route, request: web.Request) -> web.StreamResponse:
        try:
            caller = access.check(route.access, request, self.shared.settings)
            if route.summary and caller:
                require_known("query parameter", request.query, route.query)
            return await route.handler(Exchange(request, self.shared, caller))
        except Exception as raised:
            error = logs.reportable(raised, f"{route.method} {route.path} raised.")
            return _problem(_status_of(error), error.code, self.shared.mask(str(error)))


async def _no_route(exchange: Exchange) -> web.Response:
    if routes := [route for route in ROUTES if _fits(route.path, exchange.request.path)]:
        methods = list(dict.fromkeys(route.method for route in routes))
        problem = {"error": "refused", "message": f"{routes[0].path} takes {' or '.join(methods)}."}
        return answer(problem, 405, {"Allow": ", ".join(methods)})
    raise NotFound("There is no such route. /openapi.json lists them.")


def _fits(pattern: str, path: str) -> bool:
    wanted, parts = pattern.split("/"), path.split("/")
    return len(wanted) == len(parts) and all(a == b or (b and "{" in a) for a, b in zip(wanted, parts, strict=True))


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(access.HEADERS)


def _status_of(error: SwarmError) -> int:
    if isinstance(error, Rejected):
        return error.status
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)


def _problem(status: int, code: str, message: str) -> web.Response:
    return answer({"error": code, "message": message}, status, _EXTRA_HEADERS.get(status))
