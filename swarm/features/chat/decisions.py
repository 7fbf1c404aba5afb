"""Settling a request for approval with a word or a button. Each stands for a command that names the request."""

import re

import orjson

from swarm.core.errors import Refused
from swarm.features.approvals.request import ApprovalRequest
from swarm.features.chat import queries, slash
from swarm.features.chat.platforms.base import Choice, Incoming
from swarm.features.chat.slash import SPANS, Command, CommandContext
from swarm.store import kv
from swarm.store.base import Tx
from swarm.store.outbox import OutboxMessage

READING_SECONDS = 5.0  # an approval that names no request and comes sooner may be the last one, sent twice
_FOLLOWING_SECONDS = 600.0  # how long after such an approval a request counts as the next
_WORDS = {
    **dict.fromkeys(("yes", "y", "yes please", "approve", "once", "👍"), Command("approve")),
    **dict.fromkeys(("session", "yes session"), Command("approve", "session")),
    **dict.fromkeys(("always", "yes always"), Command("approve", "always")),
    **dict.fromkeys(("no", "n", "no thanks", "deny", "👎"), Command("deny")),
}
_NO_PART_OF_A_WORD = re.compile("[,.!\ufe0f\U0001f3fb-\U0001f3ff]")  # the last are an emoji's style and skin tones
_LAST_LINE = re.compile(r"(?:\(request |[/!]approve \w+ or [/!]deny )(a[0-9a-f]{12})\)?\s*\Z")


def choices(message: OutboxMessage) -> list[Choice]:
    """The buttons that go below a message."""
    if message.kind != "approval" or (request := ApprovalRequest(**orjson.loads(message.payload))).kind != "call":
        return []
    standing = [("This session", "session"), ("Always", "always")] if request.grantable else []
    return [
        Choice("Approve", f"/approve {request.id}", "👍"),
        *(Choice(label, f"/approve {request.id} {span}") for label, span in standing),
        Choice("Deny", f"/deny {request.id}", "👎"),
    ]


def last_line(request: ApprovalRequest, prefix: str) -> str:
    """It ends with the id, by which a reply to the request is known."""
    if request.kind == "question":
        return slash.how_to_reply(request, prefix)
    words = '"yes", "no", or for this very call "session" or "always"' if request.grantable else '"yes" or "no"'
    return f"Say {words}. (request {request.id})"


async def note_latest(tx: Tx, address: str, request: str | None) -> None:
    """Record whether the latest that a chat was sent is a request. If not, a "yes" answers something else."""
    key = f"chat:asking:{address}"
    await (kv.put(tx, key, request) if request else kv.forget(tx, key))


async def meant(
    tx: Tx, bridge: str, message: Incoming, context: CommandContext, given: Command | None
) -> Command | None:
    """The command that a message stands for, given the one that it spells out. Raises `Refused` for a repeat."""
    if given and (given.name != "approve" or given.words.lower() not in ("", *SPANS)):
        return given
    command = given or _WORDS.get(" ".join(_NO_PART_OF_A_WORD.sub(" ", message.text[:40]).lower().split()))
    if command is None or (not given and len(message.text) > 40):
        return None
    if id := message.request or _replied_to(message, context):
        return Command(command.name, f"{id} {command.words}")
    if not given:
        latest = await kv.get(tx, f"chat:asking:{bridge}:{message.chat}")
        is_about_another = any(each.kind in ("reply", "forward") for each in message.quotes)
        is_about_another |= message.request is not None
        if is_about_another or not any(each.id == latest and each.kind == "call" for each in context.shown):
            return None
    if command.name == "approve" and context.may_approve and len(context.shown) == 1:
        await _refuse_repeat(tx, bridge, message.chat, context.shown[0])
    return command


async def settles(tx: Tx, bridge: str, message: Incoming, context: CommandContext) -> bool:
    """Whether a message is an approver's decision on an open request."""
    if message.files or not context.may_approve:
        return False
    try:
        command = await meant(tx, bridge, message, context, slash.parse(message.text))
    except Refused:  # it came too soon, which they must be told
        return True
    return command is not None and slash.names_open_request(context, command)


def _replied_to(message: Incoming, context: CommandContext) -> str | None:
    """A thread that began with a request is about that only while it is open."""
    still_open = {each.id for each in (*context.shown, *context.reachable)}
    for quote in reversed(message.quotes):
        found = quote.own and _LAST_LINE.search(quote.text[-100:])
        if found and (quote.kind == "reply" or (quote.kind == "thread" and found[1] in still_open)):
            return found[1]
        if quote.kind != "preview":
            break
    return None


async def _refuse_repeat(tx: Tx, bridge: str, chat: str, request: ApprovalRequest) -> None:
    key = f"chat:approved:{bridge}:{chat}"
    last, at = await kv.get(tx, key) or (request.id, 0)
    sql = "SELECT at FROM chat_marks WHERE bridge = ? AND id = ?"
    shown = await tx.value(sql, bridge, queries.shown_mark(request.id, chat))
    if last != request.id and shown - at < _FOLLOWING_SECONDS and tx.now - shown < READING_SECONDS:
        raise Refused(
            f"That came too soon to be meant for this new request ({request.id}). Read it, then say so again."
        )
    await kv.put(tx, key, [request.id, tx.now])
