"""Discord, over its gateway with discord.py."""

import asyncio
import io
import logging
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import aiohttp
import discord
from discord.gateway import DiscordWebSocket
from discord.http import Route
from yarl import URL

from swarm.config.bridges import Bridge
from swarm.core.errors import ConfigError, Refused, Unavailable
from swarm.core.files import File
from swarm.core.http import proxy_for
from swarm.daemon.services import cancel_all
from swarm.features.chat.platforms.base import Attachment, Choice, Incoming, NotSent, Platform, Port, Quote
from swarm.features.chat.styled import Style, Styled, utf16_length

log = logging.getLogger(__name__)

_URL, _GATEWAY = Route.BASE, DiscordWebSocket.DEFAULT_GATEWAY
_LONGEST_TEXT = 2000
# Discord resets the token of a bot that logs in 1,000 times in a day.
_LOGIN_SECONDS, _LOGIN_BURST = 90, 10
_CAUGHT_UP_CHATS, _CAUGHT_UP_MESSAGES = 50, 100
_MARKS = {"bold": "**", "italic": "*", "strike": "~~"}
_SPECIAL = re.compile(r"(https?://[^\s<>*`|\[\]]+)|([\\*_~`|<>\[\]#]|^ *-)", re.MULTILINE)

discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False


class _Client(discord.Client):
    def __init__(self, settings: Bridge) -> None:
        # The library has these once for the whole process.
        Route.BASE = settings.url or _URL
        DiscordWebSocket.DEFAULT_GATEWAY = URL(settings.gateway_url or _GATEWAY)
        intents = discord.Intents(guilds=True, messages=True)  # private messages and mentions need no privilege
        mentions, proxy = discord.AllowedMentions.none(), proxy_for(URL(Route.BASE))
        super().__init__(
            intents=intents, allowed_mentions=mentions, max_messages=None, proxy=str(proxy) if proxy else None
        )
        self.received: asyncio.Queue[discord.Message | discord.Interaction] = asyncio.Queue()
        self.gateway_connected = asyncio.Event()

    async def on_connect(self) -> None:
        self.gateway_connected.set()

    async def on_message(self, message: discord.Message) -> None:
        self.received.put_nowait(message)

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        self.received.put_nowait(interaction)

    async def before_identify_hook(self, shard_id: int | None, *, initial: bool = False) -> None:
        if not initial:  # a new adapter paces its login, and fetches what was missed
            raise Unavailable("Discord ended the session.")


