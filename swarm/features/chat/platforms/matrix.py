"""Matrix, by syncing with matrix-nio. Rooms with end-to-end encryption are told that they cannot be read."""

import io
import json
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from html import unescape
from typing import Any, Literal
from urllib.parse import quote

import aiohttp
import nio

from swarm.config.bridges import Bridge
from swarm.core.errors import Refused, SwarmError, Unavailable
from swarm.core.files import File, is_image
from swarm.core.task import new_id
from swarm.core.text import Json
from swarm.features.chat.platforms.base import Attachment, Choice, Incoming, NotSent, Platform, Port, Quote, download
from swarm.features.chat.styled import Styled, escape_html, wrap_html

log = logging.getLogger(__name__)


_POLL_MILLISECONDS = 25_000
_LARGEST_CONTENT = 40_000  # an event may have 65,536 bytes, with what the server adds
_PAGE, _MOST_PAGES = 50, 100
_MESSAGE_TYPES = ("m.room.message", "m.room.encrypted", "m.sticker", "m.reaction")
_CHOICES = "swarm.choices"  # in a message's content: by reaction, the command that it stands for
_EVENTS = {"types": [*_MESSAGE_TYPES, "m.room.member"], "limit": _PAGE}
_NONE = {"not_types": ["*"]}
_FILTER = {
    "presence": _NONE,
    "account_data": _NONE,
    "room": {"timeline": _EVENTS, "ephemeral": _NONE, "account_data": _NONE, "state": {"lazy_load_members": True}},
}
_EVENT_ID = re.compile(r"\$[!-~]{1,100}")
_LINK = re.compile(r"""<a\s[^<>]{0,200}?href=["'](https?://[^"'<>]+)["'][^<>]{0,200}>([^<]*)""")
_FILES = ("m.file", "m.image", "m.audio", "m.video")
_ENCRYPTED = "I cannot read encrypted messages. Please invite me to a room that has encryption turned off."


