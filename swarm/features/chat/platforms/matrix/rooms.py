"""The one way by which events are sent and read. It encrypts wherever a room has encryption, or else refuses."""

import io
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from nio.crypto import decrypt_attachment, encrypt_attachment
from nio.exceptions import EncryptionError

from swarm.core.errors import NotFound, Refused, Unavailable
from swarm.core.files import UNKNOWN_TYPE, File
from swarm.core.text import Json
from swarm.core.threads import in_own_thread
from swarm.features.chat.platforms.base import Fault, NotSent, Port, download
from swarm.features.chat.platforms.matrix import health
from swarm.features.chat.platforms.matrix.homeserver import ENCRYPTED, MEGOLM, ask, call, field

if TYPE_CHECKING:
    from swarm.features.chat.platforms.matrix.megolm import Megolm

log = logging.getLogger(__name__)

CANNOT_DECRYPT = "I cannot read encrypted messages. Please invite me to a room that has encryption turned off."
EVENT_ID = re.compile(r"\$[!-~]{1,100}")
_SESSION_ID = re.compile(r"[A-Za-z0-9+/]{43}")
_RELATION = "m.relates_to"  # the protocol has it outside the encryption, for the server to group events by
_NOTICE = {"msgtype": "m.notice", "body": CANNOT_DECRYPT, "m.mentions": {}}