class Discord(Platform):
    needs = ("token",)
    key_seconds = 120

    def __init__(self, settings: Bridge, port: Port) -> None:
        super().__init__(settings, port)
        self._client = _Client(settings)
        # `chats` has, by chat and the latest last, its newest message and whether it is a group.
        self._cursor: dict[str, Any] = {"logins": 0, "chats": {}}

    @classmethod
    async def probe(cls, settings: Bridge) -> str:
        with _logging_in():
            async with _Client(settings) as client:
                await client.login(settings.bot_token)  # not at the gateway, so it does not count as a login
                return str(client.user)

    async def listen(self) -> None:
        self._cursor = await self.port.cursor() or self._cursor
        tasks = []
        try:
            with _logging_in():
                async with self._client as client:
                    await client.login(self.token)
                    await self._pace_login()
                    tasks += [asyncio.create_task(client.connect()), asyncio.create_task(self._read_all())]
                    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                    done.pop().result()
        finally:
            await cancel_all(tasks)

    def fits(self, text: Styled) -> bool:
        return utf16_length(markup(text)) <= _LONGEST_TEXT

    async def send(self, chat: str, text: Styled, key: str) -> None:
        with _posting():
            await self._channel(chat).send(markup(text), nonce=key, suppress_embeds=True)

    async def offer(self, chat: str, text: Styled, key: str, choices: Sequence[Choice]) -> None:
        view = discord.ui.View(timeout=None)
        for each in choices:
            view.add_item(discord.ui.Button(label=each.label, custom_id=each.command))
        view.stop()  # or the library would keep it in memory
        with _posting():
            await self._channel(chat).send(markup(text), nonce=key, suppress_embeds=True, view=view)

    async def upload(self, chat: str, file: File, caption: str, key: str) -> None:
        with _posting():
            await self._channel(chat).send(
                caption or None, file=discord.File(io.BytesIO(file.data), file.name), nonce=key
            )

    async def typing(self, chat: str) -> None:
        await self._channel(chat).typing()

    async def acknowledge(self, chat: str, id: str) -> bool:
        await self._channel(chat).get_partial_message(int(id)).add_reaction("👀")
        return True

    async def show_progress(self, chat: str, text: str, id: str | None) -> str | None:
        if id is None:
            return str((await self._channel(chat).send(_escape(text), silent=True)).id)
        await self._channel(chat).get_partial_message(int(id)).edit(content=_escape(text))
        return id

    async def _pace_login(self) -> None:
        """The count is in the store, so that it holds for a daemon that crashes at every start."""
        paid_until = max(self._cursor["logins"], time.time()) + _LOGIN_SECONDS
        if (wait := paid_until - _LOGIN_BURST * _LOGIN_SECONDS - time.time()) > 0:
            log.warning("Waiting %.0f s before logging in to Discord again, which limits logins.", wait)
            await asyncio.sleep(wait)
        self._cursor["logins"] = paid_until
        await self.port.receive([], self._cursor)

    async def _read_all(self) -> None:
        await self._client.gateway_connected.wait()
        self.port.connected()
        for chat, (newest, group) in list(self._cursor["chats"].items()):  # the gateway repeats nothing after a login
            try:
                recent = [each async for each in self._channel(chat).history(limit=_CAUGHT_UP_MESSAGES)]
            except (discord.Forbidden, discord.NotFound):
                continue
            for message in reversed(recent):
                if message.id > newest:
                    await self._take(message, chat, group)
        while event := await self._client.received.get():
            if (channel := event.channel) is None:
                continue
            chat = f"{channel.parent_id}/{channel.id}" if isinstance(channel, discord.Thread) else str(channel.id)
            group = not isinstance(channel, discord.DMChannel)
            if isinstance(event, discord.Interaction):
                await self._pressed(event, chat, group)
            else:
                await self._take(event, chat, group)

    async def _pressed(self, press: discord.Interaction, chat: str, group: bool) -> None:
        if command := dict(press.data or {}).get("custom_id"):
            sender = press.user
            await self.port.receive(
                [Incoming(str(press.id), chat, str(sender.id), str(command), sender.display_name, group, True)]
            )
            with suppress(discord.HTTPException, aiohttp.ClientError, OSError):  # it only stops the button's spinner
                await press.response.defer()

    async def _take(self, message: discord.Message, chat: str, group: bool) -> None:
        incoming = self._read(message, chat, group)
        if message.is_system() or not incoming.addressed:
            return
        # A stranger adds no chat, but advances a known one's cursor, or pairing would fetch their message again.
        if chat not in self._cursor["chats"] and not await self.port.welcomes(incoming.user):
            await self.port.receive([incoming])
            return
        others = [each for each in self._cursor["chats"].items() if each[0] != chat]
        self._cursor["chats"] = dict([*others, (chat, [message.id, group])][-_CAUGHT_UP_CHATS:])
        await self.port.receive([incoming], self._cursor)

    def _read(self, message: discord.Message, chat: str, group: bool) -> Incoming:
        assert self._client.user
        me = self._client.user.id
        text, mentions = re.subn(rf"<@!?{me}>", "", message.content)
        quotes = [Quote("preview", shown) for embed in message.embeds if (shown := _embed(embed))]
        quotes += [
            Quote("forward", _words(each, each.content), at=each.created_at.timestamp())
            for each in message.message_snapshots
        ]
        files = _files(message) + [file for each in message.message_snapshots for file in _files(each)]
        replied = message.reference and message.reference.resolved
        if isinstance(replied, discord.Message) and not message.message_snapshots:
            is_own, words = replied.author.id == me, _words(replied, _with_names(replied, replied.content))
            quotes.insert(0, Quote("reply", words, replied.author.display_name, is_own))
            files += [] if is_own or text.strip().startswith("/") else _files(replied)
        return Incoming(
            id=str(message.id),
            chat=chat,
            user=str(message.author.id),
            text="\n".join([_with_names(message, text), *_objects(message)]).strip(),
            name=message.author.display_name,
            group=group,
            mentioned=bool(mentions) or any(user.id == me for user in message.mentions),
            bot=message.author.bot or message.author.id == me or message.webhook_id is not None,
            files=files,
            quotes=quotes,
        )

    def _channel(self, chat: str) -> discord.PartialMessageable:
        if not (id := chat.rpartition("/")[2]).isdecimal():
            raise Refused(f"A Discord channel's id is a number, not {id!r}.")
        return self._client.get_partial_messageable(int(id))


