"""Firings: what triggers have heard and not yet turned into runs.

A plain trigger's limits apply when a message is offered, and drop it. A stream's apply when it is due, and put it off.
"""

import hashlib
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass

import orjson

from swarm.config.broker import Broker
from swarm.config.root import Config
from swarm.config.triggers import Trigger
from swarm.core.errors import Conflict, Damaged, Full, Refused
from swarm.core.task import Origin, make_task
from swarm.core.text import Json
from swarm.daemon.intake import Intake
from swarm.features.bus import dead_letters, periods
from swarm.features.bus.periods import Period
from swarm.store import kv, outbox, queue, results
from swarm.store.base import Tx, concurrent, marks
from swarm.store.outbox import Destination

TRACK = KEY = "triggers"  # one key for all, as their firings become runs in one order
_MOST_DEBOUNCES = 10
_BATCH = 100
_CONCURRENT_BATCH = 10  # other admissions wait for it, and it needs the keys of all its sessions at once
_ALERT_SECONDS = 3600
_COLUMNS = "id, agent, name, subject, session, user_id, prompt"


@dataclass(frozen=True, slots=True)
class Firing:
    id: str  # of the run to be
    agent: str
    name: str
    subject: str
    session: str | None
    user: str | None
    prompt: str

    @property
    def source(self) -> str:
        return f"trigger:{self.name}"

    @property
    def fields(self) -> Json:
        return {"id": self.id, "prompt": self.prompt, "session": self.session, "user": self.user}


async def offer(tx: Tx, firing: Firing, trigger: Trigger) -> None:
    """Have a run start after the debounce, unless its id is known or a limit drops it. Raises `Conflict`."""
    if await _is_known(tx, firing) or await _replaces_another(tx, firing, trigger.debounce):
        return
    if not trigger.stream:
        bounds = await periods.bounding(tx, firing.agent, firing.name, trigger, firing.subject)
        is_backed_up = await _waiting(tx, firing.agent, firing.name) >= trigger.max_runs
        if full := next((each for each in bounds if each.is_full), bounds[-1] if is_backed_up else None):
            await _drop(tx, firing, trigger, full)
            return
        await periods.count_run(tx, bounds)
    await kv.count(tx, "triggers:stored", 1)
    debounce, place = trigger.debounce or 0, await kv.counted(tx, "triggers:stored")
    values = (*astuple(firing), tx.now + debounce, tx.now + debounce * _MOST_DEBOUNCES, place)
    await tx.run(f"INSERT INTO firings ({_COLUMNS}, due, latest, place) VALUES ({marks(values)})", *values)
    tx.signal("firing")


async def room(tx: Tx, agent: str, name: str, trigger: Trigger, queued_tasks: int) -> int:
    """How many messages to take from a stream now. The rest wait there."""
    period = await periods.overall(tx, agent, name, trigger)
    free = queued_tasks - await queue.length(tx) - await _waiting(tx, agent, name)
    if period.most is None:
        return min(free, _BATCH)
    return min(free, _BATCH, period.most - period.runs - await _waiting(tx, agent, name, due_by=tx.now))


async def next_due(tx: Tx, agents: Sequence[str]) -> float | None:
    """Seconds until one is due."""
    due = await tx.value(f"SELECT due FROM firings WHERE agent IN ({marks(agents)}) ORDER BY due LIMIT 1", *agents)
    return None if due is None else float(due - tx.now)


@concurrent(TRACK)
async def start_due(tx: Tx, intake: Intake, config: Config) -> bool:
    """Turn those that are due into runs, in order. False if the queue has no room for the next."""
    await tx.lock(KEY)
    agents = config.agents
    sql = f"SELECT {_COLUMNS} FROM firings WHERE due <= ? AND agent IN ({marks(list(agents))}) ORDER BY due, place"
    for row in await tx.all(f"{sql} LIMIT ?", tx.now, *agents, _BATCH if tx.is_alone else _CONCURRENT_BATCH):
        firing = Firing(*row)
        trigger, bounds = agents[firing.agent].triggers.get(firing.name), []
        if trigger and trigger.stream:
            bounds = await periods.bounding(tx, firing.agent, firing.name, trigger, firing.subject)
            if full := next((each for each in bounds if each.is_full), None):
                await _put_off(tx, firing, full.subject, full.began + trigger.per)
                continue
        try:
            deliver = outbox.destinations(trigger.deliver if trigger else ())
            task = make_task(_task_fields(firing, trigger, tx.now))
            await intake.admit(tx, firing.agent, task, Origin(firing.source), deliver)
            await periods.count_run(tx, bounds)
        except Full:
            return False
        except Refused as error:
            await refuse(tx, firing, trigger, error, config.bus)
        await tx.run("DELETE FROM firings WHERE id = ?", firing.id)
    return True


async def reconsider(tx: Tx) -> None:
    """Look again at what was put off, as the limits or the clock may have changed."""
    sql = "UPDATE firings SET due = CASE WHEN latest < ? THEN latest ELSE ? END WHERE due > latest"
    await tx.run(sql, tx.now, tx.now)
    tx.signal("firing")


