"""A2A's messages and lists, in the store."""

from collections import defaultdict
from dataclasses import dataclass

from swarm.core.errors import Conflict, Refused
from swarm.core.task import Origin, Task
from swarm.core.text import Json
from swarm.core.users import session_name
from swarm.daemon.intake import Intake, attach
from swarm.features.a2a import wire
from swarm.features.approvals import queries as approvals
from swarm.features.http.access import Rejected
from swarm.features.http.operations import state_of
from swarm.features.http.telling import takes_tasks, verdict_in
from swarm.store import admission, results, users
from swarm.store.base import Row, Tx, concurrent, marks
from swarm.store.scope import Scope

_CHANGED = "coalesce(r.finished, r.created)"


@dataclass(frozen=True, slots=True)
class Sender:
    name: str
    may_approve: bool
    may_steer: bool


@concurrent(admission.TRACK)
async def start(tx: Tx, intake: Intake, agent: str, task: Task, message: str) -> str:
    run = await intake.admit(tx, agent, task, Origin("http"))
    await _note(tx, intake, run, message, task)
    return run


@concurrent("control")
async def add(tx: Tx, intake: Intake, agent: str, run: str, task: Task, message: str, sender: Sender) -> str:
    """A message to a task answers its oldest question, declines its oldest call with a plain no, or else steers it."""
    row = _require_task(await results.find_locked(tx, run), agent)
    if task.session not in (None, session_name(row["session"])):
        raise Refused(f"Task {run} has another contextId. Leave that out.")
    if await tx.value("SELECT 1 FROM a2a_messages WHERE run = ? AND id = ?", run, message):
        return run
    if row["finished"] is not None:
        raise wire.error("UNSUPPORTED_OPERATION", f"Task {run} has ended. Send the message with its contextId alone.")
    requests = await approvals.listing(tx, run)
    question = next((each for each in requests if each.kind == "question"), None)
    declined = requests[0] if requests and verdict_in(task.prompt) is False else None
    may_reply = sender.may_approve or takes_tasks(row["session"])
    if not (may_reply if question or declined else sender.may_steer):
        right = "approve" if question or declined else "control"
        raise Rejected(403, "forbidden", f"This token may not send that task a message: its `can` would need {right}.")
    if question:
        await approvals.settle(tx, question.id, None, "answered", sender.name, intake.mask(task.prompt))
        await attach(tx, run, [each.file for each in task.attachments or ()])
    elif declined:
        await approvals.settle(tx, declined.id, None, "denied", sender.name)
    else:
        try:
            await intake.steer(tx, run, task)
        except Conflict as error:
            raise wire.error("UNSUPPORTED_OPERATION", str(error)) from None
    await _note(tx, intake, run, message, task)
    return run


async def task_state(tx: Tx, agent: str, run: str) -> Json:
    """A run's state, with the ids and texts of the `messages` that it was sent."""
    _require_task(await results.find(tx, run), agent)
    rows = await tx.all("SELECT id, said FROM a2a_messages WHERE run = ? ORDER BY seq", run)
    return await state_of(tx, run) | {"messages": [list(row) for row in rows]}


async def listing(tx: Tx, scope: Scope, agent: str, wanted: wire.Listing) -> Json:
    """The tasks that came by A2A, by when they ended or else began, newest first."""
    within, bounds = scope.condition("r")
    conditions: list[str] = [within, "r.agent = ?", "r.id IN (SELECT run FROM a2a_messages)"]
    values: list[object] = [*bounds, agent]
    if wanted.context_id:
        condition, value = users.session_named("r.session", wanted.context_id)
        conditions.append(condition)
        values.append(value)
    if wanted.status_timestamp_after:
        conditions.append(f"{_CHANGED} >= ?")
        values.append(wanted.status_timestamp_after.timestamp())
    if (name := (wanted.status or "").removeprefix(wire.PREFIX)) not in ("", "UNSPECIFIED"):
        condition, more = await _in_state(tx, scope, name)
        conditions.append(condition)
        values += more
    source = f"FROM runs r WHERE {' AND '.join(conditions)}"
    total = await tx.value(f"SELECT count(*) {source}", *values)
    if wanted.page_token:
        changed, _, seq = wanted.page_token.partition("/")
        source += f" AND ({_CHANGED} < ? OR ({_CHANGED} = ? AND r.seq < ?))"
        values += [float(changed), float(changed), int(seq)]
    sql = f"SELECT r.id, {_CHANGED} AS changed, r.seq {source} ORDER BY 2 DESC, 3 DESC LIMIT ?"
    rows = await tx.all(sql, *values, wanted.page_size + 1)
    page = rows[: wanted.page_size]
    token = f"{float(page[-1]['changed'])!r}/{page[-1]['seq']}" if len(rows) > len(page) else ""
    return {"states": [await task_state(tx, agent, row["id"]) for row in page], "token": token, "total": total}


async def _in_state(tx: Tx, scope: Scope, name: str) -> tuple[str, list[str]]:
    asking = defaultdict(list)
    for request in await approvals.listing(tx, None, scope):
        asking[request.root].append(str(request.kind))
    if statuses := wire.STATUSES.get(name):
        others = f" AND r.id NOT IN ({marks(list(asking))})" if asking else ""
        return f"r.status IN ({marks(statuses)}){others}", [*statuses, *asking]
    runs = [run for run, kinds in asking.items() if wire.state_name("waiting", kinds) == name]
    return f"r.id IN ({marks(runs)})" if runs else "FALSE", runs


def _require_task(row: Row, agent: str) -> Row:
    if row["agent"] != agent or row["parent"]:
        raise results.no_run(row["id"])
    return row


async def _note(tx: Tx, intake: Intake, run: str, message: str, task: Task) -> None:
    sql = "INSERT INTO a2a_messages (run, id, said) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    await tx.run(sql, run, message, intake.mask(task.prompt))
