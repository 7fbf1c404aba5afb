"""Sends an outbox message in parts, each of which is sent once as far as the platform allows."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

import orjson

from swarm.config.bridges import Bridge
from swarm.core.errors import Refused
from swarm.core.silence import is_silent
from swarm.core.text import Json, excerpt, valid
from swarm.core.threads import in_own_thread
from swarm.features.approvals.request import ApprovalRequest
from swarm.features.chat import decisions, markdown, posts, queries, slash, uploads
from swarm.features.chat.platforms.base import AGAIN, NotSent, Platform
from swarm.features.chat.styled import Styled, split
from swarm.features.chat.uploads import Enclosure, Upload
from swarm.store import kv, outbox
from swarm.store.base import Store, Tx, concurrent
from swarm.store.outbox import OutboxMessage

log = logging.getLogger(__name__)

_LONGEST_REPLY = 1_000_000
_TAKEN = "Got that. I will read it next."


async def deliver(
    store: Store,
    platform: Platform,
    settings: Bridge,
    message: OutboxMessage,
    mask: Callable[[str], str],
    may_approve: bool,
) -> None:
    """Send what is left of a message. Before each part, record that it may be in flight."""
    if message.kind == "acknowledgement" and await _react(platform, message):
        return
    files = uploads.of(message)
    texts = await in_own_thread(_parts, message, platform, settings.max_parts, mask, may_approve)
    parts = uploads.with_texts(texts, files, platform.enclosed_bytes)

    async def send(number: int, part: Styled | Upload | Enclosure, unconfirmed: float | None) -> None:
        """`unconfirmed` is when an earlier attempt at this part began, if its outcome is unknown."""
        key = hashlib.sha256(f"{message.id} {message.created} {number}".encode()).hexdigest()[:24]
        is_last = number == len(parts) - 1
        while True:
            await store.write(_record_progress, message, number, unconfirmed or time.time(), is_last, retry=True)
            try:
                if isinstance(part, Upload):
                    return await uploads.send(store, platform, message, part, key, mask)
                if isinstance(part, Enclosure):
                    return await uploads.enclose(store, platform, message, part, key, mask)
                if is_last and (choices := decisions.choices(message, may_approve)):
                    return await platform.offer(message.address.partition(":")[2], part, key, choices)
                return await platform.send(message.address.partition(":")[2], part, key)
            except NotSent as error:
                await store.write(_record_progress, message, number, unconfirmed, is_last, retry=True)
                if error.wait is None:
                    raise
                await asyncio.sleep(max(error.wait, 0.1))

    first, unconfirmed = await store.read(kv.get, queries.progress_key(message.id)) or (0, None)
    if message.kind not in ("notice", "acknowledgement") and not first:
        await store.write(posts.record, message, mask, retry=True)
    try:
        for number, part in enumerate(parts[first:], first):
            if number > first or unconfirmed is None:
                await send(number, part, None)
            elif time.time() - unconfirmed < platform.key_seconds:
                await send(number, part, unconfirmed)
            elif settings.in_doubt == "repeat":
                await send(number, AGAIN + part if isinstance(part, Styled) else part.after(AGAIN), unconfirmed)
            else:
                log.warning("A message to %s may not have arrived. It is not repeated (in_doubt).", message.address)
    except Refused as error:
        await store.write(_give_up, message, mask(str(error)), retry=True)
        raise
    await store.write(_remove, message, files, retry=True)


async def goes_whole(platform: Platform, settings: Bridge, mask: Callable[[str], str], text: str) -> bool:
    """Whether a plain text would be sent without a cut."""
    most = settings.max_parts
    return await in_own_thread(lambda: len(_pieces(Styled.of(mask(text)), platform, most + 1)) <= most)


async def _give_up(tx: Tx, message: OutboxMessage, why: str) -> None:
    await kv.count(tx, f"chat:undelivered:{message.address.partition(':')[0]}", 1)
    await posts.withdraw(tx, message)
    if message.kind in ("result", "approval"):  # alerts are text, and one about an alert could loop for ever
        what = f"The {message.kind} {orjson.loads(message.payload)['id']}"
        await outbox.alert(tx, "chat", f"{what} could not be delivered to chat:{message.address}: {why}")
    await _set_shown(tx, message, False)
    await _remove(tx, message)


async def _react(platform: Platform, message: OutboxMessage) -> bool:
    with suppress(Exception):  # each platform's library has errors of its own
        return await platform.acknowledge(message.address.partition(":")[2], message.payload.decode())
    return False


@concurrent(queries.TRACK)
async def _record_progress(
    tx: Tx, message: OutboxMessage, number: int, unconfirmed: float | None, is_last: bool
) -> None:
    await tx.lock(queries.room_key(message.address))
    await kv.put(tx, queries.progress_key(message.id), [number, unconfirmed])
    await _set_shown(tx, message, is_last and unconfirmed is not None)


async def _set_shown(tx: Tx, message: OutboxMessage, is_shown: bool) -> None:
    """A request counts as shown in a chat only while all of it may have arrived there."""
    if message.kind == "approval":
        bridge, _, chat = message.address.partition(":")
        change = queries.mark if is_shown else queries.unmark
        await change(tx, bridge, queries.shown_mark(id := orjson.loads(message.payload)["id"], chat))
        await decisions.note_latest(tx, message.address, id)
    elif message.kind in ("result", "text"):
        await decisions.note_latest(tx, message.address, None)


@concurrent(queries.TRACK)
async def _remove(tx: Tx, message: OutboxMessage, sent: Sequence[Upload] = ()) -> None:
    """Remove the message and its progress together. A crash between the two would send it again from the start."""
    await tx.lock(queries.room_key(message.address))
    await uploads.mark_sent(tx, message, sent)
    await kv.forget(tx, queries.progress_key(message.id))
    await outbox.remove(tx, [message.id])


def _parts(
    message: OutboxMessage, platform: Platform, most: int, mask: Callable[[str], str], may_approve: bool
) -> list[Styled]:
    if message.kind == "approval":  # never cut: a person must see all that they approve
        request = ApprovalRequest(**orjson.loads(message.payload))
        return _pieces(decisions.as_posted(request, platform.prefix, may_approve), platform)
    if message.kind == "acknowledgement":
        return _pieces(Styled.of(_TAKEN), platform)
    if message.kind == "review":
        return _pieces(Styled.of(mask(slash.how_to_review(orjson.loads(message.payload), platform.prefix))), platform)
    if message.kind == "result":
        result = orjson.loads(message.payload)
        output = valid(mask(result["output"] or ""))
        if result["status"] == "completed" and result.get("files") and (is_silent(output) or not output.strip()):
            return []
        body, ending = markdown.read(output[:_LONGEST_REPLY]), mask(_ending(result, platform.prefix))
        rest = f" `swarm show {result['id']}` has it all."
    else:
        body, ending, rest = Styled.of(mask(message.payload.decode(errors="replace"))), "", ""
    parts = _pieces(body + Styled.of(f"\n\n{ending}"), platform, most + 1)
    if len(parts) > most:
        parts[most:] = _pieces(Styled.of(f"[The rest is cut: max_parts is {most}.{rest}]\n\n{ending}"), platform)
    return parts


def _pieces(text: Styled, platform: Platform, limit: int | None = None) -> list[Styled]:
    return list(islice(split(text, lambda part: platform.fits(AGAIN + part)), limit))


def _ending(result: Json, prefix: str) -> str:
    """What a user must be told besides the output."""
    status, reason = result["status"], excerpt(result["reason"] or "", 500).rstrip(".")
    if status == "completed":
        return "" if (result["output"] or "").strip() else "Done, with nothing to report."
    if not result["source"].startswith("chat:"):
        return f"Run {result['id']} of {result['agent']} ({result['source']}) ended as {status}: {reason}."
    if status == "cancelled":
        return "Stopped."
    what = "I ran out of budget" if status == "exhausted" else "That failed"
    return f"{what}: {reason}. Send {prefix}continue to go on."
