"""Slack, in Socket Mode with slack_sdk."""

import asyncio
import html
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from urllib.parse import urlsplit

import aiohttp
from slack_sdk.errors import SlackApiError, SlackRequestError
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.async_client import AsyncBaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.web.async_client import AsyncWebClient

from swarm.config.bridges import Bridge
from swarm.core.errors import Refused, Unavailable
from swarm.core.files import File
from swarm.core.text import Json
from swarm.features.chat.platforms.base import Attachment, Choice, Incoming, NotSent, Platform, Port, Quote, download
from swarm.features.chat.styled import Styled, Styles, escape_html, utf16_length

_URL = "https://slack.com/api"
_LONGEST_TEXT = 3000
_CHECK_SECONDS = 30
_REMEMBERED = 1000
_TYPING_REACTION = "eyes"  # bots have no typing indicator, so this reaction stands for one
_TAKEN_REACTION = "writing_hand"
_THREAD_SECONDS = 2  # an event must be acknowledged within three
# The other subtypes are edits, joins and the like.
_MESSAGE_SUBTYPES = (None, "file_share", "thread_broadcast", "me_message")
_AUTH_ERRORS = ("invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive", "missing_scope")
_RETRYABLE = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
_CONTAINERS = {"pre": "rich_text_preformatted", "quote": "rich_text_quote"}