class Matrix(Platform):
    needs = ("url", "token")
    prefix = "!"  # clients keep messages that start with / for themselves
    key_seconds = 3600

    def __init__(self, settings: Bridge, port: Port) -> None:
        super().__init__(settings, port)
        self._client = _client(settings)
        self._me = ""

    @classmethod
    async def probe(cls, settings: Bridge) -> str:
        client = _client(settings)
        try:
            return str((await _ask(client.whoami())).user_id)
        finally:
            await client.close()

    async def listen(self) -> None:
        try:
            self._client.user_id = self._me = (await _ask(self._client.whoami(), Unavailable)).user_id
            known = await self.port.cursor() or {}
            since = known.get(self._me)
            while True:
                since = await self._sync(since)
                self.port.connected()
        finally:
            await self._client.close()

    async def _sync(self, since: str | None) -> str:
        wait = _POLL_MILLISECONDS if since and self._client.next_batch else 0
        sync = await _ask(self._client.sync(wait, _FILTER, since), Unavailable)
        for room, invitation in sync.rooms.invite.items():
            await self._handle_invite(room, invitation.invite_state)
        messages = []
        for room, update in sync.rooms.join.items() if since else ():  # only the very first sync is mere history
            messages += await self._messages(room, await self._events(room, update.timeline, since))
        if messages or sync.next_batch != since:
            await self.port.receive(messages, {self._me: sync.next_batch})
        return str(sync.next_batch)

    def fits(self, text: Styled) -> bool:
        return len(json.dumps(_content(text))) <= _LARGEST_CONTENT

    async def send(self, chat: str, text: Styled, key: str) -> None:
        await self._post(chat, _content(text), key)

    async def offer(self, chat: str, text: Styled, key: str, choices: Sequence[Choice]) -> None:
        commands = {each.emoji: each.command for each in choices if each.emoji}
        id = await self._post(chat, _content(text) | {_CHOICES: commands}, key)
        for number, emoji in enumerate(commands):  # so that one tap is enough
            content = {"m.relates_to": {"rel_type": "m.annotation", "event_id": id, "key": emoji}}
            with suppress(SwarmError):
                await _ask(
                    self._client.room_send(chat.partition("/")[0], "m.reaction", content, tx_id=f"{key}-{number}")
                )

    async def upload(self, chat: str, file: File, caption: str, key: str) -> None:
        media_type, size = file.media_type or "", len(file.data)

        async def store() -> Any:
            return (await self._client.upload(io.BytesIO(file.data), media_type, file.name, filesize=size))[0]

        kind = media_type.partition("/")[0]
        content = {
            "msgtype": f"m.{kind}" if is_image(media_type) or kind in ("audio", "video") else "m.file",
            "body": caption or file.name,
            "filename": file.name,
            "url": (await _ask(store())).content_uri,
            "info": {"mimetype": media_type, "size": size},
            "m.mentions": {},
        }
        await self._post(chat, content, key)

    async def _post(self, chat: str, content: Json, key: str) -> str:
        room, _, thread = chat.partition("/")
        if thread:
            fallback = {"is_falling_back": True, "m.in_reply_to": {"event_id": thread}}
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": thread} | fallback
        sent = await _ask(self._client.room_send(room, "m.room.message", content, tx_id=key))
        with suppress(SwarmError):
            await _ask(self._client.room_typing(room, False))
        return str(sent.event_id)

    async def acknowledge(self, chat: str, id: str) -> bool:
        content = {"m.relates_to": {"rel_type": "m.annotation", "event_id": id, "key": "👀"}}
        await _ask(
            self._client.room_send(chat.partition("/")[0], "m.reaction", content, tx_id=f"seen{quote(id, safe='')}")
        )
        return True

    async def show_progress(self, chat: str, text: str, id: str | None) -> str | None:
        content = _content(Styled.of(text))
        if id is None:
            return await self._post(chat, content, new_id())
        edit = {"m.new_content": content, "m.relates_to": {"rel_type": "m.replace", "event_id": id}}
        await _ask(self._client.room_send(chat.partition("/")[0], "m.room.message", content | edit))
        return id

    async def fetch(self, source: str, most: int) -> bytes:
        if not (found := re.fullmatch(r"mxc://([\w\[][\w.:\[\]-]*)/([\w-]+)", source)):
            raise Refused("it is encrypted, or not on a Matrix server.")
        url = f"{self.settings.url}/_matrix/client/v1/media/download/{quote(found[1])}/{quote(found[2])}"
        return await download(url, most, {"Authorization": f"Bearer {self.token}"})

    async def typing(self, chat: str) -> None:
        await self._client.room_typing(chat.partition("/")[0], True, 6000)

    async def _handle_invite(self, room: str, state: list[Any]) -> None:
        """Join for a user who is let in, or for a stranger who invites to a direct chat and may pair."""
        for event in state:
            if getattr(event, "state_key", None) == self._me and (
                await self.port.welcomes(event.sender) or (self.settings.pairing and event.content.get("is_direct"))
            ):
                try:
                    await _ask(self._client.join(room))
                except SwarmError as error:  # a room whose server is gone must not hold up all the others
                    log.warning("Could not join %s: %s Invite the bot again.", room, error)

    async def _events(self, room: str, timeline: Any, since: str | None) -> list[Json]:
        """A room's new events, with those that the sync left out, and none from before the bot's invitation."""
        events, start = [event.source for event in timeline.events], timeline.limited and timeline.prev_batch
        for _ in range(_MOST_PAGES):
            if not start:
                break
            try:
                page = await _ask(self._client.room_messages(room, start, since, limit=_PAGE, message_filter=_EVENTS))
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
            members = (await _ask(self._client.joined_members(room))).members
        except Refused:
            return []
        names = {member.user_id: member.display_name or "" for member in members}
        messages = []
        for event in sent:
            if event["type"] == "m.reaction":
                messages += await self._picked(room, event, names)
            elif message := self._read(room, event, names):
                messages.append(await self._with_quotes(room, event, message, names))
        return messages

    async def _picked(self, room: str, event: Json, names: dict[str, str]) -> list[Incoming]:
        """The command that a reaction stands for, if it is to a message of the bot's that offers it."""
        relation, sender = _field(_field(event, "content", dict), "m.relates_to", dict), event["sender"]
        if not await self.port.welcomes(sender):
            return []
        offer = await self._event(room, _field(relation, "event_id", str))
        commands = _field(offer["content"], _CHOICES, dict) if offer.get("sender") == self._me else {}
        command = commands.get(_field(relation, "key", str)[:1])  # without a skin tone
        if not (command and (offered := self._read(room, offer, names))):
            return []
        group = bool(names.keys() - {self._me, sender})
        return [Incoming(event["event_id"], offered.chat, sender, command, names.get(sender, ""), group, True)]

    async def _with_quotes(self, room: str, event: Json, message: Incoming, names: dict[str, str]) -> Incoming:
        """An event holds only the ids of what it replies to, and of its thread's first message."""
        relation = _field(event["content"], "m.relates_to", dict)
        replied = not relation.get("is_falling_back") and _field(relation, "m.in_reply_to", dict).get("event_id")
        first = message.chat.partition("/")[2]
        if not ((replied or first) and message.addressed and await self.port.welcomes(message.user)):
            return message
        quotes, files = [], list(message.files)
        for id in filter(None, dict.fromkeys([first, str(replied or "")])):
            source = await self._event(room, id)
            sender, said = source.get("sender", ""), source and self._read(room, source, names)
            shown = [said.text, *(f"(the file {file.name})" for file in said.files)] if said else []
            kind: Literal["reply", "thread"] = "reply" if id == replied else "thread"
            quotes.append(Quote(kind, "\n".join(shown), names.get(sender) or sender, sender == self._me))
            if said and id == replied and sender != self._me and not message.text.startswith(("!", "/")):
                files += said.files
        return replace(message, quotes=quotes, files=files)

    async def _event(self, room: str, id: str) -> Json:
        """Nothing, if it is from before the bot could read the room, or was never there."""
        with suppress(Refused):
            if _EVENT_ID.fullmatch(id):
                return dict((await _ask(self._client.room_get_event(room, id))).event.source)
        return {}

    def _read(self, room: str, event: Json, names: dict[str, str]) -> Incoming | None:
        """Servers pass on whatever content a client sends, so nothing in it is sure to have its type."""
        content, sender = _field(event, "content", dict), event["sender"]
        group, relation = bool(names.keys() - {self._me, sender}), _field(content, "m.relates_to", dict)
        if not content or relation.get("rel_type") == "m.replace":  # deleted, or an edit
            return None
        thread = _field(relation, "event_id", str) if relation.get("rel_type") == "m.thread" else ""
        chat = f"{room}/{thread}" if _EVENT_ID.fullmatch(thread) else room
        message = partial(Incoming, chat=chat, user=sender, name=names.get(sender, ""), group=group)
        if event["type"] == "m.room.encrypted":  # a mention would not show, so a group is told once
            return message(f"encrypted:{room}" if group else event["event_id"], mentioned=True, unreadable=_ENCRYPTED)
        kind, body = content.get("msgtype"), _field(content, "body", str)
        mentioned = self._me in _field(_field(content, "m.mentions", dict), "user_ids", list)
        if "m.in_reply_to" in relation:
            body = re.sub(r"\A(> .*\n)+\n", "", body)  # older clients quote what they reply to
        name = f"|{re.escape(names[self._me])}(?=[:,]|\\s+[!/])" if names.get(self._me) else ""
        text, called = re.subn(rf"\A\s*({re.escape(self._me)}{name})[:,]?", "", body)
        message = partial(message, event["event_id"], mentioned=mentioned or bool(called), bot=kind == "m.notice")
        if kind in _FILES:
            title = _field(content, "filename", str) or body
            media_type = _field(_field(content, "info", dict), "mimetype", str)
            file = Attachment(title, None, _field(content, "url", str), media_type)
            return message(text="" if title == body else text.strip(), files=[file])
        if kind in ("m.text", "m.emote", "m.notice"):
            return message(text="\n".join([text.strip(), *_hidden_links(content)]))
        if kind == "m.location":
            return message(text=f"(a location: {_field(content, 'geo_uri', str)}) {text}".strip())
        if event["type"] == "m.sticker":
            return message(text=f"(a sticker: {body})")
        return message(unreadable="I cannot read that kind of message. Send text or a file.")


