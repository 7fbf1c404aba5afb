"""Creating runs: from a task, as a child, or by resuming one."""

from collections.abc import Sequence
from dataclasses import replace

import orjson

from swarm.core.entries import ToolResult
from swarm.core.errors import Conflict, Full, Refused
from swarm.core.task import Budget, Origin, Task
from swarm.core.users import session_key
from swarm.core.waits import Wait
from swarm.store import files, inbox, keys, outbox, queue, results
from swarm.store.base import Again, Row, Tx, concurrent, marks, within_tree
from swarm.store.outbox import Destination

TRACK = "admissions"
ATTENDED_PRIORITY = 5


@concurrent(TRACK)
async def admit(
    tx: Tx,
    agent: str,
    task: Task,
    origin: Origin,
    deliver: Sequence[Destination] = (),
    queue_limit: int | None = None,
    pinned: str | None = None,
) -> bool:
    """Store a task whose id and `origin.user` are settled. False if the id is known; its result is then sent again."""
    assert task.id is not None
    await tx.lock(keys.task(task.id), keys.tree(agent, _session_of(task, origin)))
    if await results.exists(tx, task.id):
        await _admit_again(tx, await results.find_locked(tx, task.id), agent, task, deliver)
        return False
    if queue_limit is not None and await queue.length(tx) >= queue_limit:
        raise Full(f"The queue is full: limits.queued_tasks is {queue_limit}. Try again when some have run.")
    if task.attachments:
        origin = replace(origin, files=await files.put_all(tx, task.id, [each.file for each in task.attachments]))
    await _insert(tx, agent, task, origin, pinned=pinned)
    await listen(tx, task.id, deliver)
    if not await queue.take_place(tx, queue_limit):  # last, as others wait for it from here on
        raise Again  # not `Full`, which a caller may catch, and so keep what has been written
    return True


@within_tree
async def listen(tx: Tx, run: str, deliver: Sequence[Destination]) -> None:
    """Have a run's results sent to these destinations too."""
    for destination in deliver:
        await tx.run("INSERT INTO listeners VALUES (?, ?, ?) ON CONFLICT DO NOTHING", run, *destination)


@within_tree
async def spawn(tx: Tx, parent_id: str, agent: str, task: Task, origin: Origin, concurrent: int, most: int) -> None:
    """Create a child in its parent's step. If the tree is full, the parent's call gets an error instead."""
    assert task.id is not None and origin.call is not None
    parent = await results.find(tx, parent_id)
    tree = await tx.all("SELECT parent, finished, spent_runs FROM runs WHERE root = ?", parent["root"])
    cap = "limits.tree_runs"
    if task.tree and task.tree.runs and task.tree.runs < most:
        cap, most = "tree.runs", task.tree.runs
    if sum(run["spent_runs"] for run in tree) >= most:
        text = f"No child was started: this tree has reached {cap} ({most}). Do the rest yourself."
        await inbox.post(tx, parent_id, ToolResult(origin.call, text, "error"))
        return
    siblings = sum(run["parent"] == parent_id and run["finished"] is None for run in tree)
    await _insert(tx, agent, task, origin, parent, parent["pinned"], Wait.SIBLINGS if siblings >= concurrent else None)
    await tx.run("UPDATE runs SET children = children + 1 WHERE id = ?", parent_id)
    envelope = orjson.dumps({"id": task.id, "prompt": task.prompt})
    await outbox.add(tx, Destination("task", agent), "task", envelope)