async def refuse(tx: Tx, firing: Firing, trigger: Trigger | None, error: Refused, broker: Broker) -> None:
    """Keep a message that can make no run as a dead letter: the task without the user and session that it named.

    Its id stays, unless that is another's, so that a retry and a corrected message do not both run.
    """
    kept = {"prompt": firing.prompt, "budget": _task_fields(firing, trigger, tx.now).get("budget")}
    is_named = trigger and trigger.id and not isinstance(error, Conflict)
    payload = orjson.dumps(kept | {"id": firing.id} if is_named else kept)
    reason = f"Trigger {firing.name} made no run for a message on {firing.subject!r}. {error}"
    id = f"d{hashlib.sha256(payload + (firing.id + reason).encode()).hexdigest()[:16]}"  # the same at a redelivery
    letter = dead_letters.DeadLetter(id, firing.agent, None, error.code, reason, payload)
    await dead_letters.add(
        tx, letter, letter.notice(firing.id), [Destination("subject", broker.subjects.dead)], broker.dead_letters
    )
    await alert(tx, firing.agent, firing.name, "refused", f"{reason} `swarm dead list` shows it, and any further ones.")


async def alert(tx: Tx, agent: str, name: str, kind: str, text: str) -> None:
    """Tell the operator, once an hour at most for each kind of trouble."""
    key = f"trigger-alert:{agent}:{name}:{kind}"
    if not 0 <= tx.now - (await kv.get(tx, key) or 0) < _ALERT_SECONDS:
        await kv.put(tx, key, tx.now)
        await outbox.alert(tx, f"trigger:{name}", text)


@concurrent(TRACK)
async def count_overflow(tx: Tx, agent: str, name: str, messages: int) -> None:
    await tx.lock(KEY)
    await kv.count(tx, "triggers:dropped", messages)
    text = f"Trigger {name} of {agent} drops messages that come faster than it can store them. A `stream` loses none."
    await alert(tx, agent, name, "overflow", text)


def _task_fields(firing: Firing, trigger: Trigger | None, now: float) -> Json:
    """A reload may have removed the trigger since."""
    if trigger is None:
        return firing.fields
    return firing.fields | trigger.task_fields(now) | {"budget": trigger.budget.model_dump(exclude_none=True) or None}


async def _is_known(tx: Tx, firing: Firing) -> bool:
    sql = """SELECT agent, source FROM runs WHERE id = ?
             UNION ALL SELECT agent, 'trigger:' || name FROM firings WHERE id = ?"""
    known = await tx.one(sql, firing.id, firing.id)
    if known and tuple(known) != (firing.agent, firing.source):
        raise Conflict(f"Its id {firing.id!r} belongs to a run of {known[0]} from {known[1]}. Give `id` a prefix.")
    if known and firing.user and await _user_of(tx, firing.id) not in (None, firing.user):
        raise Conflict(f"Its id {firing.id!r} belongs to a run of another user. Put the user into `id`.")
    return known is not None


async def _user_of(tx: Tx, id: str) -> str | None:
    """As the message named it, which may be one of a user's accounts."""
    if waiting := await tx.one("SELECT user_id FROM firings WHERE id = ?", id):
        return waiting["user_id"] or None
    with suppress(Damaged):
        return (await results.task_of(tx, id))[0].user
    return None


async def _replaces_another(tx: Tx, firing: Firing, debounce: float | None) -> bool:
    if not debounce:
        return False
    sql = """UPDATE firings SET id = ?, session = ?, user_id = ?, prompt = ?,
                 due = CASE WHEN latest < ? THEN latest ELSE ? END
             WHERE id = (SELECT min(id) FROM firings WHERE agent = ? AND name = ? AND subject = ? AND due > ?)"""
    new, due = (firing.id, firing.session, firing.user, firing.prompt), tx.now + debounce
    return bool(await tx.run(sql, *new, due, due, firing.agent, firing.name, firing.subject, tx.now))


async def _waiting(tx: Tx, agent: str, name: str, due_by: float = math.inf) -> int:
    sql = "SELECT count(*) FROM firings WHERE agent = ? AND name = ? AND due <= ?"
    return int(await tx.value(sql, agent, name, due_by))


async def _drop(tx: Tx, firing: Firing, trigger: Trigger, period: Period) -> None:
    period.dropped += 1
    await period.save(tx)
    await kv.count(tx, "triggers:dropped", 1)
    if period.dropped == 1:
        which, key = (f" on {period.subject!r}", "max_runs_per_subject") if period.subject else ("", "max_runs")
        cap = f"agents.{firing.agent}.triggers.{firing.name}.{key} is {period.most} in {trigger.per:g} s"
        text = f"Trigger {firing.name} drops messages{which} for the rest of this period: {cap}."
        await outbox.alert(tx, firing.source, text)


async def _put_off(tx: Tx, firing: Firing, subject: str | None, until: float) -> None:
    sql = "UPDATE firings SET due = ? WHERE agent = ? AND name = ? AND subject = coalesce(?, subject) AND due < ?"
    await tx.run(sql, until, firing.agent, firing.name, subject, until)
