"""Operations on the daemon itself."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

from swarm.core.errors import Unavailable
from swarm.daemon import logs
from swarm.daemon.desk import Desk
from swarm.daemon.ops import op
from swarm.store import alerts, overview

if TYPE_CHECKING:
    from swarm.daemon.node import Node

Json = dict[str, Any]
Reporter = Callable[[], Awaitable[object]]
_MOST_TREES = 50
_REPORT_SECONDS = 5


@op("status")
async def status(desk: Desk) -> Json:
    """What the store holds and, if the daemon is up, what each of its features reports."""
    node = desk.node
    report: Json = {"home": str(desk.home.path), "config": desk.document.path and str(desk.document.path)}
    report |= {"daemon": _daemon(node) if node else {"running": False, "failing": {}}, "agents": desk.agents}
    trouble = desk.store.trouble
    try:
        report |= await _stored(desk)
    except Unavailable as error:
        trouble = trouble or str(error)
    report["store"] = {"trouble": trouble and logs.masked(trouble)}
    for name, reporter in (node.reporters if node else _stand_ins(desk)).items():
        report[name] = await _ask(name, reporter, report["daemon"]["failing"])
    return report


@op("reload")
async def reload(desk: Desk) -> Json:
    from swarm.daemon import reload

    return asdict(await reload.reload(desk.daemon))


@op("doctor")
async def doctor(desk: Desk) -> list[Json]:
    """Examine the installation as the daemon sees it: as its user, with its secrets."""
    from swarm.daemon.doctor import examine

    return [asdict(finding) for finding in await examine(desk.document.path, desk.daemon.home)]


def _daemon(node: "Node") -> Json:
    failing = node.sources.failing | node.services.failing
    return {
        "running": True,
        "pid": os.getpid(),
        "started": node.started,
        "stopping": node.harness.draining,
        "failing": {name: logs.masked(why) for name, why in failing.items()},
        "refused_reload": node.refused_reload,
        "needs_restart": node.awaiting_restart,
    }


async def _stored(desk: Desk) -> Json:
    tallies = await desk.store.read(overview.unfinished)
    knows_agents = desk.node or desk.document.path
    return {
        "queue": overview.totals(tallies),
        "trees": await desk.store.read(overview.trees, _MOST_TREES),
        "stranded": overview.stranded(tallies, desk.agents) if knows_agents else {},
        "outbox": await desk.store.read(overview.unsent),
    }


def _stand_ins(desk: Desk) -> dict[str, Reporter]:
    """What the features would report, as far as the store can tell without them."""
    from swarm.daemon.ops.schedule import list_all

    return {"schedules": partial(list_all, desk), "alerts": partial(desk.store.read, alerts.recent)}


async def _ask(name: str, reporter: Reporter, failing: dict[str, str]) -> object:
    """The status is wanted most when something is broken, so one reporter cannot spoil it."""
    try:
        async with asyncio.timeout(_REPORT_SECONDS):
            return await reporter()
    except Exception as error:
        failing[name] = logs.masked(str(error) or type(error).__name__)
        return None
