"""Operations on the daemon itself."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

from swarm.core.errors import Unavailable
from swarm.core.text import Json
from swarm.daemon import logs
from swarm.daemon.ops import ask, op
from swarm.daemon.ops.context import OpContext
from swarm.store import overview, waiting

if TYPE_CHECKING:
    from swarm.daemon.node import Node

Reporter = Callable[[], Awaitable[object]]
_MOST_TREES = 50
_REPORT_SECONDS = 5


@op("status")
async def status(context: OpContext) -> Json:
    """What the store holds and, if the daemon is up, what each of its features reports."""
    node = context.node
    report: Json = {"home": str(context.home.path), "config": context.document.path and str(context.document.path)}
    report |= {"daemon": _daemon(node) if node else {"running": False, "failing": {}}, "agents": context.agents}
    report["models"] = _models(node) if node else {}
    report["fleet"] = context.store.shared
    trouble = context.store.trouble
    try:
        report |= await _stored(context)
    except Unavailable as error:
        trouble = trouble or str(error)
    report["store"] = {"trouble": trouble and logs.masked(trouble)}
    stored = {key: partial(ask, context, name) for each in context.features for key, name in each.status.items()}
    for name, reporter in (stored | (node.reporters if node else {})).items():
        report[name] = await _report(name, reporter, report["daemon"]["failing"])
    return report


@op("config")
async def config(context: OpContext) -> str | None:
    """The file that the daemon was started with."""
    return str(path) if (path := context.document.path) else None


@op("reload")
async def reload(context: OpContext) -> Json:
    from swarm.daemon import reload

    return asdict(await reload.reload(context.daemon))


@op("doctor")
async def doctor(context: OpContext) -> list[Json]:
    """Examine the installation as the daemon sees it: as its user, with its secrets."""
    from swarm.daemon.doctor import examine

    node = context.daemon
    return list(map(asdict, await examine(context.document.path, node.home, context.features, node.read_config)))


def _daemon(node: "Node") -> Json:
    failing = node.sources.failing | node.services.failing
    return {
        "running": True,
        "pid": os.getpid(),
        "started": node.started,
        "embedded": node.read_config is not None,
        "stopping": node.harness.draining,
        "failing": {name: logs.masked(why) for name, why in failing.items()},
        "refused_reload": node.refused_reload,
        "needs_restart": node.awaiting_restart,
    }


def _models(node: "Node") -> Json:
    from swarm.daemon import capacity

    return capacity.report(node.harness)


async def _stored(context: OpContext) -> Json:
    tallies = await context.store.read(overview.unfinished)
    knows_agents = context.node or context.document.path
    return {
        "queue": overview.totals(tallies),
        "waiting_for": await context.store.read(waiting.summary),
        "trees": await context.store.read(overview.trees, _MOST_TREES),
        "stranded": overview.stranded(tallies, context.agents) if knows_agents else {},
        "outbox": await context.store.read(overview.unsent),
    }


async def _report(name: str, reporter: Reporter, failing: dict[str, str]) -> object:
    """The status is wanted most when something is broken, so one reporter cannot spoil it."""
    try:
        async with asyncio.timeout(_REPORT_SECONDS):
            return await reporter()
    except Exception as error:
        failing[name] = logs.masked(str(error) or type(error).__name__)
        return None
