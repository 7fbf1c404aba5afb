"""The dashboard's side of the server. Its files hold no data; all that it shows comes from `OPERATIONS`."""

import time
from functools import cache
from pathlib import Path

from aiohttp import web

from swarm.core.errors import NotFound, Refused
from swarm.features.http.exchange import Exchange, Rejected, answer
from swarm.features.http.signing import PASS_SECONDS, make_pass, matches

OPERATIONS = frozenset(
    {
        "dashboard.pulse",
        "dashboard.live",
        "dashboard.tasks",
        "dashboard.run",
        "dashboard.span",
        "web.submit",
        "cancel",
        "resume",
        "usage",
        "dashboard.iterations",
        "observe.trace",
        "observe.replay",
        "approvals.list",
        "approvals.approve",
        "approvals.deny",
        "approvals.answer",
        "schedule.list",
        "schedule.history",
        "schedule.run",
        "schedule.pause",
        "schedule.resume",
        "memory.show",
        "memory.log",
    }
)
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


async def file(exchange: Exchange) -> web.Response:
    _require_dashboard(exchange)
    name = "/".join(exchange.request.match_info.values()) or "index.html"
    if name not in _files():
        raise NotFound("The dashboard has no such file.")
    return web.Response(body=_files()[name], content_type=_TYPES[Path(name).suffix], charset="utf-8")


async def sign_in(exchange: Exchange) -> web.Response:
    """Trade the token, or the code in a link from `swarm dashboard`, for a pass. A pass cannot be renewed."""
    _require_dashboard(exchange)
    code, token = exchange.request.headers.get("X-Swarm-Code", ""), exchange.shared.settings.token.get_secret_value()
    if not (matches(code, token) or exchange.shared.codes.redeem(code)):
        raise Rejected(401, "unauthorized", "That token is wrong, or the link is used or too old.")
    return answer(make_pass(token, int(time.time()) + PASS_SECONDS))


async def operate(exchange: Exchange) -> web.Response:
    _require_dashboard(exchange)
    if (name := exchange.request.match_info["name"]) not in OPERATIONS:
        raise Refused(f"The dashboard has no operation {name[:200]!r}.")
    return answer(await exchange.ask(name, await exchange.fields()))


def _require_dashboard(exchange: Exchange) -> None:
    if not exchange.shared.settings.dashboard:
        raise NotFound("The dashboard is off: http.dashboard is false.")


@cache
def _files() -> dict[str, bytes]:
    folder = Path(__file__).with_name("static")
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.suffix in _TYPES}
