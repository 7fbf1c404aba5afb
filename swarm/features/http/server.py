"""The HTTP server: its port, and what every request goes through."""

import logging
from collections.abc import Sequence
from functools import partial
from importlib import import_module

from aiohttp import web

from swarm.core.errors import NotFound
from swarm.core.feature import Feature
from swarm.daemon import logs
from swarm.features.http import access
from swarm.features.http.access import status_of
from swarm.features.http.exchange import Exchange, Shared, answer
from swarm.features.http.openapi import Route
from swarm.features.http.routes import ROUTES, require_known

# aiohttp would log each malformed request with a traceback, and quote its headers.
_protocol_log = logging.getLogger(f"{__name__}.protocol")
_protocol_log.disabled = True

_EXTRA_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}, 503: {"Retry-After": "5"}}
_CLOSING_SECONDS = 0.5


def routes_of(features: Sequence[Feature]) -> list[Route]:
    modules = [import_module(f"{each.package}.{each.routes}") for each in features if each.routes]
    return [*ROUTES, *(route for module in modules for route in module.ROUTES)]


class Server:
    def __init__(self, shared: Shared, features: Sequence[Feature]) -> None:
        self.shared, routes = shared, routes_of(features)
        app = web.Application()
        for route in routes:
            app.router.add_routes([web.route(route.method, route.path, partial(self._handle, route))])
        unknown = Route("GET", "", "any token", partial(_no_route, routes))
        app.router.add_route("*", "/{rest:.*}", partial(self._handle, unknown))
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
            status = status_of(error)
            message = self.shared.mask(str(error))
            response = answer(route.problem(status, error.code, message), status, _EXTRA_HEADERS.get(status))
            if status == 403:  # some clients, such as A2A's, show only the status line
                response.set_status(status, f"Forbidden: {message[:300].encode('unicode_escape').decode()}")
            return response


async def _no_route(known: Sequence[Route], exchange: Exchange) -> web.Response:
    if routes := [route for route in known if _fits(route.path, exchange.request.path)]:
        methods = list(dict.fromkeys(route.method for route in routes))
        problem = routes[0].problem(405, "refused", f"{routes[0].path} takes {' or '.join(methods)}.")
        return answer(problem, 405, {"Allow": ", ".join(methods)})
    raise NotFound("There is no such route. /openapi.json lists them.")


def _fits(pattern: str, path: str) -> bool:
    wanted, parts = pattern.split("/"), path.split("/")
    return len(wanted) == len(parts) and all(a == b or (b and "{" in a) for a, b in zip(wanted, parts, strict=True))


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(access.HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