class Slack(Platform):
    needs = ("token", "app_token")
    prefix = "!"  # Slack keeps messages that start with / for itself

    def __init__(self, settings: Bridge, port: Port) -> None:
        super().__init__(settings, port)
        self._url = settings.url or _URL
        # By default the library repeats a request whose connection broke, which could post twice.
        self._web = AsyncWebClient(self.token, f"{self._url}/", retry_handlers=[])
        self._me = ""
        self._latest: dict[str, str] = {}  # by chat, the message that awaits an answer
        self._marked: dict[str, str] = {}  # by chat, the message that bears the reaction

    @classmethod
    async def probe(cls, settings: Bridge) -> str:
        assert settings.app_token
        web = AsyncWebClient(settings.bot_token, f"{settings.url or _URL}/")
        with _logging_in():
            await web.apps_connections_open(app_token=settings.app_token.get_secret_value())
            return str((await web.auth_test())["user"])

    async def listen(self) -> None:
        assert self.settings.app_token
        socket = SocketModeClient(self.settings.app_token.get_secret_value(), web_client=self._web)
        socket.socket_mode_request_listeners.append(self._on_envelope)
        try:
            with _logging_in():
                self._me = (await self._web.auth_test())["user_id"]
                socket.wss_uri = await socket.issue_new_wss_url()  # `connect` would try a bad token for ever
                async with asyncio.timeout(_CHECK_SECONDS):
                    await socket.connect()  # type: ignore[no-untyped-call]
            self.port.connected()
            await _wait_until_lost(socket)
        finally:
            await socket.close()  # type: ignore[no-untyped-call]

    def fits(self, text: Styled) -> bool:
        return utf16_length(escape_html(text.plain)) <= _LONGEST_TEXT

    async def send(self, chat: str, text: Styled, key: str) -> None:
        await self.offer(chat, text, key, ())

    async def offer(self, chat: str, text: Styled, key: str, choices: Sequence[Choice]) -> None:
        channel, _, thread = chat.partition("/")
        post = partial(self._web.chat_postMessage, channel=channel, thread_ts=thread or None, mrkdwn=False)
        post = partial(post, text=escape_html(text.plain), parse="none", unfurl_links=False, unfurl_media=False)
        with _posting():
            try:
                await post(blocks=[_rich_text(text), *([_buttons(choices)] if choices else [])])
            except SlackApiError as error:
                if "blocks" not in _code(error):
                    raise
                await post()
        await self._stop_typing(chat)

    async def upload(self, chat: str, file: File, caption: str, key: str) -> None:
        channel, _, thread = chat.partition("/")
        with _posting():
            try:
                await self._web.files_upload_v2(
                    file=file.data,
                    filename=file.name,
                    channel=channel,
                    thread_ts=thread or None,
                    initial_comment=caption or None,
                )
            except SlackApiError as error:
                if _code(error) == "missing_scope":  # to wait for that would hold up the text that follows
                    raise Refused("the Slack app lacks the scope files:write.") from None
                raise
            except SlackRequestError:
                raise NotSent("Slack did not take the file's content.") from None
        await self._stop_typing(chat)

    async def _stop_typing(self, chat: str) -> None:
        self._latest.pop(chat, None)
        if message := self._marked.pop(chat, None):
            with suppress(SlackApiError, aiohttp.ClientError, TimeoutError):
                await self._web.reactions_remove(
                    channel=chat.partition("/")[0], timestamp=message, name=_TYPING_REACTION
                )

    async def fetch(self, source: str, most: int) -> bytes:
        api, place = urlsplit(self._url), urlsplit(source)
        if place.scheme != api.scheme or not f".{place.netloc}".endswith(f".{api.netloc}"):
            raise Refused("it is not kept on Slack. Upload the file itself.")  # the token must go nowhere else
        return await download(source, most, {"Authorization": f"Bearer {self.token}"})

    async def typing(self, chat: str) -> None:
        if chat not in self._marked and (message := self._latest.pop(chat, None)):
            self._marked[chat] = message
            await self._web.reactions_add(channel=chat.partition("/")[0], timestamp=message, name=_TYPING_REACTION)

    async def acknowledge(self, chat: str, id: str) -> bool:
        channel, _, message = id.partition(":")
        await self._web.reactions_add(channel=channel, timestamp=message, name=_TAKEN_REACTION)
        return True

    async def show_progress(self, chat: str, text: str, id: str | None) -> str | None:
        channel, _, thread = chat.partition("/")
        line: Json = {"channel": channel, "text": escape_html(text), "blocks": [_rich_text(Styled.of(text))]}
        if id is None:
            return str((await self._web.chat_postMessage(**line, thread_ts=thread or None))["ts"])
        await self._web.chat_update(**line, ts=id)
        return id

    async def _on_envelope(self, socket: AsyncBaseSocketModeClient, request: SocketModeRequest) -> None:
        event = request.payload.get("event", {}) if request.type == "events_api" else {}
        is_message = event.get("type") in ("message", "app_mention") and event.get("subtype") in _MESSAGE_SUBTYPES
        if is_message and "user" in event and "edited" not in event:  # an edit mentions the app anew
            message = self._read(event)
            if message.addressed:
                self._remember(message.chat, event["ts"])
                if "thread_ts" in event and await self.port.welcomes(message.user):
                    message = replace(message, quotes=[*await self._thread(event, message.group), *message.quotes])
            await self.port.receive([message])
        elif request.type == "interactive" and request.payload.get("type") == "block_actions":
            await self.port.receive(_presses(request.payload))
        await socket.send_socket_mode_response({"envelope_id": request.envelope_id})

    async def _thread(self, event: Json, is_group: bool) -> list[Quote]:
        """How a thread began, and what people have said in it without the bot since that last spoke."""
        try:
            async with asyncio.timeout(_THREAD_SECONDS):
                page = await self._web.conversations_replies(
                    channel=event["channel"], ts=event["thread_ts"], latest=event["ts"], limit=200
                )
        except (SlackApiError, aiohttp.ClientError, TimeoutError):  # the app may lack the scope for history
            return [Quote("thread", "")]
        quotes: list[Quote] = []
        for each in page["messages"]:
            is_own, is_first = each.get("user") == self._me, each["ts"] == event["thread_ts"]
            was_taken = f"<@{self._me}" in each.get("text", "") if is_group else not is_first
            text = "\n".join([_plain(each.get("text", "")), *map(_shown, each.get("attachments", ()))])
            if is_own and not is_first:
                quotes = [quote for quote in quotes if quote.kind == "thread"]
            elif not was_taken and each["ts"] != event["ts"]:
                quotes.append(
                    Quote("thread" if is_first else "reply", text, _name(each) or each.get("user", ""), is_own)
                )
        return quotes

    def _remember(self, chat: str, message: str) -> None:
        self._latest[chat] = message
        if len(self._latest) > _REMEMBERED:  # strangers' messages get no answer that would clear them
            del self._latest[next(iter(self._latest))]

    def _read(self, event: Json) -> Incoming:
        channel, private = event["channel"], event.get("channel_type") == "im" or event["channel"].startswith("D")
        thread = event.get("thread_ts") or (None if private else event["ts"])
        text, mentions = re.subn(rf"<@{self._me}(\|[^>]*)?>", "", event.get("text") or "")
        attached = event.get("attachments", ())
        shared = [each for each in attached if each.get("is_share") or each.get("is_msg_unfurl")]
        quotes = [Quote("forward", _shown(each), each.get("author_name", ""), at=_sent_at(each)) for each in shared]
        quotes += [Quote("preview", shown) for each in attached if each not in shared and (shown := _shown(each))]
        return Incoming(
            id=f"{channel}:{event['ts']}",  # one message can come as `message`, as `app_mention` and as retries
            chat=f"{channel}/{thread}" if thread else channel,
            user=event["user"],
            text=_plain(text),
            name=_name(event),
            group=not private,
            mentioned=bool(mentions),
            bot=bool(event.get("bot_id")) or event["user"] == self._me,
            files=[_attachment(file) for each in (event, *shared) for file in each.get("files", ())],
            quotes=quotes,
        )


