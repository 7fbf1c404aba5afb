"""The usual step, in one round trip for a whole group, with no lock held while the network is waited for.

A step is *plain* if it only adds entries, settles and reserves. The database's function `swarm_steps` writes it if
nothing needs a decision: the lease holds, the inbox is empty, and the reservation fits in full under every cap.
Otherwise it writes nothing of that step, and `steps.commit` decides. A test holds the two to the same effect.
"""

from typing import Any

import asyncpg
import orjson

from swarm.core.budget import Granted
from swarm.core.entries import Tokens
from swarm.store import keys, schema, steps
from swarm.store.base import Again, GroupOutcome, OpResult, Write
from swarm.store.leases import Lease
from swarm.store.pg.receipts import Writer
from swarm.store.pg.wire import storable
from swarm.store.steps import Committed, Reserve, Step

TRACK = "plain steps"
_NOTHING = Tokens()


def is_plain(write: Write) -> bool:
    if write.operation is not steps.commit:
        return False
    _, step, then = _arguments(*write.args)
    return not (step.effects or step.warnings) and (then is None or (isinstance(then, Reserve) and not then.seal))


async def commit(writer: Writer, connection: asyncpg.Connection, group: list[Write], lead: float) -> GroupOutcome:
    given = [_arguments(*write.args) for write in group]
    rows = [_row(*each) for each in given]

    def outcome_of(answer: str) -> GroupOutcome:
        now, fates = orjson.loads(answer)
        results = [_result(fate, then, now) for fate, (_, _, then) in zip(fates, given, strict=True)]
        has_room = any(step.used is not None and step.shares_caps for _, step, _ in given)
        return results, [("settled", "")] if has_room and "written" in fates else []

    sql = f"SELECT swarm_steps({schema.VERSION}, $1, $2, $3, $4)"
    return await writer.send(lambda number: connection.fetchval(sql, writer.id, number, lead, rows), outcome_of)


def _arguments(lease: Lease, step: Step, then: Any = None) -> tuple[Lease, Step, Any]:
    return lease, step, then


def _result(fate: str, then: Reserve | None, now: float) -> OpResult:
    if fate == "written":
        return OpResult(Committed(verdict=Granted(then.wanted.output), at=now) if then else Committed())
    return OpResult(error=Again(None if fate == "locked" else steps.TRACK))


def _row(lease: Lease, step: Step, then: Reserve | None) -> tuple[Any, ...]:
    """In the shape of `swarm_step`."""
    used, locks = step.used or _NOTHING, [lease.tree_key, *keys.caps(lease.agent, then.caps if then else ())]
    run = lease.id, lease.epoch, lease.session_id, storable(lease.root_source), [*map(storable, locks)]
    done = step.entries, step.seconds, step.progress, step.used is not None, step.shares_caps
    iterations = 0 if step.used is None else step.iterations
    spent = iterations, used.input, used.cached, used.output, used.cost
    if then is None:
        return *run, *done, *spent, None, None, None, None, []
    wanted, cost = then.wanted, then.wanted.cost(then.wanted.output)
    needed = {
        "iterations": iterations + wanted.iteration,
        "tokens": used.input + used.output + wanted.input + wanted.output,
        "cost": (used.cost or 0) + cost,
    }
    bounds = [
        (cap.scope, [*map(storable, cap.user)], cap.measure, cap.limit - needed[cap.measure]) for cap in then.caps
    ]
    return *run, *done, *spent, int(wanted.iteration), wanted.input, wanted.output, cost, bounds