def _with_names(message: discord.Message, text: str) -> str:
    names = {str(user.id): user.display_name for user in message.mentions}
    return re.sub(r"<@!?(\d+)>", lambda found: f"@{names.get(found[1], found[1])}", text)


def _words(message: discord.Message | discord.MessageSnapshot, text: str) -> str:
    """All that a quoted message shows."""
    files = (f"(the file {file.filename})" for file in message.attachments)
    return "\n".join(filter(None, [text, *_objects(message), *map(_embed, message.embeds), *files]))


def _objects(message: discord.Message | discord.MessageSnapshot) -> Iterator[str]:
    yield from (f"(a sticker: {sticker.name})" for sticker in message.stickers)
    if poll := getattr(message, "poll", None):
        yield f"(a poll: {poll.question} Its options: {'; '.join(answer.text for answer in poll.answers)})"


def _embed(embed: discord.Embed) -> str:
    fields = (f"{field.name}: {field.value}" for field in embed.fields)
    return "\n".join(filter(None, [embed.author.name, embed.title, embed.description, *fields, embed.footer.text]))


def _files(message: discord.Message | discord.MessageSnapshot) -> list[Attachment]:
    return [Attachment(file.filename, file.size, file.url, file.content_type) for file in message.attachments]


@contextmanager
def _logging_in() -> Iterator[None]:
    try:
        yield
    except (discord.LoginFailure, discord.ConnectionClosed, discord.PrivilegedIntentsRequired) as error:
        raise ConfigError(f"Discord refuses this bot: {error} Mend that, then run `swarm reload`.") from None
    except (discord.HTTPException, aiohttp.ClientError, OSError) as error:
        raise Unavailable(f"Discord cannot be reached: {error}.") from None


@contextmanager
def _posting() -> Iterator[None]:
    try:
        yield
    except discord.HTTPException as error:
        kind = Unavailable if error.status >= 500 else NotSent if error.status in (401, 429) else Refused
        raise kind(f"Discord: {error}.") from None
    except (aiohttp.ClientError, OSError) as error:
        kind = NotSent if isinstance(error, aiohttp.ClientConnectorError) else Unavailable
        raise kind(f"Discord cannot be reached: {error}.") from None


def markup(text: Styled) -> str:
    return text.render(_escape, _wrap, lambda code: re.sub("`(?=`)", "`\u200b", code))


def _escape(text: str) -> str:
    return _SPECIAL.sub(lambda found: found[1] or f"{found[2][:-1]}\\{found[2][-1]}", text)


def _wrap(style: Style, inner: str) -> str:
    match style.kind:
        case "pre":
            return f"```{style.detail}\n{inner}\n```"
        case "code":
            return f"`` {inner} ``" if "`" in inner else f"`{inner}`"
        case "quote":
            return "\n".join(f"> {line}" if line else "" for line in inner.split("\n"))
        case "link" if style.detail.lower().startswith("mailto:"):  # Discord links only to the web
            return inner if inner == _escape(style.detail[7:]) else f"{inner} ({_escape(style.detail[7:])})"
        case "link":
            return f"<{inner}>" if inner == style.detail else f"[{inner}](<{style.detail}>)"
    words = inner.strip()  # a mark beside a space would show as itself
    return inner.replace(words, _MARKS[style.kind] + words + _MARKS[style.kind], 1) if words else inner
