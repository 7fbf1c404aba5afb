"""The dashboard's side of the server. Its files hold no data; all that it shows comes from `OPERATIONS`."""

import time
from functools import cache
from pathlib import Path

from aiohttp import web

from swarm.core.errors import NotFound, Refused
from swarm.core.text import Json
from swarm.features.http.access import Caller, Need, Rejected
from swarm.features.http.bounds import RULES
from swarm.features.http.exchange import Exchange, answer
from swarm.features.http.signing import PASS_SECONDS, make_pass, matches

OPERATIONS: dict[str, Need] = {
    "dashboard.pulse": "read or approve",
    "dashboard.live": "read",
    "dashboard.tasks": "read",
    "dashboard.run": "read",
    "dashboard.span": "read",
    "dashboard.conversations": "read",
    "dashboard.conversation": "read",
    "dashboard.requests": "read",
    "dashboard.markdown": "read",
    "observe.trace": "read",
    "web.submit": "submit",
    "cancel": "control",
    "resume": "control",
    "approvals.list": "read or approve",
    "approvals.approve": "approve",
    "approvals.deny": "approve",
    "approvals.answer": "approve",
    "dashboard.replay": "admin",  # it shows the agent's instructions and memory
    "usage": "admin",
    "dashboard.iterations": "admin",
    "schedule.list": "admin",
    "schedule.history": "admin",
    "schedule.run": "admin",
    "schedule.pause": "admin",
    "schedule.resume": "admin",
    "schedule.cancel": "admin",
    "schedule.tasks": "admin",
    "memory.show": "admin",
    "memory.log": "admin",
    "memory.users": "admin",
    "memory.rewrite": "admin",  # an agent obeys what its memory and its skills say
    "memory.remove": "admin",
    "memory.revert": "admin",
    "skills.list": "admin",
    "skills.review": "admin",
    "skills.approve": "admin",
    "skills.reject": "admin",
    "daemon.status": "admin",
    "workers.list": "admin",
    "queue.show": "read",
    "approvals.grants": "read or approve",
    "approvals.revoke": "approve",
}
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


async def file(exchange: Exchange) -> web.Response:
    _require_dashboard(exchange)
    name = "/".join(exchange.request.match_info.values()) or "index.html"
    if name not in _files():
        raise NotFound("The dashboard has no such file.")
    return web.Response(body=_files()[name], content_type=_TYPES[Path(name).suffix], charset="utf-8")


async def sign_in(exchange: Exchange) -> web.Response:
    """Trade a token, or the code in a link from `swarm dashboard`, for a pass. A pass cannot be renewed."""
    _require_dashboard(exchange)
    code, settings = exchange.request.headers.get("X-Swarm-Code", ""), exchange.shared.settings
    if settings.token and exchange.shared.codes.redeem(code):
        code = settings.token.get_secret_value()
    for name, token in settings.all_tokens.items():
        if any(matches(code, value) for value in token.values):
            Caller(name, token).require(OPERATIONS["dashboard.pulse"])
            return answer(make_pass(code, int(time.time()) + PASS_SECONDS))
    raise Rejected(401, "unauthorized", "That token is wrong, or the link is used or too old.")


async def operate(exchange: Exchange) -> web.Response:
    _require_dashboard(exchange)
    if (name := exchange.request.match_info["name"]) not in OPERATIONS:
        raise Refused(f"The dashboard has no operation {name[:200]!r}.")
    assert exchange.caller
    exchange.caller.require(OPERATIONS[name])
    if name == "dashboard.pulse":
        return answer(await _pulse(exchange, exchange.caller))
    return await exchange.act(name, await exchange.fields(takes_files=name == "web.submit"))


async def _pulse(exchange: Exchange, caller: Caller) -> Json:
    """With what the pages may offer."""
    pulse: Json = await exchange.ask("dashboard.pulse")
    token, areas = caller.token, pulse.pop("areas")
    offered = [name for name, need in OPERATIONS.items() if caller.meets(need) and name.rpartition(".")[0] in areas]
    pulse |= {"identity": caller.identity, "token": caller.name}
    pulse["operations"] = [name for name in offered if name in RULES or not token.is_bound]
    return pulse if token.may("admin") and not token.is_bound else pulse | {"troubles": []}


def _require_dashboard(exchange: Exchange) -> None:
    if not exchange.shared.settings.dashboard:
        raise NotFound("The dashboard is off: http.dashboard is false.")


@cache
def _files() -> dict[str, bytes]:
    folder = Path(__file__).with_name("static")
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.suffix in _TYPES}
