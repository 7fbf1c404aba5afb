"""Slack's Web API and Socket Mode: two tokens, envelopes to acknowledge, and failures with status 200."""

import html
import json
import re

from aiohttp import web

from tests.features.chat.server import Post, Server
from tests.support.waiting import eventually


def error(code, status=200, **headers):
    return web.json_response({"ok": False, "error": code}, status=status, headers=headers)


def _ok(**fields):
    return web.json_response({"ok": True, **fields})


class SlackServer(Server):
    token, app_token = "xoxb-slack-secret", "xapp-slack-secret"

    def __init__(self):
        self.sockets, self.acknowledged, self.reactions = [], [], set()
        self.may_upload, self._uploads, self.history = True, {}, []
        super().__init__()

    def settings(self, **keys):
        tokens = {"token": self.token, "app_token": self.app_token}
        return {"platform": "slack", "url": f"{self.url}/api", "allow": ["UANN"]} | tokens | keys

    def routes(self):
        return [
            web.route("*", "/api/{method}", self._call),
            web.get("/link", self._link),
            web.get("/f/{file}", self._file),
            web.post("/upload/{id}", self._upload),
        ]

    def write(self, text, user="UANN", channel="DANN", **fields):
        event = {"type": "message", "user": user, "channel": channel, "text": text, "ts": f"1.{next(self.numbers)}"}
        self.history.append(event := event | {"channel_type": "im" if channel[0] == "D" else "channel"} | fields)
        self.deliver(event)
        return event

    def deliver(self, event, **fields):
        """Send an event, and wait for its acknowledgement."""
        id = f"envelope{next(self.numbers)}"
        self.frame({"type": "events_api", "envelope_id": id, "payload": {"event": event}} | fields)
        eventually(lambda: id in self.acknowledged)

    def frame(self, frame):
        self.run(eventually(lambda: [each for each in self.sockets if not each.closed])[-1].send_json(frame))

    async def _link(self, request):
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_json({"type": "hello"})
        self.sockets.append(socket)
        async for frame in socket:
            self.acknowledged.append(frame.json()["envelope_id"])
        return socket

    async def _file(self, request):
        is_known = request.headers.get("Authorization") == f"Bearer {self.token}"
        return await self._download(request) if is_known else web.Response(status=403)

    async def _upload(self, request):
        upload = self._uploads[request.match_info["id"]]
        upload["data"] = await request.read()
        return web.Response(status=200 if len(upload["data"]) == int(upload["length"]) else 400)

    async def _share(self, request, sent):
        (file,) = json.loads(sent["files"])
        upload, chat = (
            self._uploads.pop(file["id"]),
            "/".join(filter(None, [sent["channel_id"], sent.get("thread_ts")])),
        )
        post = Post(chat, sent.get("initial_comment", ""), sent, (upload["filename"], upload["data"]))
        return await self.take(request, post, _ok(files=[file]))

    async def _call(self, request):
        method = request.match_info["method"]
        token = self.app_token if method == "apps.connections.open" else self.token
        if request.headers.get("Authorization") != f"Bearer {token}":
            return error("invalid_auth")
        is_json = request.content_type == "application/json"
        sent = dict(request.query) | dict(await (request.json() if is_json else request.post()))
        match method:
            case "auth.test":
                return _ok(user_id="UBOT", user="swarm")
            case "apps.connections.open":
                return _ok(url=f"{self.url.replace('http', 'ws')}/link")
            case "reactions.add":
                self.reactions.add(sent["timestamp"])
                self.reacted.append((sent["timestamp"], sent["name"]))
                return _ok()
            case "reactions.remove":
                self.reactions.discard(sent["timestamp"])
                return _ok()
            case "conversations.replies":
                thread = [each for each in self.history if sent["ts"] in (each["ts"], each.get("thread_ts"))]
                return _ok(messages=[each for each in thread if each["ts"] < sent["latest"]], has_more=False)
            case "chat.update":
                self.edits.append((sent["ts"], sent["text"]))
                return _ok(ts=sent["ts"])
            case "chat.postMessage":
                return await self._post(request, sent)
            case "files.getUploadURLExternal":
                self._uploads[id := f"F{next(self.numbers)}"] = sent
                return (
                    _ok(file_id=id, upload_url=f"{self.url}/upload/{id}") if self.may_upload else error("missing_scope")
                )
            case "files.completeUploadExternal":
                return await self._share(request, sent)
        return error("unknown_method")

    async def _post(self, request, sent):
        if code := _fault(sent):
            self.refused.append((code, sent))
            return error(code)
        chat = "/".join(filter(None, [sent["channel"], sent.get("thread_ts")]))
        posted = {
            "user": "UBOT",
            "ts": f"1.{next(self.numbers)}",
            "text": sent["text"],
            "thread_ts": sent.get("thread_ts"),
        }
        self.history.append(posted)
        return await self.take(request, Post(chat, html.unescape(sent["text"]), sent), _ok(ts=posted["ts"]))


def elements(sent):
    blocks = [block for block in sent.get("blocks", ()) if block["type"] == "rich_text"]
    return [each for block in blocks for part in block["elements"] for each in part["elements"]]


def _fault(sent):
    if not sent["text"]:
        return "no_text"
    if len(sent["text"]) > 4000:
        return "msg_too_long"
    if len(sent.get("blocks", ())) > 50 or not all(each["text"] for each in elements(sent)):
        return "invalid_blocks"
    return "it would ping" if re.search("<[!@#]", sent["text"]) else None
