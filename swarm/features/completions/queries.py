"""Which run answers a request: the one that a first try started, one that waits for this message, or a new one."""

from dataclasses import dataclass

from swarm.core.entries import Imported
from swarm.core.errors import Conflict
from swarm.core.task import Origin, Task, make_task, new_id
from swarm.core.text import Json
from swarm.core.users import session_name
from swarm.daemon.intake import Intake, attach
from swarm.features.approvals import queries as approvals
from swarm.features.approvals.request import ApprovalRequest
from swarm.features.completions.chat import Chat, digest_of, extended, reply_turn
from swarm.features.http.telling import verdict_in
from swarm.store import admission, endings, journal, results
from swarm.store.base import Row, Tx, concurrent, marks

_RETRY_SECONDS = 600  # for which a reply that was sent may still turn out lost
_UNANSWERED_SECONDS = 86_400
_MOST_ROWS = 50


@dataclass(frozen=True, slots=True)
class Asked:
    agent: str
    chat: Chat
    task: Task  # of the latest message alone
    key: str | None  # the completion's id, if the client has chosen it
    tries: int
    chat_id: str | None  # a digest of the caller and of the id that it gave the chat
    by: str  # who settles a request
    may_approve: bool

    @property
    def locks(self) -> list[str]:
        """Requests that can continue one another, or be tries of one, share a chat's id or else a first message."""
        return [f"conversation {self.chat_id or self.chat.digests[0]}", *([_lock_of(self.key)] if self.key else [])]


@concurrent(admission.TRACK)
async def begin(tx: Tx, intake: Intake, asked: Asked) -> Json:
    await tx.lock(*asked.locks)
    if known := await _first_try(tx, asked):
        return {name: known[name] for name in ("id", "run", "position", "created")} | {"is_retry": True}
    chat = asked.chat
    before = await _turn_before(tx, chat) or await _turn_in_window(tx, asked)
    if before:
        await results.find_locked(tx, before["run"])
        await tx.run("UPDATE completions SET followed = 1 WHERE id = ?", before["id"])
    position = await journal.latest(tx)  # whatever that session adds from now on has a higher id
    if before and before["request"] and await _tell_waiting_run(tx, intake, asked, before):
        run = before["run"]
    else:
        await _cancel_superseded(tx, asked, before)
        run = await _admit(tx, intake, asked, before)
    row = {"id": asked.key or new_id(), "run": run, "position": position, "created": tx.now}
    whole = row | {"system": digest_of(chat.system), "asked": chat.digests[-1], "tries": asked.tries, "followed": 0}
    whole |= {"chat": asked.chat_id, "turns": " ".join(chat.last_turns) if asked.chat_id else None}
    await tx.run(f"INSERT INTO completions ({', '.join(whole)}) VALUES ({marks(list(whole))})", *whole.values())
    return row | {"is_retry": False}


@concurrent("control")
async def end(tx: Tx, id: str, run: str, reply: str, request: str | None) -> None:
    await tx.lock(_lock_of(id))
    if row := await tx.one("SELECT * FROM completions WHERE id = ? AND run = ?", id, run):
        turn = reply_turn(reply)
        earlier = (row["turns"] or "").split()[: -1 if row["answered"] else None]  # a retry replaces the reply
        turns = row["chat"] and " ".join([*earlier, extended("", turn)])
        sql = "UPDATE completions SET answered = ?, request = ?, turns = ? WHERE id = ?"
        await tx.run(sql, extended(row["asked"], turn), request, turns, id)


def _lock_of(completion: str) -> str:
    return f"completion {completion}"


async def _first_try(tx: Tx, asked: Asked) -> Row | None:
    """OpenAI's SDKs send no key, only a count of their retries."""
    digests = asked.chat.digests[-1], digest_of(asked.chat.system)
    if asked.key:
        row = await tx.one("SELECT * FROM completions WHERE id = ?", asked.key)
        if row and row["asked"] != digests[0]:
            raise Conflict("This Idempotency-Key belongs to a request with other messages. Give this one a new key.")
        return row
    sql = """SELECT * FROM completions WHERE asked = ? AND system = ? AND tries < ? AND followed = 0
             AND created > ? AND (answered IS NULL OR created > ?)
             ORDER BY answered IS NULL DESC, created DESC LIMIT 1"""
    since = tx.now - _UNANSWERED_SECONDS, tx.now - _RETRY_SECONDS
    if row := await tx.one(sql, *digests, asked.tries, *since) if asked.tries else None:
        await tx.run("UPDATE completions SET tries = ? WHERE id = ?", asked.tries, row["id"])
    return row


