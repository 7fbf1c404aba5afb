"""Discord's REST API and gateway: logins, resuming, nonces, and its limits on size."""

import json
from collections import defaultdict

from aiohttp import web

from tests.features.chat.server import Post, Server, uploaded, utf16
from tests.support.waiting import eventually

ANN, BOT, PRIVATE, CHANNEL, GUILD = "11", "42", "100", "200", "300"
_PRIVILEGED = 1 << 1 | 1 << 8 | 1 << 15


def answer(body, status=200, **headers):
    """The library takes a body for JSON only if the type has no charset."""
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers, content_type="application/json")


def _user(id, bot=False):
    return {"id": id, "username": f"user{id}", "discriminator": "0", "avatar": None, "bot": bot or id == BOT}


class DiscordServer(Server):
    token = "discord-secret"

    def __init__(self):
        self.logins = self.resumes = 0
        self.socket = self.close_code = None
        self.history, self._nonces = defaultdict(list), {}
        super().__init__()

    def settings(self, **keys):
        urls = {"url": f"{self.url}/api", "gateway_url": f"{self.url.replace('http', 'ws')}/gateway"}
        return {"platform": "discord", "token": self.token, "allow": [ANN]} | urls | keys

    def routes(self):
        return [
            web.get("/gateway", self._gateway),
            web.get("/f/{file}", self._download),
            web.route("*", "/api/{path:.*}", self._call),
        ]

    def message(self, text, user=ANN, channel=PRIVATE, bot=False, **fields):
        mentions = [_user(BOT)] if f"<@{BOT}>" in text else []
        message = {"id": str(next(self.numbers)), "channel_id": channel, "author": _user(user, bot), "content": text}
        message |= {"timestamp": "2026-01-01T00:00:00+00:00", "edited_timestamp": None, "type": 0, "mentions": mentions}
        message |= {"tts": False, "mention_everyone": False, "pinned": False, "attachments": [], "embeds": []}
        message |= {"mention_roles": []} | ({} if channel == PRIVATE else {"guild_id": GUILD}) | fields
        self.history[channel].append(message)
        return message

    def write(self, text, **how):
        self.deliver(message := self.message(text, **how))
        return message

    def deliver(self, message):
        eventually(lambda: self.socket is not None and not self.socket.closed)
        self.run(self._dispatch(self.socket, "MESSAGE_CREATE", message))

    def press(self, custom_id):
        """Ann presses a button in her private chat."""
        channel = {"id": PRIVATE, "type": 1, "recipients": [_user(ANN)]}
        press = {"id": str(next(self.numbers)), "application_id": BOT, "type": 3, "token": "t", "version": 1}
        press |= {"channel": channel, "channel_id": PRIVATE, "user": _user(ANN), "attachment_size_limit": 10**7}
        press |= {"data": {"custom_id": custom_id, "component_type": 2}, "authorizing_integration_owners": {}}
        self.run(self._dispatch(self.socket, "INTERACTION_CREATE", press))

    async def _dispatch(self, socket, kind, data):
        await socket.send_json({"op": 0, "t": kind, "s": next(self.numbers), "d": data})

    async def _gateway(self, request):
        await (socket := web.WebSocketResponse(max_msg_size=4096)).prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 41_250}})
        async for frame in socket:
            match frame.json():
                case {"op": 1}:
                    await socket.send_json({"op": 11})
                case {"op": 2, "d": login}:
                    self.logins += 1
                    if code := self.close_code or (login["intents"] & _PRIVILEGED and 4014):
                        await socket.close(code=code)
                        break
                    ready = {
                        "user": _user(BOT),
                        "guilds": [],
                        "session_id": "s",
                        "application": {"id": BOT, "flags": 0},
                    }
                    await self._dispatch(
                        socket, "READY", ready | {"resume_gateway_url": self.settings()["gateway_url"]}
                    )
                    self.socket = socket
                case {"op": 6, "d": {"session_id": "s"}}:
                    self.resumes += 1
                    await self._dispatch(socket, "RESUMED", {})
                    self.socket = socket
        return socket

    async def _call(self, request):
        if request.headers.get("Authorization") != f"Bot {self.token}":
            return answer({"message": "401: Unauthorized", "code": 0}, 401)
        match request.method, request.match_info["path"].split("/"):
            case "GET", ["users", "@me"]:
                return answer(_user(BOT))
            case "GET", ["oauth2", "applications", "@me"]:
                about = {"id": BOT, "name": "swarm", "description": "", "icon": None, "verify_key": "", "flags": 0}
                return answer(about | {"bot_public": False, "bot_require_code_grant": False, "owner": _user(ANN)})
            case "GET", ["channels", channel, "messages"]:
                return answer(self.history[channel][::-1][: int(request.query["limit"])])
            case "PUT", ["channels", _, "messages", id, "reactions", emoji, "@me"]:
                self.reacted.append((id, emoji))
                return web.Response(status=204)
            case "PATCH", ["channels", channel, "messages", id]:
                self.edits.append((id, content := (await request.json())["content"]))
                return answer(next(each for each in self.history[channel] if each["id"] == id) | {"content": content})
            case "POST", ["channels", channel, "typing"]:
                self.typing.append(channel)
                return web.Response(status=204)
            case "POST", ["channels", channel, "messages"] if request.content_type == "multipart/form-data":
                form = await request.post()
                sent = json.loads(form["payload_json"])
                return await self._post(
                    request, channel, sent | {"content": sent.get("content") or ""}, uploaded(form["files[0]"])
                )
            case "POST", ["channels", channel, "messages"]:
                return await self._post(request, channel, await request.json())
        return answer({"message": "404: Not Found", "code": 0}, 404)

    async def _post(self, request, channel, sent, file=None):
        if not (sent["content"] or file) or utf16(sent["content"]) > 2000 or len(sent["nonce"]) > 25:
            self.refused.append(sent)
            return answer({"message": "Invalid Form Body", "code": 50035}, 400)
        for post in self.posts if sent.get("enforce_nonce") else ():
            if post.sent["nonce"] == sent["nonce"]:
                self.attempts += 1
                return answer(self._nonces[sent["nonce"]])
        self._nonces[sent["nonce"]] = message = self.message(sent["content"], BOT, channel)
        return await self.take(request, Post(channel, sent["content"], sent, file), answer(message))
