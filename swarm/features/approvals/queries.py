"""Requests that wait for a person. One is open until it is settled or expires, or its run stops."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Literal

import orjson

from swarm.core.entries import Released, ToolResult
from swarm.core.errors import Conflict, NotFound, Refused
from swarm.core.task import WarningKind
from swarm.core.text import Json
from swarm.features.approvals import grants
from swarm.features.approvals.request import ApprovalRequest, Draft, commands_for
from swarm.store import inbox, outbox, results, warnings
from swarm.store.base import Row, Tx, concurrent, marks, within_tree
from swarm.store.outbox import Destination
from swarm.store.scope import EVERYTHING, Scope

Decision = Literal["approved", "denied", "answered"]
Outcome = Decision | Literal["expired", "withdrawn"]

_UNATTENDED_SOURCES = ("schedule", "heartbeat", "trigger", "webhook")
_KEPT_SECONDS = 86_400  # past its expiry, so that a late answer is told what became of the request
_WITHDRAWN = (
    "Not run: the user sent a new message instead of settling this request, so it is withdrawn. "
    "Read the message, and make this call again only if it is still wanted."
)

_LIVE = "r.finished IS NULL AND r.cancel IS NULL AND r.resumes = a.resumes"
_SELECT = f"""SELECT a.*, r.root, r.agent, r.user_id, t.metadata, CASE WHEN {_LIVE} THEN 1 ELSE 0 END AS live
              FROM approvals a JOIN runs r ON r.id = a.run LEFT JOIN tasks t ON t.run = r.root"""
_UNSETTLED = f"{_SELECT} WHERE a.outcome IS NULL AND {_LIVE}"


@within_tree
async def request(
    tx: Tx, run: str, draft: Draft, seconds: float, deliver: Sequence[Destination], users: Sequence[str]
) -> None:
    """Open a request. A grant of `users` settles it at once; else it goes to the tree's chat and to `deliver`."""
    old = """SELECT id FROM approvals a WHERE expires < ?
             AND NOT EXISTS (SELECT 1 FROM runs WHERE runs.id = a.run AND finished IS NULL)"""
    await tx.run(f"DELETE FROM approvals WHERE id IN ({old} {tx.skip_locked})", tx.now - _KEPT_SECONDS)
    asker = await results.find(tx, run)
    row = {"id": draft.id, "run": run, "resumes": asker["resumes"], "call_id": draft.call}
    row |= {"kind": draft.kind, "tool": draft.tool, "shown": draft.text, "created": tx.now, "expires": tx.now + seconds}
    row |= {"arguments": json.dumps(draft.arguments), "untrusted": json.dumps(draft.untrusted), "digest": draft.digest}
    if grant := draft.digest and await grants.covering(tx, draft.digest, asker, users):
        row |= {"outcome": "approved", "person": f"grant {grant}"}
    await tx.run(f"INSERT INTO approvals ({', '.join(row)}) VALUES ({marks(list(row))})", *row.values())
    if grant:
        await inbox.post(tx, run, Released(draft.call, row["person"], grant))
    else:
        await _send(tx, _from_row(await _choose(tx, draft.id, None)), deliver)


async def listing(tx: Tx, run: str | None = None, scope: Scope = EVERYTHING) -> list[ApprovalRequest]:
    """The open requests, oldest first: all, or those of a run and the runs below it."""
    sql, order = f"{_UNSETTLED} AND a.expires > ?", "ORDER BY a.created, a.id"
    if run is None:
        within, values = scope.condition("r")
        return [_from_row(row) for row in await tx.all(f"{sql} AND {within} {order}", tx.now, *values)]
    root, below = await _subtree(tx, run)
    return [
        _from_row(row) for row in await tx.all(f"{sql} AND r.root = ? {order}", tx.now, root) if row["run"] in below
    ]


