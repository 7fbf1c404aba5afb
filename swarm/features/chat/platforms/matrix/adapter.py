"""Syncing with matrix-nio, and what events mean as messages."""

import json
import logging
import math
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from html import unescape
from typing import Any, Literal
from urllib.parse import quote

from swarm.config.bridges import Bridge
from swarm.core.errors import Refused, SwarmError, Unavailable
from swarm.core.files import File, is_image
from swarm.core.task import new_id
from swarm.core.text import Json
from swarm.features.chat.platforms.base import Attachment, Choice, Fault, Incoming, Load, Platform, Port, Quote
from swarm.features.chat.platforms.matrix import health
from swarm.features.chat.platforms.matrix.homeserver import ENCRYPTED, ask, connect, field
from swarm.features.chat.platforms.matrix.late import Waiting
from swarm.features.chat.platforms.matrix.rooms import CANNOT_DECRYPT, EVENT_ID, Rooms
from swarm.features.chat.styled import Styled, as_html

log = logging.getLogger(__name__)

_POLL_SECONDS = 25
_HEALTH_SECONDS = 300
_LARGEST_CONTENT = 40_000  # an event may have 65,536 bytes, with a third more for encryption and what the server adds
_PAGE, _MOST_PAGES = 50, 100
_MESSAGE_TYPES = ("m.room.message", ENCRYPTED, "m.sticker", "m.reaction")
_CHOICES = "swarm.choices"  # in a message's content: by reaction, the command that it stands for
_EVENTS = {"types": [*_MESSAGE_TYPES, "m.room.member"], "limit": _PAGE}
_NONE = {"not_types": ["*"]}
_FILTER = {
    "presence": _NONE,
    "account_data": _NONE,
    "room": {"timeline": _EVENTS, "ephemeral": _NONE, "account_data": _NONE, "state": {"lazy_load_members": True}},
}
_LINK = re.compile(r"""<a\s[^<>]{0,200}?href=["'](https?://[^"'<>]+)["'][^<>]{0,200}>([^<]*)""")
_FILES = ("m.file", "m.image", "m.audio", "m.video")
_LATE, _DEVICE = "late", "device"  # in the cursor, beside the sync position
_NO_KEY = (
    "I cannot decrypt your message: I have no key for it from a device that I trust. If that comes within a day, "
    "I will answer then. Otherwise send /discardsession in Element, or sign in anew, and write again."
)
_OLD_LOGIN = "I have a new login, and cannot decrypt what you sent to my old one. Please send it again."
_IN_THE_CLEAR = "I ignored that message, as it was not encrypted."


