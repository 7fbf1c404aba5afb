"""Olm: encrypted messages between this device and one other, which carry the keys of rooms."""

import logging
import time
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import orjson
from vodozemac import AnyOlmMessage, Curve25519PublicKey, Session

from swarm.core.errors import SwarmError
from swarm.core.task import new_id
from swarm.core.text import Json
from swarm.features.chat.platforms.matrix.account import ONE_TIME, PICKLE_KEY, OwnDevice
from swarm.features.chat.platforms.matrix.devices import Device, Directory, device_of, is_signed
from swarm.features.chat.platforms.matrix.homeserver import ENCRYPTED, OLM, call, field

log = logging.getLogger(__name__)

_MOST_SESSIONS = 200  # with all the devices of one user
_REPAIR_SECONDS = 3600
_BATCH = 50  # devices in one request


class Received(NamedTuple):
    """It was made with `curve25519`. Whether that key is the sender's is for the `Directory` to say."""

    sender: str
    curve25519: str
    ed25519: str
    enclosed: str  # the device's signed keys, as JSON
    type: str
    content: Json


class Olm:
    def __init__(self, own: OwnDevice, directory: Directory) -> None:
        self._own, self._directory = own, directory
        self._repaired: dict[tuple[str, str], float] = {}

    async def receive(self, event: Json, take: Callable[[Received], Awaitable[Json]]) -> None:
        """A message decrypts only once. So the values that `take` makes of it are stored with the session's advance."""
        sender, content = field(event, "sender", str), field(event, "content", dict)
        curve25519 = field(content, "sender_key", str)
        part = field(content, "ciphertext", dict).get(self._own.device.curve25519)
        if (event.get("type"), content.get("algorithm")) != (ENCRYPTED, OLM) or not part:
            return
        async with self._own.lock:
            if decrypted := await self._decrypt(sender, curve25519, part):
                plaintext, values = decrypted
                received = self._checked(sender, curve25519, plaintext)
                await self._own.port.save(values | (await take(received) if received else {}))
                return
        with suppress(SwarmError):  # one device's trouble must not hold up the sync
            await self._repair(sender, curve25519)

    async def send(self, devices: Sequence[Device], type: str, content: Json, *, anew: bool = False) -> list[Device]:
        """Gives those that it was sent to. A device that has no keys left to claim cannot be reached."""
        reached: list[Device] = []
        for start in range(0, len(devices), _BATCH):
            batch, messages = devices[start : start + _BATCH], dict[str, Json]()
            fresh = await self._begin([each for each in batch if anew or not await self._latest(each)])
            for device in batch:
                if message := await self._encrypt(device, fresh.get(device), type, content):
                    messages.setdefault(device.user, {})[device.id] = message
                    reached.append(device)
            if messages:
                await call(self._own.client, "PUT", f"sendToDevice/{ENCRYPTED}/{new_id()}", {"messages": messages})
        return reached

    async def _decrypt(self, sender: str, curve25519: str, part: Any) -> tuple[bytes, Json] | None:
        """The plaintext, and what is to be stored."""
        try:
            message = AnyOlmMessage.from_parts(part["type"], b64decode(part["body"] + "=="))
        except (LookupError, TypeError, ValueError, OverflowError):
            return None
        opening = message.to_pre_key()
        for session in await self._sessions(sender, curve25519):
            with suppress(ValueError):
                plaintext = session.decrypt(message)
                return plaintext, await self._with_session(sender, curve25519, session)
            if opening and session.session_matches(opening):  # a repetition, which the fallback key would open again
                return None
        account = await self._own.account()
        with suppress(ValueError):
            if opening:
                session, plaintext = account.create_inbound_session(
                    Curve25519PublicKey.from_base64(curve25519), opening
                )
                return plaintext, self._own.stored(account) | await self._with_session(sender, curve25519, session)
        return None

    def _checked(self, sender: str, curve25519: str, plaintext: bytes) -> Received | None:
        """The server says who sent an event and to whom. What is encrypted must say the same."""
        own = self._own.device
        with suppress(LookupError, TypeError, ValueError):
            said = orjson.loads(plaintext)
            is_for_us = (said["recipient"], said["recipient_keys"]["ed25519"]) == (own.user, own.ed25519)
            ed25519, enclosed = said["keys"]["ed25519"], said.get("sender_device_keys")
            device = device_of(enclosed, sender)
            agrees = enclosed is None or (device and (device.curve25519, device.ed25519) == (curve25519, ed25519))
            if is_for_us and agrees and said["sender"] == sender != own.user:
                keys = orjson.dumps(enclosed).decode()
                return Received(sender, curve25519, str(ed25519), keys, said["type"], field(said, "content", dict))
        log.warning("An encrypted message from a device of %r was dropped: it is not what it claims to be.", sender)
        return None

    async def _repair(self, sender: str, curve25519: str) -> None:
        """A device whose messages do not decrypt is given a new session."""
        now = time.monotonic()
        self._repaired = {which: at for which, at in self._repaired.items() if now - at < _REPAIR_SECONDS}
        if (sender, curve25519) not in self._repaired:
            self._repaired[sender, curve25519] = now
            if device := await self._directory.owned_by(sender, curve25519):
                await self.send([device], "m.dummy", {}, anew=True)

    async def _begin(self, devices: Sequence[Device]) -> dict[Device, Session]:
        wanted: dict[str, Json] = {}
        for device in devices:
            wanted.setdefault(device.user, {})[device.id] = ONE_TIME
        if not wanted:
            return {}
        claimed = await call(self._own.client, "POST", "keys/claim", {"one_time_keys": wanted})
        account, sessions = await self._own.account(), {}
        for device in devices:
            for key in field(field(field(claimed, "one_time_keys", dict), device.user, dict), device.id, dict).values():
                with suppress(LookupError, TypeError, ValueError):
                    if is_signed(key, device.user, device.id, device.ed25519):
                        keys = map(Curve25519PublicKey.from_base64, (device.curve25519, key["key"]))
                        sessions[device] = account.create_outbound_session(*keys)
        return sessions

    async def _encrypt(self, device: Device, fresh: Session | None, type: str, content: Json) -> Json | None:
        """The session is stored before its message leaves, so that a kill cannot have it use a key twice."""
        own = self._own.device
        origin = {"sender": own.user, "keys": {"ed25519": own.ed25519}, "sender_device_keys": self._own.described}
        target = {"recipient": device.user, "recipient_keys": {"ed25519": device.ed25519}}
        async with self._own.lock:
            if (session := fresh or await self._latest(device)) is None:
                return None
            kind, body = session.encrypt(orjson.dumps({"type": type, "content": content} | origin | target)).to_parts()
            await self._own.port.save(await self._with_session(device.user, device.curve25519, session))
        part = {"type": kind, "body": b64encode(body).decode().rstrip("=")}
        return {"algorithm": OLM, "sender_key": own.curve25519, "ciphertext": {device.curve25519: part}}

    async def _latest(self, device: Device) -> Session | None:
        return next(iter(await self._sessions(device.user, device.curve25519)), None)

    async def _sessions(self, user: str, curve25519: str) -> list[Session]:
        """The one that was last used comes first."""
        stored = await self._own.port.load(self._own.name("sessions", user)) or []
        return [Session.from_pickle(pickle, PICKLE_KEY) for key, _, pickle in stored if key == curve25519]

    async def _with_session(self, user: str, curve25519: str, session: Session) -> Json:
        name = self._own.name("sessions", user)
        others = [each for each in await self._own.port.load(name) or [] if each[1] != session.session_id]
        return {name: [[curve25519, session.session_id, session.pickle(PICKLE_KEY)], *others][:_MOST_SESSIONS]}