async def settled(tx: Tx, run: str | None, limit: int, outcome: str | None, scope: Scope = EVERYTHING) -> list[Json]:
    """Requests that are no longer open, newest first, with their `outcome`, `by` whom, and that person's `words`.

    One that has made a `grant` has its id and `span`, and says whether it still `stands`.
    """
    where, values = scope.condition("r")
    if run is not None:
        _, below = await _subtree(tx, run)
        where, values = f"a.run IN ({marks(list(below))})", list(below)
    ending = f"coalesce(a.outcome, CASE WHEN NOT ({_LIVE}) THEN 'withdrawn' WHEN a.expires <= ? THEN 'expired' END)"
    sql = f"{_SELECT} WHERE {where} AND {ending} LIKE ? ORDER BY a.created DESC, a.id LIMIT ?"
    rows = await tx.all(sql, *values, tx.now, outcome or "%", limit)
    standing = await grants.standing(tx, [row["grant_id"] for row in rows if row["grant_id"]])
    return [
        asdict(_from_row(row))
        | {"outcome": row["outcome"] or ("expired" if row["live"] else "withdrawn")}
        | {"by": row["person"], "words": row["answer"]}
        | {"grant": row["grant_id"], "span": row["span"], "stands": row["grant_id"] in standing}
        for row in rows
    ]


async def run_of(tx: Tx, request: str) -> str | None:
    row = await tx.one("SELECT run FROM approvals WHERE id = ?", request)
    return row["run"] if row else None


async def backlog(tx: Tx) -> tuple[int, float]:
    """How many requests are open, and the age of the oldest."""
    sql = f"SELECT count(*), min(created) FROM ({_UNSETTLED} AND a.expires > ?) AS unsettled"
    ((count, oldest),) = await tx.all(sql, tx.now)
    return count, max(0.0, tx.now - oldest) if count else 0.0


@concurrent("control")
async def settle(
    tx: Tx, id: str, approval: str | None, outcome: Decision, by: str, text: str = "", span: grants.Span = "once"
) -> ApprovalRequest:
    """Take a person's decision, which is final, and wake the run. `text` is an answer, or the reason."""
    chosen = await _choose(tx, id, approval)
    await results.find_locked(tx, chosen["run"])
    row = await _choose(tx, chosen["id"], None)  # as it is now that nobody else can settle it
    _require_open(row, tx.now)
    if outcome == "approved" and row["kind"] == "question":
        raise Refused(f"{row['id']} is a question. Reply with `swarm answer {row['id']} TEXT`, or deny it.")
    if outcome == "answered" and row["kind"] == "call":
        raise Refused(f"{row['id']} is a call of {row['tool']}, not a question. Approve or deny it.")
    grant = None
    if span != "once":
        if row["digest"] is None:
            why = "untrusted text is the reason for it" if orjson.loads(row["untrusted"]) else "it predates grants"
            raise Refused(f"{row['id']} can only be approved once, as {why}.")
        grant = await grants.add(tx, row, span, by)
    sql = "UPDATE approvals SET outcome = ?, person = ?, answer = ?, span = ?, grant_id = ? WHERE id = ?"
    await tx.run(sql, outcome, by, text or None, span if grant else None, grant, row["id"])
    if outcome == "denied":
        what = "declined to answer" if row["kind"] == "question" else "denied this call, so it was not run"
        await _refuse(
            tx, row, "approval_denied", f"{by or 'A person'} {what}." + (f" Their reason: {text}" if text else "")
        )
    else:
        await inbox.post(tx, row["run"], Released(row["call_id"], by, span=span))
    return _from_row(row)


async def withdraw(tx: Tx, request: ApprovalRequest, by: str) -> None:
    """Close a request because a person sent a message instead. It is stored as their denial, with no warning."""
    sql = "UPDATE approvals SET outcome = 'denied', person = ? WHERE id = ? RETURNING call_id"
    await inbox.post(tx, request.run, ToolResult(await tx.value(sql, by, request.id), _WITHDRAWN, "skipped"))


async def answer_to(tx: Tx, run: str, call: str) -> str | None:
    row = await tx.one(f"{_SELECT} WHERE a.run = ? AND a.call_id = ? AND a.outcome = 'answered'", run, call)
    return row["answer"] if row else None


async def time_left(tx: Tx, run: str) -> list[float]:
    """The seconds until each of a run's requests expires."""
    return [max(0, row["expires"] - tx.now) for row in await tx.all(f"{_UNSETTLED} AND a.run = ?", run)]