def _client(settings: Bridge) -> Any:
    config = nio.AsyncClientConfig(max_limit_exceeded=0, max_timeouts=0, encryption_enabled=False)
    client = nio.AsyncClient(settings.url, config=config)
    client.access_token = settings.bot_token
    return client


def _field(content: Json, name: str, kind: type) -> Any:
    return value if isinstance(value := content.get(name), kind) else kind()


def _hidden_links(content: Json) -> list[str]:
    """The addresses that only a message's HTML has. Those of matrix.to are mentions."""
    html = _field(content, "formatted_body", str).rpartition("</mx-reply>")[2]
    links = [(unescape(url), unescape(words)) for url, words in _LINK.findall(html)]
    body = _field(content, "body", str)
    return [f"({words}: {url})" for url, words in links if url not in body and not url.startswith("https://matrix.to/")]


def _content(text: Styled) -> Json:
    """A notice, which bots do not answer, with an empty list of mentions, so that no word in it pings."""
    html = text.render(lambda words: escape_html(words).replace("\n", "<br>"), wrap_html, escape_html)
    formatted = {"format": "org.matrix.custom.html", "formatted_body": html}
    return {"msgtype": "m.notice", "body": text.plain, "m.mentions": {}} | formatted


async def _ask(request: Any, refusal: type[SwarmError] = Refused) -> Any:
    """The response, which the library gives for failures too, or an error by its kind."""
    try:
        response = await request
    except (aiohttp.ClientError, TimeoutError) as error:
        kind = NotSent if isinstance(error, aiohttp.ClientConnectorError) else Unavailable
        raise kind(f"The homeserver cannot be reached: {str(error) or 'no answer'}.") from None
    if not isinstance(response, nio.ErrorResponse):
        return response
    http = response.transport_response
    said = f"The homeserver answers {http.status} {response.status_code or ''}: {response.message.rstrip('.')}."
    if http.status == 429:
        header = http.headers.get("Retry-After", "")
        raise NotSent(said, float(header) if header.isdecimal() else (response.retry_after_ms or 5000) / 1000)
    if http.status == 401:
        raise NotSent(f"{said} Check `token`.")
    is_final = http.status == 413 or (400 <= http.status < 500 and response.status_code)  # a proxy gives no code
    raise (refusal if is_final else Unavailable)(said)