@contextmanager
def _logging_in() -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        raise Unavailable(f"Slack answers {_code(error)}. Check `token` and `app_token`.") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Unavailable(f"Slack cannot be reached: {str(error) or 'no answer'}.") from None


@contextmanager
def _posting() -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        raise _failure(error) from None
    except (aiohttp.ClientError, TimeoutError) as error:
        kind = NotSent if isinstance(error, aiohttp.ClientConnectorError) else Unavailable
        raise kind(f"Slack cannot be reached: {str(error) or 'no answer'}.") from None


async def _wait_until_lost(socket: SocketModeClient) -> None:
    """The library reconnects by itself. Return once two checks in a row find it disconnected."""
    misses = 0
    while misses < 2:
        await asyncio.sleep(_CHECK_SECONDS)
        misses = 0 if await socket.is_connected() else misses + 1


def _plain(text: str) -> str:
    """Slack's markup for links, people and channels, as a reader sees it and with each link's address."""

    def read(found: re.Match[str]) -> str:
        target, label = found[1], found[2]
        if target[0] in "@#!":
            return target[0].replace("!", "@") + (label or target[1:]).lstrip("@")
        return f"{label} ({target})" if label and not target.rstrip("/").endswith(label) else target

    return html.unescape(re.sub(r"<([^|<>]+)(?:\|([^<>]*))?>", read, text)).strip()


def _name(message: Json) -> str:
    return str(message.get("user_profile", {}).get("real_name") or message.get("username") or "")


def _sent_at(attachment: Json) -> float | None:
    found = re.fullmatch(r"\d{1,10}(\.\d+)?", str(attachment.get("ts")))
    return float(found[0]) if found else None


def _shown(attachment: Json) -> str:
    """The text of a shared message, or of a link's preview."""
    fields = (f"{each.get('title')}: {each.get('value')}" for each in attachment.get("fields", ()))
    lines = [*(attachment.get(key) for key in ("pretext", "title", "text")), *fields]
    return _plain("\n".join(filter(None, lines)) or attachment.get("fallback", ""))


def _attachment(file: Json) -> Attachment:
    url = file.get("url_private_download") or file.get("url_private") or ""
    return Attachment(file.get("name") or "file", file.get("size"), url, file.get("mimetype"))


def _buttons(choices: Sequence[Choice]) -> Json:
    buttons = [
        {"type": "button", "text": {"type": "plain_text", "text": each.label}, "value": each.command}
        for each in choices
    ]
    return {"type": "actions", "elements": buttons}


def _presses(payload: Json) -> list[Incoming]:
    channel, message = payload["channel"]["id"], payload.get("message", {})
    thread = message.get("thread_ts") if message.get("thread_ts") != message.get("ts") else None
    chat, user, group = f"{channel}/{thread}" if thread else channel, payload["user"]["id"], not channel.startswith("D")
    return [
        Incoming(f"{channel}:press:{each['action_ts']}", chat, user, each.get("value", ""), "", group, True)
        for each in payload["actions"]
    ]


def _rich_text(text: Styled) -> Json:
    """In a rich text block, unlike in Slack's markup, no character has a meaning and nothing pings."""
    sections = groupby(text.spans(), key=lambda span: _CONTAINERS.get(span[1][0].kind) if span[1] else None)
    elements = [
        {"type": kind or "rich_text_section", "elements": [_element(*span) for span in spans]}
        for kind, spans in sections
    ]
    return {"type": "rich_text", "elements": elements}


def _element(text: str, styles: Styles) -> Json:
    element: Json = {"type": "text", "text": text}
    for style in styles:
        if style.kind == "link":
            element |= {"type": "link", "url": style.detail}
        elif style.kind not in _CONTAINERS:
            element.setdefault("style", {})[style.kind] = True
    return element


def _code(error: SlackApiError) -> str:
    data = getattr(error.response, "data", None)
    return str(data.get("error") or "fatal_error") if isinstance(data, dict) else "fatal_error"


def _failure(error: SlackApiError) -> Exception:
    code = _code(error)
    if code == "ratelimited" or getattr(error.response, "status_code", None) == 429:
        headers = {name.lower(): value for name, value in error.response.headers.items()}
        return NotSent("Slack asks to slow down.", float(headers.get("retry-after", 1)))
    kind = NotSent if code in _AUTH_ERRORS else Unavailable if code in _RETRYABLE else Refused
    return kind(f"Slack answers {code}.")
