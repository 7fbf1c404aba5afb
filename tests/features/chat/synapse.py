"""A real Synapse on loopback that talks to no other server, its users, and a gate in front of it."""

import asyncio
import itertools
import json
import subprocess
from contextlib import suppress
from copy import copy
from urllib.request import Request, urlopen

import aiohttp
import yaml
from aiohttp import web

from tests.features.chat.server import Server
from tests.support.site import ROOT
from tests.support.waiting import eventually, free_port, program

_AMPLE = {"per_second": 10_000, "burst_count": 10_000}
_numbers = itertools.count()


class Synapse:
    def __init__(self, folder):
        command, port = program("synapse_homeserver", ROOT / ".venv/synapse/bin"), free_port()
        self.url = f"http://127.0.0.1:{port}"
        settings = {
            "server_name": "test.localhost",
            "listeners": [
                {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "resources": [{"names": ["client"]}]}
            ],
            "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
            "media_store_path": str(folder / "media"),
            "signing_key_path": str(folder / "key"),
            "macaroon_secret_key": "test",
            "report_stats": False,
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "presence": {"enabled": False},
            "enable_registration": True,
            "enable_registration_without_verification": True,
            "bcrypt_rounds": 4,
            "log_config": str(folder / "logging"),
            "gc_thresholds": [100_000, 100, 100],
            "push": {"enabled": False},
            "stats": {"enabled": False},
            "update_user_directory_from_worker": "nobody",  # so that it is not kept
            "rc_login": dict.fromkeys(("address", "account"), _AMPLE),
            "rc_joins": {"local": _AMPLE},
            "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), _AMPLE),
        } | dict.fromkeys(("rc_message", "rc_registration", "rc_room_creation"), _AMPLE)
        (folder / "key").write_text(f"ed25519 a_test {'A' * 43}\n")
        (folder / "logging").write_text(yaml.safe_dump({"version": 1, "root": {"level": "ERROR"}}))
        (folder / "conf").write_text(yaml.safe_dump(settings))
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen([command, "-c", "conf"], cwd=folder, stdout=log, stderr=log)
        eventually(lambda: self.process.poll() is not None or self._answers(), 120)
        assert self.process.poll() is None, (folder / "log").read_text()

    def _answers(self):
        with suppress(OSError), urlopen(f"{self.url}/health"):
            return True
        return False

    def stop(self):
        self.process.kill()
        self.process.wait()


class User:
    def __init__(self, server, name):
        self.url, self.token = server.url, None
        fields = {"username": f"{name}{next(_numbers)}", "password": "x", "auth": {"type": "m.login.dummy"}}
        account = self.call("POST", "register", fields)
        self.id, self.token, self.device = account["user_id"], account["access_token"], account["device_id"]

    def login(self):
        """The same user, on a new device."""
        other, identifier = copy(self), {"type": "m.id.user", "user": self.id}
        login = self.call("POST", "login", {"type": "m.login.password", "identifier": identifier, "password": "x"})
        other.token, other.device = login["access_token"], login["device_id"]
        return other

    def call(self, method, path, body=None, api="client"):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        with urlopen(Request(f"{self.url}/_matrix/{api}/v3/{path}", data, headers, method=method)) as response:
            return json.load(response)

    def room(self, *guests, **fields):
        return self.call("POST", "createRoom", {"invite": [guest.id for guest in guests]} | fields)["room_id"]

    def members(self, room):
        return self.call("GET", f"rooms/{room}/joined_members")["joined"]

    def write(self, room, body, kind="m.room.message", **content):
        return self.post(room, kind, {"msgtype": "m.text", "body": body} | content)

    def post(self, room, kind, content):
        return self.call("PUT", f"rooms/{room}/send/{kind}/{next(_numbers)}", content)["event_id"]

    def upload(self, room, name, data, kind="m.file", **content):
        address = self.call("POST", "upload", data, api="media")["content_uri"]
        return self.write(room, content.pop("caption", name), msgtype=kind, filename=name, url=address, **content)

    def download(self, content):
        url = f"{self.url}/_matrix/client/v1/media/download/{content['url'].removeprefix('mxc://')}"
        with urlopen(Request(url, headers={"Authorization": f"Bearer {self.token}"})) as response:
            return response.read()

    def events(self, room, sender):
        """As the server has them, oldest first, and without those that change the room's state."""
        events = self.call("GET", f"rooms/{room}/messages?dir=f&limit=500")["chunk"]
        return [each for each in events if each["sender"] == sender.id and "state_key" not in each]

    def heard(self, room, sender):
        """The contents of a sender's messages, oldest first."""
        return [each["content"] for each in self.events(room, sender) if each["type"] == "m.room.message"]


class Gate(Server):
    """Passes requests on to Synapse. `faults` befall the sending of messages, as at the other servers.

    A request whose path has a key of `hangs` is never answered, and one of `lies` gets that answer.
    """

    def __init__(self, synapse):
        self._behind, self.dead_room = synapse.url, None
        self.hangs, self.lies = {}, {}  # `hangs` counts them
        self._writes = 0
        super().__init__()

    def routes(self):
        return [web.route("*", "/{path:.*}", self._pass)]

    def until(self, condition):
        """`eventually`, for what the bot does. Asking Synapse is dear, so it is asked again only after a write."""
        asked = None

        def ask():
            nonlocal asked
            is_stale, asked = asked != (writes := self._writes), writes
            return is_stale and condition()

        return eventually(ask)

    async def _pass(self, request):
        if f"/join/{self.dead_room}" in request.path:
            return web.json_response({"errcode": "M_UNKNOWN", "error": "No server answers"}, status=502)
        for part in [part for part in self.hangs if part in request.path]:
            self.hangs[part] += 1
            await asyncio.Event().wait()
        for part in [part for part in self.lies if part in request.path]:
            return self.lies[part]()
        is_post = "/send/" in request.path
        self.attempts += is_post
        fault = self.faults.popleft() if is_post and self.faults else None
        if isinstance(fault, web.Response):
            return fault
        if "/typing/" in request.path:
            self.typing.append((await request.json())["typing"])
        headers = {name: value for name, value in request.headers.items() if name in ("Authorization", "Content-Type")}
        url, data = self._behind + request.raw_path, await request.read()
        async with aiohttp.request(request.method, url, data=data or None, headers=headers) as response:
            answer = web.Response(body=await response.read(), status=response.status, content_type="application/json")
        self._writes += is_post or "/join/" in request.path or "/sendToDevice/" in request.path
        if fault == "hang":
            await asyncio.Event().wait()
        return answer
