"""The dashboard's side of the server. Its files hold no data; all that it shows comes from `OPERATIONS`."""

import time
from functools import cache
from pathlib import Path

from aiohttp import web

from swarm.core.errors import NotFound, Refused
from swarm.web.exchange import Exchange, Rejected, answer
from swarm.web.signing import PASS_SECONDS, make_pass

OPERATIONS = frozenset(
    {
        *("dashboard.pulse", "dashboard.live", "dashboard.tasks", "dashboard.run", "dashboard.iterations"),
        *("web.submit", "cancel", "resume", "usage", "observe.trace", "observe.replay"),
        *("approvals.list", "approvals.approve", "approvals.deny", "approvals.answer"),
        *("schedule.list", "schedule.history", "schedule.run", "schedule.pause", "schedule.resume"),
        *("memory.show", "memory.log"),
    }
)
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


async def file(exchange: Exchange) -> web.Response:
    _require_dashboard(exchange)
    name = exchange.request.match_info.get("name", "index.html")
    if name not in _files():
        raise NotFound("The dashboard has no such file.")
    return web.Response(body=_files()[name], content_type=_TYPES[Path(name).suffix], charset="utf-8")


async def sign_in(exchange: Exchange) -> web.Response:
    """Trade the code in a link from `swarm dashboard` for a pass."""
    _require_dashboard(exchange)
    if not exchange.shared.codes.redeem(exchange.request.headers.get("X-Swarm-Code", "")):
        raise Rejected(401, "unauthorized", "This link was used already, or is too old. Run `swarm dashboard` again.")
    return answer(make_pass(exchange.shared.settings.token.get_secret_value(), int(time.time()) + PASS_SECONDS))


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
    folder = Path(__file__).with_name("dashboard")
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix in _TYPES}
