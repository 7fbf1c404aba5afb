"""Telegram, by long polling with python-telegram-bot."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Any

import httpx
from telegram import (
    Bot,
    CallbackQuery,
    ExternalReplyInfo,
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    LinkPreviewOptions,
    Message,
    MessageOrigin,
)
from telegram import error as errors
from telegram.request import HTTPXRequest

from swarm.config.bridges import Bridge
from swarm.core.errors import Refused, Unavailable
from swarm.core.files import File
from swarm.features.chat.platforms.base import Attachment, Choice, Incoming, NotSent, Platform, Port, Quote, download
from swarm.features.chat.styled import Styled, escape_html, utf16_length, wrap_html

_URL = "https://api.telegram.org"
_POLL_SECONDS = 25
_LONGEST_TEXT, _LARGEST_REQUEST = 4096, 32_768
_LARGEST_PHOTO = 10_000_000
_UPLOAD_SECONDS = 300
_FILES = {
    "document": "file",
    "photo": "photo.jpg",
    "audio": "audio.mp3",
    "voice": "voice.ogg",
    "video": "video.mp4",
    "video_note": "video.mp4",
}
_UPDATES = ("message", "callback_query")
_UNREADABLE = ("story", "game")
_MENTION = re.compile(r"(\bhttps?://(?:[a-z0-9-]{1,63}\.)+[a-z]{2,20}/[\w./@%~+=&?#-]*)|(?<![A-Za-z0-9])@(?=\w|$)")
_BEFORE_SENDING = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_BAD_TOKEN = "Telegram does not accept the token. @BotFather gives a new one."


class Telegram(Platform):
    needs = ("token",)

    def __init__(self, settings: Bridge, port: Port) -> None:
        super().__init__(settings, port)
        self._bot = _bot(settings)

    @classmethod
    async def probe(cls, settings: Bridge) -> str:
        async with _logged_in(bot := _bot(settings)):
            return bot.name

    async def listen(self) -> None:
        async with _logged_in(self._bot):
            self.port.connected()
            await self._poll()

    async def _poll(self) -> None:
        # An offset confirms all below it, and after a quiet week ids start anew. So one is used once, and never kept:
        # Telegram itself repeats what a crash left unconfirmed.
        offset = None
        while True:
            try:
                updates = await self._bot.get_updates(offset, timeout=_POLL_SECONDS, allowed_updates=_UPDATES)
            except errors.RetryAfter as error:
                await asyncio.sleep(_seconds(error))
                continue
            await self.port.receive([found for each in updates if each.message and (found := self._read(each.message))])
            for press in (each.callback_query for each in updates if each.callback_query):
                await self._pressed(press)
            offset = updates[-1].update_id + 1 if updates else None

    async def _pressed(self, press: CallbackQuery) -> None:
        if (message := press.message) and press.data:
            topic = f"/{message.message_thread_id}" if isinstance(message, Message) and message.is_topic_message else ""
            id, chat, sender = f"{self._bot.id}:press:{press.id}", f"{message.chat.id}{topic}", press.from_user
            group = message.chat.type != "private"
            await self.port.receive([Incoming(id, chat, str(sender.id), press.data, sender.full_name, group, True)])
        with suppress(errors.TelegramError):  # it only stops the button's spinner
            await self._bot.answer_callback_query(press.id)

    def fits(self, text: Styled) -> bool:
        return (
            utf16_length(_without_pings(text.plain)) <= _LONGEST_TEXT and len(_html(text).encode()) <= _LARGEST_REQUEST
        )

    async def send(self, chat: str, text: Styled, key: str) -> None:
        await self.offer(chat, text, key, ())

    async def offer(self, chat: str, text: Styled, key: str, choices: Sequence[Choice]) -> None:
        buttons = [InlineKeyboardButton(each.label, callback_data=each.command) for each in choices]
        post = partial(self._bot.send_message, **_address(chat), link_preview_options=LinkPreviewOptions(True))
        post = partial(post, reply_markup=InlineKeyboardMarkup([buttons]) if buttons else None)
        try:
            try:
                await post(text=_html(text), parse_mode="HTML")
            except errors.BadRequest as error:
                if not re.search("entit|url", error.message, re.IGNORECASE):
                    raise
                await post(text=_without_pings(text.plain))
        except errors.ChatMigrated as error:
            await self.offer(str(error.new_chat_id), text, key, choices)
        except errors.TelegramError as error:
            raise _failure(error) from None

    async def upload(self, chat: str, file: File, caption: str, key: str) -> None:
        how: dict[str, Any] = _address(chat) | {
            "filename": file.name,
            "caption": caption or None,
            "write_timeout": _UPLOAD_SECONDS,
        }
        try:
            if file.media_type in ("image/jpeg", "image/png") and len(file.data) <= _LARGEST_PHOTO:
                with suppress(errors.BadRequest):  # too long or too wide for a photo
                    await self._bot.send_photo(photo=file.data, **how)
                    return
            await self._bot.send_document(document=file.data, **how)
        except errors.ChatMigrated as error:
            await self.upload(str(error.new_chat_id), file, caption, key)
        except errors.TelegramError as error:
            raise (
                Refused("it is too large for Telegram.") if "Too Large" in error.message else _failure(error)
            ) from None

    async def fetch(self, source: str, most: int) -> bytes:
        return await download(str((await self._bot.get_file(source)).file_path), most)

    async def typing(self, chat: str) -> None:
        await self._bot.send_chat_action(**_address(chat), action="typing")

    async def acknowledge(self, chat: str, id: str) -> bool:
        return await self._bot.set_message_reaction(chat.partition("/")[0], int(id.rpartition(":")[2]), "👀")

    async def show_progress(self, chat: str, text: str, id: str | None) -> str | None:
        if id is None:
            return str((await self._bot.send_message(**_address(chat), text=text, disable_notification=True)).id)
        await self._bot.edit_message_text(text, chat.partition("/")[0], int(id))
        return id

    def _read(self, message: Message) -> Incoming | None:
        text, files = _words(message), _files(message)
        unreadable = next((kind for kind in _UNREADABLE if getattr(message, kind)), None)
        if not ((sender := message.from_user) and (text or files or unreadable)):
            return None
        replied = message.reply_to_message
        replied = None if replied and replied.forum_topic_created else replied  # a topic's messages all reply to that
        quotes = self._replied(message, replied)
        if origin := message.forward_origin:
            text, quotes = "", [*quotes, Quote("forward", text, _author(origin), at=origin.date.timestamp())]
        # Also as in /status@bot, but not as in an e-mail address.
        text, mentions = re.subn(rf"(?i)(^/\w+|(?<!\w))@{self._bot.username}\b", r"\1", text)
        if replied and not (text.startswith("/") or quotes[0].own):
            files += _files(replied)
        return Incoming(
            id=f"{self._bot.id}:{message.chat_id}:{message.message_id}",
            chat=f"{message.chat_id}/{message.message_thread_id}" if message.is_topic_message else str(message.chat_id),
            user=str(sender.id),
            text=text.strip(),
            name=sender.full_name,
            group=message.chat.type != "private",
            mentioned=bool(mentions) or any(each.own for each in quotes),
            bot=sender.is_bot,
            files=files,
            unreadable=unreadable and f"I cannot read a {unreadable}. Send text or a file.",
            quotes=quotes,
        )

    def _replied(self, message: Message, replied: Message | None) -> list[Quote]:
        """What a message replies to, here or in another chat. The user may have picked a part of it."""
        part = message.quote.text if message.quote else ""
        if elsewhere := message.external_reply:
            return [Quote("reply", part or "\n".join(_objects(elsewhere)), _author(elsewhere.origin))]
        if not replied:
            return []
        sender = replied.from_user
        author = _author(replied.forward_origin) if replied.forward_origin else sender.full_name if sender else ""
        text = part or _words(replied) or "\n".join(f"(the file {file.name})" for file in _files(replied))
        return [Quote("reply", text, author, own=bool(sender and sender.id == self._bot.id))]


def _words(message: Message) -> str:
    """A message's text, with the addresses behind its links, and what else it shows."""
    links = {}
    with suppress(UnicodeError):  # half a character must not hold up the poll
        links = message.parse_entities(["text_link"]) | message.parse_caption_entities(["text_link"])
    lines = [message.text or message.caption or "", *(f"({words}: {link.url})" for link, words in links.items())]
    return "\n".join(filter(None, [*lines, *_objects(message)]))