@within_tree
async def expire(tx: Tx, run: str) -> None:
    """Deny those of a run's requests whose time is up. One from before the clock was set back gets its time anew."""
    await tx.run(
        "UPDATE approvals SET expires = expires - created + ?, created = ? WHERE run = ? AND created > ?",
        tx.now, tx.now, run, tx.now,
    )  # fmt: skip
    for row in await tx.all(f"{_UNSETTLED} AND a.run = ? AND a.expires <= ?", run, tx.now):
        await tx.run("UPDATE approvals SET outcome = 'expired' WHERE id = ?", row["id"])
        silence = f"Nobody answered within approvals.expire ({round(row['expires'] - row['created'], 3):g} s)"
        so = "" if row["kind"] == "question" else ", so this call is denied and was not run"
        await _refuse(tx, row, "approval_expired", f"The request expired. {silence}{so}.")


async def _send(tx: Tx, asked: ApprovalRequest, deliver: Sequence[Destination]) -> None:
    chats = [each for each in await outbox.listeners(tx, asked.root) if each.lane == "chat"]
    for destination in dict.fromkeys([*chats, *deliver]):
        await outbox.add(tx, destination, "approval", orjson.dumps(asked))
    source = (await results.find(tx, asked.root))["source"]
    if not (chats or deliver) and source.partition(":")[0] in _UNATTENDED_SOURCES:
        text = f"Run {asked.run} of {asked.agent} ({source}) waits for a person:\n{asked.text}\n"
        await outbox.alert(tx, "approval", f"{text}Reply with {commands_for(asked.kind, asked.id)}.")


async def _choose(tx: Tx, id: str, approval: str | None) -> Row:
    """The request that an id stands for: its own, or a run's."""
    if row := await tx.one(f"{_SELECT} WHERE a.id = ?", approval or id):
        if row["id"] != id and row["run"] not in (await _subtree(tx, id))[1]:
            raise Refused(f"Request {row['id']} does not belong to run {id}.")
        return row
    if approval or not await tx.value("SELECT 1 FROM runs WHERE id = ?", id):
        raise NotFound(f"There is no request {(approval or id)[:200]!r}. `swarm approvals` lists the open ones.")
    waiting = await listing(tx, id)
    ids = [each.id for each in waiting if each.run == id] or [each.id for each in waiting]
    if not ids:
        raise Conflict(f"Run {id} has no open request. `swarm approvals` lists the open ones.")
    if len(ids) > 1:
        raise Conflict(f"Run {id} has {len(ids)} open requests. Name one: {', '.join(ids)}.")
    return await _choose(tx, ids[0], None)


def _require_open(row: Row, now: float) -> None:
    if row["outcome"] not in (None, "expired"):
        state = f"was already {row['outcome']}" + (f" by {row['person']}" if row["person"] else "")
    elif row["outcome"] is None and not row["live"]:
        state = f"was withdrawn when run {row['run']} stopped"
    elif row["outcome"] or row["expires"] <= now:
        state = "has expired (approvals.expire)"
    else:
        return
    raise Conflict(f"Too late: request {row['id']} {state}.")


async def _subtree(tx: Tx, run: str) -> tuple[str, set[str]]:
    top = await results.find(tx, run)
    return top["root"], {row["id"] for row in await results.subtree(tx, top)}


async def _refuse(tx: Tx, row: Row, kind: WarningKind, why: str) -> None:
    await warnings.add(tx, warnings.make(kind, row["run"], row["call_id"], row["tool"], why))
    await inbox.post(tx, row["run"], ToolResult(row["call_id"], f"Error: {why}", "denied"))


def _from_row(row: Row) -> ApprovalRequest:
    return ApprovalRequest(
        **{name: row[name] for name in ("id", "run", "root", "agent", "kind", "tool", "created", "expires")},
        text=row["shown"],
        arguments=orjson.loads(row["arguments"]),
        untrusted=orjson.loads(row["untrusted"]),
        user=row["user_id"] or None,
        metadata=results.read_metadata(row["metadata"]),
        grantable=row["digest"] is not None,
    )
