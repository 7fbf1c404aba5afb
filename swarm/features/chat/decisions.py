"""Settling a request for approval with a word or a button. Each stands for a command that names the request."""

import re
from collections import Counter
from dataclasses import replace

import orjson

from swarm.core.errors import Refused
from swarm.features.approvals.request import ApprovalRequest
from swarm.features.chat import queries, slash
from swarm.features.chat.context import CommandContext
from swarm.features.chat.mail.trimming import LINK_TARGET, body_of
from swarm.features.chat.platforms.base import AGAIN, Choice, Incoming
from swarm.features.chat.slash import SPANS, Command
from swarm.features.chat.styled import Style, Styled
from swarm.store import kv
from swarm.store.base import Tx
from swarm.store.outbox import OutboxMessage

READING_SECONDS = 5.0  # a "yes" that comes sooner after a request may be the previous "yes", sent twice
_FOLLOWING_SECONDS = 600.0  # only a request that is shown this soon after a "yes" has that delay
_WORDS = {
    **dict.fromkeys(("yes", "y", "yes please", "approve", "once", "👍"), Command("approve")),
    **dict.fromkeys(("session", "yes session"), Command("approve", "session")),
    **dict.fromkeys(("always", "yes always"), Command("approve", "always")),
    **dict.fromkeys(("no", "n", "no thanks", "deny", "👎"), Command("deny")),
}
_ASSENT = re.compile(  # these approve nothing, and get a reply that says how to
    r"(\b(yes|yeah|yep|ok|okay|sure|fine|go ahead|do it|approved|agreed|please|thanks|ja|bitte|gerne?|oui|s[ií]) ?)+"
)
_NO_PART_OF_A_WORD = re.compile("[,.!\ufe0f\U0001f3fb-\U0001f3ff]")  # the last are an emoji's style and skin tones
_LAST_LINE = re.compile(r"(?:\(request |[/!]approve \w+ or [/!]deny )(a[0-9a-f]{12})\)?\s*\Z")


def choices(message: OutboxMessage, may_approve: bool) -> list[Choice]:
    """The buttons that go below a message."""
    if message.kind != "approval" or (request := ApprovalRequest(**orjson.loads(message.payload))).kind != "call":
        return []
    if not may_approve:
        return [Choice("Deny", f"/deny {request.id}", "👎")]
    standing = [("This session", "session"), ("Always", "always")] if request.grantable else []
    return [
        Choice("Approve", f"/approve {request.id}", "👍"),
        *(Choice(label, f"/approve {request.id} {span}") for label, span in standing),
        Choice("Deny", f"/deny {request.id}", "👎"),
    ]


def as_posted(request: ApprovalRequest, prefix: str, may_approve: bool) -> Styled:
    wants = "asks" if request.kind == "question" else "wants to call"
    shown, reply = request.text, _last_line(request, prefix, may_approve)
    if request.untrusted:  # its last line is the reason for asking
        shown, _, reason = shown.rpartition("\n")
        reply = f"{reason.replace('(/new)', f'({prefix}new)')}\n{reply}"
    return Styled.of(f"{request.agent} {wants}:\n") + Styled.of(shown, Style("pre")) + Styled.of(f"\n{reply}")


def with_user(request: ApprovalRequest) -> ApprovalRequest:
    """For somebody who has not asked for the work."""
    return replace(request, text=f"For {request.user}:\n{request.text}")


def _last_line(request: ApprovalRequest, prefix: str, may_approve: bool) -> str:
    """It ends with the id, by which a reply to the request is known."""
    if request.kind == "question":
        return slash.how_to_reply(request, prefix)
    if not may_approve:
        return f'This waits for an approver. A "no" or new instructions from you call it off. (request {request.id})'
    words = '"yes", "no", or for this very call "session" or "always"' if request.grantable else '"yes" or "no"'
    return f"Say {words}. (request {request.id})"


