"""Megolm: the encryption of a room's events.

A room key is stored under the user whose device sent it, and under its room. So it opens only events that are
said to be from that user, in that room. It is the account's and not one login's, so a new token still reads with it.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import orjson
from vodozemac import GroupSession, InboundGroupSession, MegolmMessage, SessionKey

from swarm.core.errors import Refused
from swarm.core.text import Json
from swarm.features.chat.platforms.base import NotSent
from swarm.features.chat.platforms.matrix.account import PICKLE_KEY, OwnDevice
from swarm.features.chat.platforms.matrix.devices import Device, Directory
from swarm.features.chat.platforms.matrix.homeserver import MEGOLM
from swarm.features.chat.platforms.matrix.olm import Olm, Received

log = logging.getLogger(__name__)

_MOST_KEYS = 2000  # of one sender. Beyond that the oldest go, and replies to their messages lack the quote
_REMEMBERED = 1000  # of one key's messages. Those before them are no longer read
_MOST_MESSAGES, _MOST_SECONDS = 100, 7 * 86_400  # for one key of the bot's, unless a room asks for less


@dataclass(slots=True)
class _Outbound:
    """It is never stored: after a restart, a new one cannot repeat a position of its ratchet."""

    members: frozenset[str]
    session: GroupSession = field(default_factory=GroupSession)
    made: float = field(default_factory=time.time)
    holders: set[Device] = field(default_factory=set)  # that may have it
    told: set[Device] = field(default_factory=set)  # that need not be sent it again
    key: str = ""  # from its first message on, for a device that could not be reached at once

    def is_spent(self, settings: Json) -> bool:
        messages = min(_MOST_MESSAGES, settings["rotation_period_msgs"] or _MOST_MESSAGES)
        seconds = min(_MOST_SECONDS, settings["rotation_period_ms"] / 1000 or _MOST_SECONDS)
        return self.session.message_index >= messages or abs(time.time() - self.made) >= seconds


class Megolm:
    def __init__(self, own: OwnDevice, directory: Directory) -> None:
        self._own, self._directory, self._olm = own, directory, Olm(own, directory)
        self._outbound: dict[str, _Outbound] = {}
        self._sending: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._trusted: set[tuple[str, str, str]] = set()

    async def take_keys(self, sync: Json) -> None:
        """Store the keys that a sync has brought. The server drops them once it is asked for the next."""
        for event in sync.get("to_device", {}).get("events", []):
            await self._olm.receive(event, self._take)
        try:
            await self._own.replenish(sync)
        except Refused as error:
            log.warning("New devices may be unable to write to the bot, whose one-time keys were refused. %s", error)

    async def can_read(self, room: str, sender: str, session: str) -> bool:
        """Whether that key has come, and from a trusted device."""
        if (key := await self._own.port.load(self._own.shared_name("key", sender, room, session))) is None:
            return False
        if (
            sender != self._own.device.user
            and (claim := (sender, key["curve25519"], key["ed25519"])) not in self._trusted
        ):
            device = await self._directory.owned_by(sender, key["curve25519"], orjson.loads(key["enclosed"]))
            if device is None or device.ed25519 != key["ed25519"]:
                return False
            self._trusted.add(claim)
        return True

    async def decrypt(self, room: str, event: Json) -> Json | None:
        """Its type and content, or `None` if its key may yet come. A forgery or a repetition is refused."""
        sender, content = event["sender"], event["content"]
        if not await self.can_read(room, sender, content["session_id"]):
            return None
        async with self._own.lock:
            key = await self._own.port.load(name := self._own.shared_name("key", sender, room, content["session_id"]))
            try:
                session = InboundGroupSession.from_pickle(key["pickle"], PICKLE_KEY)
                decrypted = session.decrypt(MegolmMessage.from_base64(content["ciphertext"]))
                said = orjson.loads(decrypted.plaintext)
                clear, is_here = {"type": str(said["type"]), "content": {**said["content"]}}, said["room_id"] == room
            except (LookupError, TypeError, ValueError):
                raise Refused("it does not decrypt") from None
            seen, index = dict(key["seen"]), decrypted.message_index
            is_forgotten = len(seen) >= _REMEMBERED and index < min(seen)
            if not is_here or is_forgotten or seen.get(index, event["event_id"]) != event["event_id"]:
                raise Refused("it is a copy of another")
            if index not in seen:
                seen[index] = event["event_id"]
                await self._own.port.save({name: key | {"seen": sorted(seen.items())[-_REMEMBERED:]}})
        return clear

    async def encrypt(self, room: str, settings: Json, members: Collection[str], type: str, content: Json) -> Json:
        """The content of an encrypted event, whose key the members' devices have been sent."""
        own = self._own.device
        async with self._sending[room]:
            others = frozenset(members) - {own.user}
            devices, is_whole = await self._directory.devices(others) if others else ([], True)
            out = self._outbound.get(room)
            if not out or out.members != others or not out.holders.issubset(devices) or out.is_spent(settings):
                out = self._outbound[room] = await self._begin(room, others)
            out.holders.update(devices)
            key = {"algorithm": MEGOLM, "room_id": room, "session_id": out.session.session_id, "session_key": out.key}
            out.told.update(await self._olm.send([each for each in devices if each not in out.told], "m.room_key", key))
            if not out.told and (devices or not is_whole or others & self._directory.identities.keys()):
                log.warning("%s", reason := f"No trusted device in {room} can be given its key yet. The message waits.")
                raise NotSent(reason)
            message = out.session.encrypt(orjson.dumps({"type": type, "content": content, "room_id": room}))
        origin = {"session_id": out.session.session_id, "sender_key": own.curve25519, "device_id": own.id}
        return {"algorithm": MEGOLM, "ciphertext": message.to_base64()} | origin

    async def _begin(self, room: str, members: frozenset[str]) -> _Outbound:
        """The bot keeps its own key, to read what a reply or a reaction refers to."""
        out, own = _Outbound(members), self._own.device
        out.key = out.session.session_key.to_base64()
        content = {"algorithm": MEGOLM, "room_id": room, "session_key": out.key}
        async with self._own.lock:
            received = Received(own.user, own.curve25519, own.ed25519, "null", "m.room_key", content)
            await self._own.port.save(await self._take(received))
        return out

    async def _take(self, received: Received) -> Json:
        """The values to store. A forwarded key is not taken, as nothing proves whose it is."""
        content, port = received.content, self._own.port
        if received.type == "m.dummy":  # that device has lost its session, and with it any key that was on its way
            for out in self._outbound.values():
                out.told -= {each for each in out.told if each.curve25519 == received.curve25519}
        if (received.type, content.get("algorithm")) != ("m.room_key", MEGOLM):
            return {}
        try:
            session = InboundGroupSession(SessionKey(content["session_key"]))
            name = self._own.shared_name("key", received.sender, content["room_id"], session.session_id)
        except (LookupError, TypeError, ValueError):
            return {}
        origin = {"curve25519": received.curve25519, "ed25519": received.ed25519, "enclosed": received.enclosed}
        key = origin | {"pickle": session.pickle(PICKLE_KEY), "first": session.first_known_index, "seen": []}
        if known := await port.load(name):
            is_better = known["curve25519"] == received.curve25519 and key["first"] < known["first"]
            return {name: key | {"seen": known["seen"]}} if is_better else {}
        names = [name, *(await port.load(index := self._own.shared_name("keys", received.sender)) or [])]
        return {name: key, index: names[:_MOST_KEYS]} | dict.fromkeys(names[_MOST_KEYS:])