async def _turn_before(tx: Tx, chat: Chat) -> Row | None:
    """The completion that the history ends with, unless its session has gone on from there.

    Of several chats that read alike, any may be the caller's. So only a session that holds nothing more will do.
    """
    if not chat.history:
        return None
    sql = """SELECT c.*, r.agent, r.session FROM completions c JOIN runs r ON r.id = c.run
             WHERE c.answered = ? ORDER BY c.created DESC LIMIT ?"""
    rows = await tx.all(sql, chat.digests[-2], _MOST_ROWS)
    rows = [row for row in rows if row["system"] == digest_of(chat.system)] or rows
    for row in reversed([row for row in rows if not row["followed"]]):
        if all(each["session"] == row["session"] for each in rows) or not await _has_used_tools(tx, row):
            return row
    return None


async def _turn_in_window(tx: Tx, asked: Asked) -> Row | None:
    """A named chat's latest completion, if the history ends as that did and only lacks its oldest messages."""
    sql = """SELECT c.*, r.agent, r.session FROM completions c JOIN runs r ON r.id = c.run
             WHERE c.chat = ? ORDER BY c.created DESC, c.followed LIMIT 1"""
    row = await tx.one(sql, asked.chat_id) if asked.chat_id else None
    if row is None or row["followed"] or not row["answered"]:
        return None
    if history := asked.chat.last_turns[:-1]:
        pairs = zip(reversed(history), reversed(row["turns"].split()), strict=False)
        return row if all(sent == known for sent, known in pairs) else None
    is_regenerated = row["asked"] == asked.chat.digests[-1]  # such a yes was meant for the request before
    return row if row["request"] and verdict_in(asked.task.prompt) is not None and not is_regenerated else None


async def _cancel_superseded(tx: Tx, asked: Asked, before: Row | None) -> None:
    """A chat has one live branch. If an older branch's request stayed open, one action could be approved twice."""
    sql = """SELECT DISTINCT r.id FROM completions c JOIN runs r ON r.id = c.run
             WHERE c.chat = ? AND r.finished IS NULL AND r.session <> ?"""
    for row in await tx.all(sql, asked.chat_id, before["session"] if before else "") if asked.chat_id else ():
        await endings.cancel(tx, row["id"], "its chat was edited or regenerated")


async def _has_used_tools(tx: Tx, row: Row) -> bool:
    session = await journal.session_id(tx, row["agent"], row["session"])
    sql = "SELECT 1 FROM journal WHERE session = ? AND kind IN ('ToolResult', 'Waiting') LIMIT 1"
    return bool(await tx.value(sql, session))


async def _tell_waiting_run(tx: Tx, intake: Intake, asked: Asked, before: Row) -> bool:
    """False if the message is a new task, as the run has ended meanwhile."""
    run, task = before["run"], asked.task
    verdict = verdict_in(task.prompt)
    request = next((each for each in await approvals.listing(tx, run) if each.id == before["request"]), None)
    if request and (asked.may_approve or request.kind == "question" or verdict is False):
        outcome, text = _decision(request, verdict, intake.mask(task.prompt))
        await approvals.settle(tx, request.id, None, outcome, asked.by, text)
        await attach(tx, run, [each.file for each in task.attachments or ()])
    elif not request and verdict is None:
        try:
            await intake.steer(tx, run, task)
        except Conflict:
            return False
    return True


def _decision(request: ApprovalRequest, verdict: bool | None, text: str) -> tuple[approvals.Decision, str]:
    """Only a plain yes approves: "yes, but not in /etc" is for the model to read."""
    if request.kind == "question":
        return "answered", text
    return ("approved", "") if verdict else ("denied", text if verdict is None else "")


async def _admit(tx: Tx, intake: Intake, asked: Asked, before: Row | None) -> str:
    chat, id, task = asked.chat, new_id(), asked.task
    fields: Json = {"id": id, "session": session_name(before["session"]) if before else id}
    if (before["system"] if before else digest_of("")) != digest_of(chat.system):
        told = f"<instructions>\n{chat.system or 'The earlier instructions no longer apply.'}\n</instructions>"
        fields["prompt"] = make_task({"prompt": f"{told}\n\n{task.prompt}"}).prompt
    is_imported = chat.history and not before
    origin = Origin("http", attended=True, untrusted=await _marks_of(tx, chat, asked.chat_id) if is_imported else ())
    if is_imported and chat.all_files:
        fields["attachments"] = chat.all_files
    await intake.admit(tx, asked.agent, task.model_copy(update=fields), origin)
    if is_imported:
        session = await journal.start_session(tx, asked.agent, (await results.find(tx, id))["session"])
        await journal.append(tx, session, id, [journal.encoded(Imported([*map(intake.mask, chat.history_texts)]))])
    return id


async def _marks_of(tx: Tx, chat: Chat, chat_id: str | None) -> list[str]:
    """The replies in a history may repeat what their sessions have read."""
    asked = chat.digests[:-1:2][-500:]
    sql = f"SELECT run FROM completions WHERE asked IN ({marks(asked)}) OR chat = ? ORDER BY created DESC LIMIT ?"
    return await journal.untrusted_sources(tx, *(row["run"] for row in await tx.all(sql, *asked, chat_id, _MOST_ROWS)))