def _objects(message: Message | ExternalReplyInfo) -> Iterator[str]:
    if venue := message.venue:
        yield f"(a place: {venue.title}, {venue.address})"
    if place := message.location:
        yield f"(a location: latitude {place.latitude}, longitude {place.longitude})"
    if contact := message.contact:
        yield f"(a contact: {' '.join(filter(None, [contact.first_name, contact.last_name]))}, {contact.phone_number})"
    if poll := message.poll:
        yield f"(a poll: {poll.question} Its options: {'; '.join(option.text for option in poll.options)})"
    if sticker := message.sticker:
        yield f"(a sticker: {sticker.emoji or 'a picture'})"
    if dice := message.dice:
        yield f"(a throw of {dice.emoji}: {dice.value})"


def _author(origin: MessageOrigin) -> str:
    for field in ("sender_user", "sender_chat", "chat"):
        if sender := getattr(origin, field, None):
            return str(getattr(sender, "title", None) or sender.full_name)
    return str(getattr(origin, "sender_user_name", ""))


def _files(message: Message) -> list[Attachment]:
    for kind, name in _FILES.items():
        if found := getattr(message, kind):
            file = found[-1] if kind == "photo" else found  # the largest of its sizes
            name, media_type = getattr(file, "file_name", None) or name, getattr(file, "mime_type", None)
            return [Attachment(name, file.file_size, file.file_id, media_type)]
    return []