async def resume(tx: Tx, run: str, iterations: int | None = None) -> None:
    """Put an exhausted or failed top-level run at the end of its session's queue, with a fresh allowance."""
    row = await results.find(tx, run)
    if row["parent"] is not None:
        raise Refused(f"Run {run} is a child. Resume its top-level run, {row['root']}.")
    if row["status"] not in ("exhausted", "failed"):
        raise Conflict(f"Run {run} is {row['status']}. Only an exhausted or failed run can be resumed.")
    task, origin = await results.task_of(tx, run)
    if iterations is not None:
        budget = (task.budget or Budget()).model_copy(update={"iterations": iterations})
        task = task.model_copy(update={"budget": budget})
    await tx.run("UPDATE tasks SET task = ?, output = NULL WHERE run = ?", _encode(task), run)
    sql = """UPDATE runs SET spent_runs = CASE WHEN depth = 0 THEN 1 ELSE 0 END,
                 spent_iterations = 0, spent_tokens = 0, spent_cost = 0, spent_seconds = 0 WHERE root = ?"""
    await tx.run(sql, run)
    sql = """UPDATE runs SET status = 'queued', reason = NULL, cause = NULL, finished = NULL, sealed = 0, cancel = NULL,
                 recoveries = 0, quarantined = 0, resumes = resumes + 1, hold = 'session', ticket = ?,
                 model = ? WHERE id = ?"""
    await tx.run(sql, await queue.last_ticket(tx, row["agent"], row["session"]) + 1, origin.model or "", run)
    await queue.count_in(tx, run)
    await queue.next_in_session(tx, row["agent"], row["session"])


async def _admit_again(tx: Tx, known: Row, agent: str, task: Task, deliver: Sequence[Destination]) -> None:
    stored, origin = await results.task_of(tx, known["id"])
    if stored.user != task.user:  # first, so that nothing else is told of another user's task
        raise Conflict(f"The id {task.id!r} belongs to a task with another user. Give this one a new id.")
    if known["agent"] != agent or stored.prompt != task.prompt:
        other = "agent" if known["agent"] != agent else "prompt"
        raise Conflict(f"The id {task.id!r} belongs to a task with another {other}. Give this one a new id.")
    if task.attachments and tuple(each.file.stored() for each in task.attachments) != origin.files:
        raise Conflict(f"The id {task.id!r} belongs to a task with other attachments. Give this one a new id.")
    if known["finished"] is None:
        await listen(tx, known["id"], deliver)
        if known["ready"] is not None:
            tx.signal("ready")
    elif known["parent"] is None:
        # The result goes to the bus and to `reply_to` again, but not to other destinations.
        result = orjson.dumps(await results.show(tx, known["id"]))
        for destination in [Destination("result", known["id"]), *(to for to in deliver if to.lane == "reply")]:
            await outbox.add(tx, destination, "result", result)


async def _insert(
    tx: Tx,
    agent: str,
    task: Task,
    origin: Origin,
    parent: Row | None = None,
    pinned: str | None = None,
    hold: Wait | None = None,
) -> None:
    session, (not_before, deadline) = _session_of(task, origin), task.window
    priority = parent["priority"] if parent else task.priority
    if priority is None:
        priority = ATTENDED_PRIORITY if origin.attended else 0
    if ahead := await queue.last_ticket(tx, agent, session):
        await queue.lend_priority(tx, agent, session, priority)
        if origin.attended:
            await queue.wake_sleepers(tx, agent, session)
    row = {"id": task.id, "agent": agent, "session": session, "source": origin.source, "created": tx.now}
    row |= {"ticket": ahead + 1, "hold": Wait.SESSION if ahead else hold, "pinned": pinned, "priority": priority}
    row |= {"model": origin.model or "", "not_before": not_before, "deadline": deadline, "user_id": origin.user or ""}
    if parent:
        row |= {"parent": parent["id"], "root": parent["root"], "depth": parent["depth"] + 1, "placed": 1}
    else:
        row |= {"root": task.id, "depth": 0, "counted": 1, "attended": int(origin.attended)}
    await tx.run(f"INSERT INTO runs ({', '.join(row)}) VALUES ({marks(list(row))})", *row.values())
    metadata = None if task.metadata is None else orjson.dumps(task.metadata)
    sql = "INSERT INTO tasks (run, task, origin, metadata) VALUES (?, ?, ?, ?)"
    await tx.run(sql, task.id, _encode(task), orjson.dumps(origin), metadata)
    if not row["hold"]:
        await queue.enqueue(tx, str(task.id))
    elif deadline:
        tx.signal("ready")


def _session_of(task: Task, origin: Origin) -> str:
    return session_key(task.session or str(task.id), origin.user)


def _encode(task: Task) -> bytes:
    return task.model_dump_json(exclude_none=True, exclude={"attachments"}).encode()
