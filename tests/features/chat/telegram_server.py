"""Telegram's Bot API: one poller, offsets that confirm, strict HTML, and its limits on size."""

import asyncio
import json
import time
from xml.etree import ElementTree

from aiohttp import web

from tests.features.chat.server import Post, Server, uploaded, utf16
from tests.support.pictures import opened
from tests.support.waiting import eventually

ANN, BOB, EVE, GROUP = 1, 2, 666, -100
BOT = {"id": 42, "is_bot": True, "first_name": "Swarm", "username": "swarm_bot"}
_TAGS = {"message", "b", "i", "s", "a", "code", "pre", "blockquote"}


def error(status, description, **parameters):
    body = {"ok": False, "error_code": status, "description": description}
    return web.json_response(body | ({"parameters": parameters} if parameters else {}), status=status)


def visible(html):
    """The text of a message in HTML mode. Raises `ValueError` for markup that Telegram would refuse."""
    printable = "".join(" " if each < " " and each != "\n" else each for each in html)  # XML is stricter
    try:
        root = ElementTree.fromstring(f"<message>{printable}</message>")
    except ElementTree.ParseError as fault:
        raise ValueError(fault) from None
    if unknown := {node.tag for node in root.iter()} - _TAGS:
        raise ValueError(unknown)
    return "".join(root.itertext())


def _ok(result):
    return web.json_response({"ok": True, "result": result})


class TelegramServer(Server):
    token = "42:telegram-secret"

    def __init__(self):
        self.updates, self.conflicts, self.polling = [], 0, None
        self.poll_seconds, self.empty_polls = 25, 0
        self.confirms = True  # if not, it is as though the next poll never came
        super().__init__()

    def settings(self, **keys):
        return {"platform": "telegram", "url": self.url, "token": self.token, "allow": [ANN, BOB]} | keys

    def routes(self):
        return [web.post("/bot{token}/{method}", self._call), web.get("/file/bot{token}/{file}", self._download)]

    def write(self, text, user=ANN, chat=None, bot=False, hold=False, **fields):
        number, chat = next(self.numbers), chat or user
        message = {
            "message_id": number,
            "date": int(time.time()),
            "chat": {"id": chat, "type": "private" if chat > 0 else "supergroup"},
            "from": {"id": user, "is_bot": bot, "first_name": f"User{user}"},
        } | ({"text": text} if text else {})
        update = {"update_id": number, "message": message | fields}
        if not hold:
            self.updates.append(update)
        return update

    def upload(self, name, content, claimed=None, **how):
        self.files[id := f"file{len(self.files)}"] = content
        document = {"file_id": id, "file_unique_id": id, "file_name": name, "file_size": claimed or len(content)}
        return self.write(None, document=document, **how)

    def settle(self):
        """Wait until the bot has confirmed every update."""
        eventually(lambda: not self.updates)

    async def _call(self, request):
        if request.match_info["token"] != self.token:
            return error(401, "Unauthorized")
        sent = dict(await request.post())
        match request.match_info["method"]:
            case "getMe":
                return _ok(BOT)
            case "getUpdates":
                return await self._poll(int(sent.get("offset", 0)))
            case "getFile":
                return _ok(dict.fromkeys(("file_id", "file_unique_id", "file_path"), sent["file_id"]))
            case "answerCallbackQuery":
                return _ok(True)
            case "sendChatAction":
                self.typing.append(sent["chat_id"])
                return _ok(True)
            case "setMessageReaction":
                self.reacted.append((int(sent["message_id"]), json.loads(sent["reaction"])[0]["emoji"]))
                return _ok(True)
            case "editMessageText":
                self.edits.append((sent["message_id"], sent["text"]))
                return _ok({"message_id": int(sent["message_id"]), "date": 1, "chat": {"id": 1, "type": "private"}})
            case "sendMessage":
                return await self._post(request, sent)
            case "sendDocument" | "sendPhoto":
                return await self._post_file(request, sent)
        return error(404, "Not Found")

    async def _post_file(self, request, sent):
        if not (file := uploaded(sent.get("document") or sent["photo"]))[1]:
            return error(400, "Bad Request: file must be non-empty")
        if "photo" in sent and max(size := opened(file[1]).size) > 20 * min(size):
            return error(400, "Bad Request: PHOTO_INVALID_DIMENSIONS")
        chat = "/".join(filter(None, [sent["chat_id"], sent.get("message_thread_id")]))
        message = {"message_id": next(self.numbers), "date": 1, "chat": {"id": 1, "type": "private"}}
        return await self.take(request, Post(chat, sent.get("caption", ""), sent, file), _ok(message))

    async def _poll(self, offset):
        while self.confirms and self.updates and self.updates[0]["update_id"] < offset:
            self.updates.pop(0)
        self.polling = me = object()
        began = time.monotonic()
        while not (fresh := [each for each in self.updates if each["update_id"] >= offset]):
            await asyncio.sleep(0.005)
            if self.polling is not me:
                self.conflicts += 1
                return error(409, "Conflict: terminated by other getUpdates request")
            if time.monotonic() - began > self.poll_seconds:
                self.empty_polls += 1
                break
        return _ok(fresh[:100])

    async def _post(self, request, sent):
        try:
            text = visible(sent["text"]) if sent.get("parse_mode") == "HTML" else sent["text"]
        except ValueError as fault:
            self.refused.append(sent)
            return error(400, f"Bad Request: can't parse entities: {fault}")
        if not text.strip() or utf16(text) > 4096 or len(sent["text"].encode()) > 32_768:
            self.refused.append(sent)
            return error(400, "Bad Request: message is too long" if text.strip() else "Bad Request: text is empty")
        chat = "/".join(filter(None, [sent["chat_id"], sent.get("message_thread_id")]))
        message = {"message_id": next(self.numbers), "date": 1, "chat": {"id": 1, "type": "private"}}
        return await self.take(request, Post(chat, text, sent), _ok(message))