class Rooms:
    def __init__(self, client: Any, port: Port, identities: Mapping[str, str]) -> None:
        self._client, self._port, self._identities = client, port, identities
        self._megolm: Megolm | None = None
        self._lack = health.NO_LIBRARY  # why there is no `_megolm`

    async def start(self, user: str, device: str | None) -> None:
        """Without encryption, the other rooms still work."""
        try:
            from swarm.features.chat.platforms.matrix.account import OwnDevice
            from swarm.features.chat.platforms.matrix.devices import Directory
            from swarm.features.chat.platforms.matrix.megolm import Megolm
        except ImportError:
            return
        try:
            if not device:
                raise Refused(health.NO_DEVICE)
            own = OwnDevice(self._client, self._port, user, device)
            directory = Directory(self._client, self._identities)
            await own.publish(directory)
        except Refused as error:
            self._lack = str(error)
            log.error("%s cannot use encrypted rooms. %s", user, error)
        else:
            self._megolm = Megolm(own, directory)
            log.info("%s encrypts as the device %s, with the key %s.", user, device, own.device.ed25519)

    async def faults(self, user: str, device: str | None) -> list[Fault]:
        found = await health.faults(self._client, self._port.load, user, device, self._identities)
        return found or ([] if self.can_encrypt else [Fault(f"{health.DEAD} {self._lack}")])

    @property
    def can_encrypt(self) -> bool:
        return self._megolm is not None

    async def take_keys(self, sync: Json) -> None:
        if self._megolm:
            await self._megolm.take_keys(sync)

    async def encryption(self, room: str) -> Json | None:
        """A room's settings for it. It cannot be turned off, so a server that later says so is not believed."""
        known: Json | None = await self._port.load(name := f"encrypted/{room}")
        try:
            state = await call(self._client, "GET", f"rooms/{quote(room, safe='')}/state/m.room.encryption/")
        except NotFound:
            return known
        settings = {key: field(state, key, int) for key in ("rotation_period_ms", "rotation_period_msgs")}
        settings["is_megolm"] = state.get("algorithm", MEGOLM) == MEGOLM  # deleting the event leaves it empty
        if known is None or (settings != known and settings["is_megolm"]):
            await self._port.save({name: (known := settings)})
        return known

    async def members(self, room: str) -> dict[str, str]:
        """With their names."""
        joined = await ask(self._client.joined_members(room))
        return {member.user_id: member.display_name or "" for member in joined.members}

    async def send(self, room: str, type: str, content: Json, key: str) -> str:
        """Gives the event's id. The server takes one event for each `key`."""
        try:
            if (settings := await self.encryption(room)) is not None:
                hidden = {name: value for name, value in content.items() if name != _RELATION}
                shown = {name: value for name, value in content.items() if name == _RELATION}
                content = await self._cipher(settings).encrypt(room, settings, await self.members(room), type, hidden)
                type, content = ENCRYPTED, content | shown
        except Unavailable as error:
            raise NotSent(str(error), getattr(error, "wait", None)) from None
        return str((await ask(self._client.room_send(room, type, content, tx_id=key))).event_id)

    async def excuse(self, room: str, key: str) -> bool:
        """Tell a room that the bot cannot encrypt for it, if so. No other words go to such a room in the clear."""
        if self.can_encrypt or await self.encryption(room) is None:
            return False
        await ask(self._client.room_send(room, "m.room.message", _NOTICE, tx_id=f"{key}-notice"))
        return True

    async def can_read(self, room: str, sender: str, session: str) -> bool:
        return self._megolm is not None and await self._megolm.can_read(room, sender, session)

    async def read(self, room: str, event: Json) -> Json | None:
        """An encrypted event as its sender wrote it. `None` if its key may yet come."""
        content = field(event, "content", dict)
        if content.get("algorithm") != MEGOLM or not _SESSION_ID.fullmatch(field(content, "session_id", str)):
            raise Refused("it has an unknown kind of encryption")
        if self._megolm is None or (clear := await self._megolm.decrypt(room, event)) is None:
            return None
        if _RELATION in content:
            clear["content"][_RELATION] = content[_RELATION]
        return event | clear

    def is_believed(self, event: Json, room_is_encrypted: bool) -> bool:
        """A server could have made up any event that came in the clear. Clients send reactions so, in every room."""
        if event["type"] == "m.reaction":  # what it is on is never encrypted
            return event["sender"] not in self._identities
        return not (room_is_encrypted or event["sender"] in self._identities)

    async def fetch(self, room: str, id: str) -> Json:
        """An event as the server has it. Nothing, if it is from before the bot could read the room, or is not there."""
        with suppress(Refused):
            if EVENT_ID.fullmatch(id):
                return await call(self._client, "GET", f"rooms/{quote(room, safe='')}/event/{quote(id, safe='')}")
        return {}

    async def event(self, room: str, id: str) -> Json:
        """`fetch`, decrypted. Nothing, if it cannot be read or believed."""
        with suppress(Refused):
            if (event := await self.fetch(room, id)).get("type") == ENCRYPTED:
                return await self.read(room, event) or {}
            if event and self.is_believed(event, await self.encryption(room) is not None):
                return event
        return {}

    async def upload(self, room: str, file: File) -> Json:
        """The fields that attach a file to a message. If it is encrypted, the server learns neither name nor type."""
        data, media_type, name, secret = file.data, file.media_type or "", file.name, None
        if (settings := await self.encryption(room)) is not None:
            self._cipher(settings)  # refuses if the message could not be encrypted
            data, secret = await in_own_thread(encrypt_attachment, data)
            media_type, name = UNKNOWN_TYPE, ""

        async def store() -> Any:
            return (await self._client.upload(io.BytesIO(data), media_type, name, filesize=len(data)))[0]

        address = {"url": (await ask(store())).content_uri}
        return {"file": secret | address} if secret else address

    async def download(self, source: str, most: int) -> bytes:
        """`source` is a file's address or, as it may hold no secret, the room and the event that have its key."""
        if not source.startswith("!"):
            return await self._download(source, most)
        room, _, id = source.rpartition(" ")
        file = field(field(await self.event(room, id), "content", dict), "file", dict)
        data = await self._download(field(file, "url", str), most)
        try:
            return bytes(
                await in_own_thread(decrypt_attachment, data, file["key"]["k"], file["hashes"]["sha256"], file["iv"])
            )
        except (EncryptionError, LookupError, TypeError, ValueError):
            raise Refused("it is damaged, or is not the file that was sent.") from None

    async def _download(self, address: str, most: int) -> bytes:
        if not (found := re.fullmatch(r"mxc://([\w\[][\w.:\[\]-]*)/([\w-]+)", address)):
            raise Refused("it is not on a Matrix server.")
        url = f"{self._client.homeserver}/_matrix/client/v1/media/download/{quote(found[1])}/{quote(found[2])}"
        return await download(url, most, {"Authorization": f"Bearer {self._client.access_token}"})

    def _cipher(self, settings: Json) -> "Megolm":
        if self._megolm is None:
            raise Refused(f"The room is encrypted. {self._lack}")
        if not settings["is_megolm"]:
            raise Refused("The room has an unknown kind of encryption.")
        return self._megolm