def _bot(settings: Bridge) -> Bot:
    url = settings.url or _URL
    return Bot(settings.bot_token, f"{url}/bot", f"{url}/file/bot", HTTPXRequest(read_timeout=30))


@asynccontextmanager
async def _logged_in(bot: Bot) -> AsyncIterator[None]:
    try:
        async with bot:
            yield
    except errors.InvalidToken:
        raise Unavailable(_BAD_TOKEN) from None
    except errors.Conflict:
        raise Unavailable("Another program polls with this token, or the bot has a webhook. End that.") from None
    except errors.TelegramError as error:
        raise Unavailable(f"Telegram: {error}.") from None


def _address(chat: str) -> dict[str, Any]:
    id, _, thread = chat.partition("/")
    if thread and not thread.isdecimal():
        raise Refused(f"A Telegram topic is a number, not {thread!r}.")
    return {"chat_id": id, "message_thread_id": int(thread) if thread else None}


def _html(text: Styled) -> str:
    return text.render(lambda words: escape_html(_without_pings(words)), wrap_html, escape_html)


def _without_pings(text: str) -> str:
    """Telegram pings any @name outside code and addresses, whatever the markup. An invisible joiner stops that."""
    return _MENTION.sub(lambda found: found[1] or "@\u2060", text)


def _seconds(error: errors.RetryAfter) -> float:
    wait = error.retry_after
    return wait.total_seconds() if isinstance(wait, timedelta) else wait


def _failure(error: errors.TelegramError) -> Exception:
    match error:
        case errors.RetryAfter():
            return NotSent("Telegram asks to slow down.", _seconds(error))
        case errors.InvalidToken():
            return NotSent(_BAD_TOKEN)
        case errors.BadRequest() | errors.Forbidden():
            return Refused(f"Telegram: {error}.")
    return (NotSent if isinstance(error.__cause__, _BEFORE_SENDING) else Unavailable)(f"Telegram: {error}.")