async def note_latest(tx: Tx, address: str, request: str | None) -> None:
    """Record whether the latest that a chat was sent is a request. If not, a "yes" answers something else."""
    key = f"chat:asking:{address}"
    await (kv.put(tx, key, request) if request else kv.forget(tx, key))


async def meant(tx: Tx, bridge: str, message: Incoming, context: CommandContext) -> Command | None:
    """The command that a message spells out or stands for. A yes that is vague or comes too soon is `Refused`."""
    given = slash.parse(message.text)
    if given and (given.name != "approve" or given.words.lower() not in ("", *SPANS)):
        return given
    text = message.text if message.gist is None else message.gist
    command = given or _WORDS.get(_plain(text))
    if not given and (len(text) > 40 or not (command or _agrees(text)) or _has_additions(message, context)):
        return None
    id = message.request or _replied_to(message, context)
    latest = None if id or given else await _latest_call(tx, bridge, message, context)
    if not (id or given or latest):
        return None
    if command is None:
        if request := latest or _open_call(context, id):
            raise Refused(not_approved(request, context))
        return None
    if id:
        return Command(command.name, f"{id} {command.words}")
    if command.name == "approve" and context.may_approve and len(context.shown) == 1:
        await _refuse_repeat(tx, bridge, message.chat, context.shown[0])
    return command


def yes_with_more(message: Incoming, context: CommandContext) -> ApprovalRequest | None:
    """The request to which a mail says yes, and then more: that may be a footer, or a reservation."""
    return _open_call(context, message.request) if _agrees((message.gist or "").partition("\n")[0]) else None


def not_approved(request: ApprovalRequest, context: CommandContext) -> str:
    """The reply to an assent that settles nothing."""
    if not context.may_approve:
        return f"{request.tool} still waits for an approver. You need do nothing."
    return (
        f'Not approved yet: that takes a "yes" with nothing added. {request.tool} still waits, exactly as it was '
        f"shown. {slash.how_to_reply(request, context.prefix)}"
    )


async def settles(tx: Tx, bridge: str, message: Incoming, context: CommandContext) -> bool:
    """Whether a message is an approver's decision on an open request."""
    if message.files or not context.may_approve:
        return False
    try:
        command = await meant(tx, bridge, message, context)
    except Refused:  # it came too soon or was too vague, which they must be told
        return True
    return command is not None and slash.names_open_request(context, command)


def _plain(text: str) -> str:
    return " ".join(_NO_PART_OF_A_WORD.sub(" ", text[:60]).lower().split())


def _agrees(text: str) -> bool:
    command = _WORDS.get(_plain(text))
    return command.name == "approve" if command else bool(_ASSENT.fullmatch(_plain(text)))


async def _latest_call(tx: Tx, bridge: str, message: Incoming, context: CommandContext) -> ApprovalRequest | None:
    """The request that was posted last in a chat, unless something has followed it or the message is about another."""
    if message.request is not None or any(each.kind in ("reply", "forward") for each in message.quotes):
        return None
    latest = await kv.get(tx, f"chat:asking:{bridge}:{message.chat}")
    return next((each for each in context.shown if each.id == latest and each.kind == "call"), None)


def _open_call(context: CommandContext, id: str | None) -> ApprovalRequest | None:
    return next((each for each in (*context.shown, *context.reachable) if each.id == id and each.kind == "call"), None)


def _has_additions(message: Incoming, context: CommandContext) -> bool:
    """Whether the request, as a mail quotes it, has words that were not in it."""
    if not (request := _open_call(context, message.request)):
        return False
    posted = _counted_words((AGAIN + as_posted(with_user(request), context.prefix, context.may_approve)).text)
    return any(_counted_words(body_of(each.text)) - posted for each in message.quotes if each.kind == "history")


def _counted_words(text: str) -> Counter[str]:
    return Counter(re.findall(r"\w+", re.sub(LINK_TARGET, "", text)))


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