class Matrix(Platform):
    needs = ("url", "token")
    prefix = "!"  # clients keep messages that start with / for themselves
    key_seconds = 3600

    def __init__(self, settings: Bridge, port: Port) -> None:
        super().__init__(settings, port)
        self._client = connect(settings)
        self._rooms = Rooms(self._client, port, settings.identities)
        self._waiting = Waiting([])
        self._me = ""
        self._device: str | None = None
        self._is_new_login = False  # during its first sync, which brings what was encrypted for the one before
        self._examined = 0.0

    @classmethod
    async def probe(cls, settings: Bridge) -> str:
        client = connect(settings)
        try:
            return str((await ask(client.whoami())).user_id)
        finally:
            await client.close()

    @classmethod
    async def examine(cls, settings: Bridge, load: Load) -> list[Fault]:
        client = connect(settings)
        try:
            login = await ask(client.whoami())
            return await health.faults(client, load, login.user_id, login.device_id, settings.identities)
        finally:
            await client.close()

    async def listen(self) -> None:
        try:
            login = await ask(self._client.whoami(), Unavailable)
            self._client.user_id = self._me = login.user_id
            self._device = login.device_id
            await self._rooms.start(self._me, self._device)
            await self._examine()
            known = await self.port.cursor() or {}
            since, self._waiting = known.get(self._me), Waiting(known.get(_LATE, []))
            self._is_new_login = known.get(_DEVICE, self._device) != self._device
            while True:
                since, self._is_new_login = await self._sync(since), False
                self.port.connected()
        finally:
            await self._client.close()

    async def _sync(self, since: str | None) -> str:
        wait = min(_POLL_SECONDS, self._waiting.seconds_to_notice()) if since and self._client.next_batch else 0
        sync = await ask(self._client.sync(math.ceil(wait * 1000), _FILTER, since), Unavailable)
        has_changed = {self._me, *self.settings.identities}.intersection(sync.device_list.changed)
        if has_changed or time.monotonic() > self._examined + _HEALTH_SECONDS:
            await self._examine()
        await self._rooms.take_keys(await sync.transport_response.json(content_type=None))
        for room, invitation in sync.rooms.invite.items():
            await self._handle_invite(room, invitation.invite_state)
        waited, messages = self._waiting.stored(), await self._late_messages()
        for room, update in sync.rooms.join.items() if since else ():  # only the very first sync is mere history
            messages += await self._messages(room, await self._events(room, update.timeline, since))
        self._waiting.trim()
        if (late := self._waiting.stored()) != waited or messages or sync.next_batch != since or self._is_new_login:
            await self.port.receive(messages, {self._me: sync.next_batch, _LATE: late, _DEVICE: self._device})
        return str(sync.next_batch)

    async def _examine(self) -> None:
        self._examined = time.monotonic()
        with suppress(SwarmError):  # the sync tells of a server that is away
            self.faults = await self._rooms.faults(self._me, self._device)

    def fits(self, text: Styled) -> bool:
        return len(json.dumps(_content(text))) <= _LARGEST_CONTENT

    async def send(self, chat: str, text: Styled, key: str) -> None:
        is_excused = await self._rooms.excuse(chat.partition("/")[0], key)
        if not (is_excused and text.plain == CANNOT_DECRYPT):  # anything else is then refused, and counts as lost
            await self._post(chat, _content(text), key)

    async def offer(self, chat: str, text: Styled, key: str, choices: Sequence[Choice]) -> None:
        commands = {each.emoji: each.command for each in choices if each.emoji}
        id = await self._post(chat, _content(text) | {_CHOICES: commands}, key)
        for number, emoji in enumerate(commands):  # so that one tap is enough
            with suppress(SwarmError):
                await self._react(chat, id, emoji, f"{key}-{number}")

    async def upload(self, chat: str, file: File, caption: str, key: str) -> None:
        media_type, size = file.media_type or "", len(file.data)
        kind = media_type.partition("/")[0]
        content = {
            "msgtype": f"m.{kind}" if is_image(media_type) or kind in ("audio", "video") else "m.file",
            "body": caption or file.name,
            "filename": file.name,
            "info": {"mimetype": media_type, "size": size},
            "m.mentions": {},
        }
        await self._post(chat, content | await self._rooms.upload(chat.partition("/")[0], file), key)

    async def _post(self, chat: str, content: Json, key: str) -> str:
        room, _, thread = chat.partition("/")
        if thread:
            fallback = {"is_falling_back": True, "m.in_reply_to": {"event_id": thread}}
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": thread} | fallback
        id = await self._rooms.send(room, "m.room.message", content, key)
        with suppress(SwarmError):
            await ask(self._client.room_typing(room, False))
        return id

    async def _react(self, chat: str, id: str, emoji: str, key: str) -> None:
        content = {"m.relates_to": {"rel_type": "m.annotation", "event_id": id, "key": emoji}}
        await self._rooms.send(chat.partition("/")[0], "m.reaction", content, key)

    async def acknowledge(self, chat: str, id: str) -> bool:
        await self._react(chat, id, "👀", f"seen{quote(id, safe='')}")
        return True

    async def show_progress(self, chat: str, text: str, id: str | None) -> str | None:
        content = _content(Styled.of(text))
        if id is None:
            return await self._post(chat, content, new_id())
        edit = {"m.new_content": content, "m.relates_to": {"rel_type": "m.replace", "event_id": id}}
        await self._rooms.send(chat.partition("/")[0], "m.room.message", content | edit, new_id())
        return id

    async def fetch(self, source: str, most: int) -> bytes:
        return await self._rooms.download(source, most)

    async def typing(self, chat: str) -> None:
        await self._client.room_typing(chat.partition("/")[0], True, 6000)

    async def _handle_invite(self, room: str, state: list[Any]) -> None:
        """Join for a user who is let in, or for a stranger who invites to a direct chat and may pair."""
        for event in state:
            if getattr(event, "state_key", None) == self._me and (
                await self.port.welcomes(event.sender) or (self.settings.pairing and event.content.get("is_direct"))
            ):
                try:
                    await ask(self._client.join(room))
                except SwarmError as error:  # a room whose server is gone must not hold up all the others
                    log.warning("Could not join %s: %s Invite the bot again.", room, error)

    async def _events(self, room: str, timeline: Any, since: str | None) -> list[Json]:
        """A room's new events, with those that the sync left out, and none from before the bot's invitation."""
        events, start = [event.source for event in timeline.events], timeline.limited and timeline.prev_batch
        for _ in range(_MOST_PAGES):
            if not start:
                break
            try:
                page = await ask(self._client.room_messages(room, start, since, limit=_PAGE, message_filter=_EVENTS))
            except Refused:  # the bot has been removed meanwhile
                break
            events[:0] = [event.source for event in reversed(page.chunk)]
            start = page.chunk and page.end
        invitations = [
            place
            for place, event in enumerate(events)
            if event.get("state_key") == self._me and event.get("content", {}).get("membership") == "invite"
        ]
        return events[max(invitations, default=0) :]

    async def _messages(self, room: str, events: list[Json]) -> list[Incoming]:
        if not (sent := [each for each in events if each.get("type") in _MESSAGE_TYPES and each["sender"] != self._me]):
            return []
        try:
            names, is_encrypted = await self._rooms.members(room), await self._rooms.encryption(room) is not None
        except Refused:
            return []
        messages = []
        for event in sent:
            if event["type"] == ENCRYPTED:
                messages += await self._decrypted(room, event, names)
            elif self._rooms.is_believed(event, is_encrypted):
                messages += await self._meant(room, event, names)
            elif event["type"] != "m.reaction" and (message := self._read(room, event, names)):
                messages.append(replace(message, text="", files=(), unreadable=_IN_THE_CLEAR))
        return messages

    async def _decrypted(self, room: str, event: Json, names: dict[str, str]) -> list[Incoming]:
        if not event.get("content"):  # deleted
            return []
        if not self._rooms.can_encrypt:
            return [self._notice(room, event["event_id"], event["sender"], names, CANNOT_DECRYPT)]
        try:
            clear = await self._rooms.read(room, event)
        except Refused as error:
            log.warning("The message %s of %s is dropped: %s.", event["event_id"], event["sender"], error)
            return [self._notice(room, event["event_id"], event["sender"], names, f"I ignored that message: {error}.")]
        if clear is None:
            self._waiting.add(room, event, await self.port.welcomes(event["sender"]), is_told=self._is_new_login)
            if self._is_new_login:  # one notice, however many messages
                notice = self._notice(room, event["event_id"], event["sender"], names, _OLD_LOGIN)
                return [replace(notice, id=f"login:{self._device}:{room}:{event['sender']}")]
            return []
        is_wanted = clear["type"] != "m.reaction" or self._rooms.is_believed(clear, True)
        return await self._meant(room, clear, names) if is_wanted and clear["type"] in _MESSAGE_TYPES else []

    async def _late_messages(self) -> list[Incoming]:
        """Those whose keys have come, and a notice for those that have waited long."""
        keys = {(each.room, each.sender, each.session) for each in self._waiting.events}
        readable = {key for key in keys if await self._rooms.can_read(*key)}
        waited, self._waiting.events, messages = self._waiting.events, [], []
        for late in waited:
            if (late.room, late.sender, late.session) in readable:
                messages += await self._messages(late.room, [await self._rooms.fetch(late.room, late.id)])
            else:
                self._waiting.events.append(late)
        for late in {(each.room, each.sender): each for each in self._waiting.overdue()}.values():
            with suppress(Refused):
                names = await self._rooms.members(late.room)
                messages.append(self._notice(late.room, late.id, late.sender, names, _NO_KEY))
        return messages

    def _notice(self, room: str, id: str, sender: str, names: dict[str, str], text: str) -> Incoming:
        """About an encrypted event, whose own id stays unused. A mention would not show, so a group is told once."""
        group = self._is_group(names, sender)
        id = f"encrypted:{f'{room}:{sender}' if group else id}"
        return Incoming(id, room, sender, name=names.get(sender, ""), group=group, mentioned=True, unreadable=text)

    def _is_group(self, names: dict[str, str], sender: str) -> bool:
        return bool(names.keys() - {self._me, sender})

    async def _meant(self, room: str, event: Json, names: dict[str, str]) -> list[Incoming]:
        if event["type"] == "m.reaction":
            return await self._picked(room, event, names)
        message = self._read(room, event, names)
        return [await self._with_quotes(room, event, message, names)] if message else []

    async def _picked(self, room: str, event: Json, names: dict[str, str]) -> list[Incoming]:
        """The command that a reaction stands for, if it is to a message of the bot's that offers it."""
        relation, sender = field(field(event, "content", dict), "m.relates_to", dict), event["sender"]
        if not await self.port.welcomes(sender):
            return []
        offer = await self._rooms.event(room, field(relation, "event_id", str))
        commands = field(field(offer, "content", dict), _CHOICES, dict) if offer.get("sender") == self._me else {}
        command = commands.get(field(relation, "key", str)[:1])  # without a skin tone
        if not (command and (offered := self._read(room, offer, names))):
            return []
        group = self._is_group(names, sender)
        return [Incoming(event["event_id"], offered.chat, sender, command, names.get(sender, ""), group, True)]

    async def _with_quotes(self, room: str, event: Json, message: Incoming, names: dict[str, str]) -> Incoming:
        """An event holds only the ids of what it replies to, and of its thread's first message."""
        relation = field(event["content"], "m.relates_to", dict)
        replied = not relation.get("is_falling_back") and field(relation, "m.in_reply_to", dict).get("event_id")
        first = message.chat.partition("/")[2]
        if not ((replied or first) and message.addressed and await self.port.welcomes(message.user)):
            return message
        quotes, files = [], list(message.files)
        for id in filter(None, dict.fromkeys([first, str(replied or "")])):
            source = await self._rooms.event(room, id)
            sender, said = source.get("sender", ""), source and self._read(room, source, names)
            shown = [said.text, *(f"(the file {file.name})" for file in said.files)] if said else []
            kind: Literal["reply", "thread"] = "reply" if id == replied else "thread"
            quotes.append(Quote(kind, "\n".join(shown), names.get(sender) or sender, sender == self._me))
            if said and id == replied and sender != self._me and not message.text.startswith(("!", "/")):
                files += said.files
        return replace(message, quotes=quotes, files=files)

    def _read(self, room: str, event: Json, names: dict[str, str]) -> Incoming | None:
        """Servers pass on whatever content a client sends, so nothing in it is sure to have its type."""
        content, sender = field(event, "content", dict), event["sender"]
        group, relation = self._is_group(names, sender), field(content, "m.relates_to", dict)
        if not content or relation.get("rel_type") == "m.replace":  # deleted, or an edit
            return None
        thread = field(relation, "event_id", str) if relation.get("rel_type") == "m.thread" else ""
        chat = f"{room}/{thread}" if EVENT_ID.fullmatch(thread) else room
        message = partial(Incoming, chat=chat, user=sender, name=names.get(sender, ""), group=group)
        kind, body = content.get("msgtype"), field(content, "body", str)
        mentioned = self._me in field(field(content, "m.mentions", dict), "user_ids", list)
        if "m.in_reply_to" in relation:
            body = re.sub(r"\A(> .*\n)+\n", "", body)  # older clients quote what they reply to
        name = f"|{re.escape(names[self._me])}(?=[:,]|\\s+[!/])" if names.get(self._me) else ""
        text, called = re.subn(rf"\A\s*({re.escape(self._me)}{name})[:,]?", "", body)
        message = partial(message, event["event_id"], mentioned=mentioned or bool(called), bot=kind == "m.notice")
        if kind in _FILES:
            title = field(content, "filename", str) or body
            media_type = field(field(content, "info", dict), "mimetype", str)
            source = f"{room} {event['event_id']}" if "file" in content else field(content, "url", str).lstrip("!")
            file = Attachment(title, None, source, media_type)
            return message(text="" if title == body else text.strip(), files=[file])
        if kind in ("m.text", "m.emote", "m.notice"):
            return message(text="\n".join([text.strip(), *_hidden_links(content)]))
        if kind == "m.location":
            return message(text=f"(a location: {field(content, 'geo_uri', str)}) {text}".strip())
        if event["type"] == "m.sticker":
            return message(text=f"(a sticker: {body})")
        return message(unreadable="I cannot read that kind of message. Send text or a file.")


def _hidden_links(content: Json) -> list[str]:
    """The addresses that only a message's HTML has. Those of matrix.to are mentions."""
    html = field(content, "formatted_body", str).rpartition("</mx-reply>")[2]
    links = [(unescape(url), unescape(words)) for url, words in _LINK.findall(html)]
    body = field(content, "body", str)
    return [f"({words}: {url})" for url, words in links if url not in body and not url.startswith("https://matrix.to/")]


def _content(text: Styled) -> Json:
    """A notice, which bots do not answer, with an empty list of mentions, so that no word in it pings."""
    formatted = {"format": "org.matrix.custom.html", "formatted_body": as_html(text)}
    return {"msgtype": "m.notice", "body": text.plain, "m.mentions": {}} | formatted
