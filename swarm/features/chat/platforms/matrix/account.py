"""The bot's own device and identity. A key is stored before its public half is published."""

import asyncio
import hashlib
import logging
from typing import Any

import orjson
from vodozemac import Account

from swarm.core.errors import Refused
from swarm.core.text import Json
from swarm.features.chat.platforms.base import Load, Port
from swarm.features.chat.platforms.matrix.devices import Device, Directory, device_of, is_signed, public_key, signed
from swarm.features.chat.platforms.matrix.homeserver import MEGOLM, OLM, call, field

log = logging.getLogger(__name__)

PICKLE_KEY = bytes(32)  # vodozemac wants one. What guards the keys is what guards the conversations: the store
ONE_TIME = "signed_curve25519"
_ROLES = ("master", "self_signing", "user_signing")


class OwnDevice:
    """Its keys are read from the store for each use, so that a step which fails leaves nothing half done."""

    def __init__(self, client: Any, port: Port, user: str, id: str) -> None:
        self.client, self.port = client, port
        self.lock = asyncio.Lock()  # from reading keys to storing them
        self.device = Device(user, id, "", "")
        self.described: Json = {}  # its `device_keys`

    def name(self, kind: str, *which: str) -> str:
        """What a value of this device's is stored under."""
        return _stored_as(f"{self.device.user}/{self.device.id}", kind, *which)

    def shared_name(self, kind: str, *which: str) -> str:
        """The same, for a value that the account's next login goes on with."""
        return _stored_as(self.device.user, kind, *which)

    async def account(self) -> Account:
        return Account.from_pickle(await self.port.load(self.name("account")), PICKLE_KEY)

    def stored(self, account: Account) -> Json:
        return {self.name("account"): account.pickle(PICKLE_KEY)}

    async def publish(self, directory: Directory) -> None:
        """Make the keys that are missing, here or on the server."""
        user, id = self.device.user, self.device.id
        listing = await directory.query([user])
        listed = field(field(listing, "device_keys", dict), user, dict).get(id)
        if await self.port.load(self.name("account")) is None:
            await self.port.save(self.stored(Account()))
        account = await self.account()
        self.device = Device(user, id, *_public(account))
        if fault := await foreign_keys(self.port.load, listing, user, id):  # other clients would not accept new ones
            raise Refused(fault)
        keys = {f"curve25519:{id}": self.device.curve25519, f"ed25519:{id}": self.device.ed25519}
        described = {"user_id": user, "device_id": id, "algorithms": [OLM, MEGOLM], "keys": keys}
        self.described = signed(described, user, account, id)
        if not listed:
            await self._upload(0, needs_fallback=True, device_keys=self.described)
        try:
            await self._cross_sign(public_key(field(field(listing, "master_keys", dict), user, dict)), listed)
        except Refused as error:
            log.warning("Clients will show the device %s of %s as unverified, and may ignore it. %s", id, user, error)

    async def replenish(self, sync: Json) -> None:
        """Others use up a one-time key to begin talking to this device, or the fallback key when none is left."""
        left = field(field(sync, "device_one_time_keys_count", dict), ONE_TIME, int)
        needs_fallback = ONE_TIME not in sync.get("device_unused_fallback_key_types", [ONE_TIME])
        if needs_fallback or left < (await self.account()).max_number_of_one_time_keys // 2:
            await self._upload(left, needs_fallback)

    async def _upload(self, left: int, needs_fallback: bool, **more: Json) -> None:
        async with self.lock:
            account: Any = await self.account()  # the library's stubs lack the fallback key
            account.generate_one_time_keys(
                max(0, account.max_number_of_one_time_keys - left - len(account.one_time_keys))
            )
            if needs_fallback and not account.fallback_key:
                account.generate_fallback_key()
            await self.port.save(self.stored(account))
            one_time = self._signed(account, account.one_time_keys)
            fallback = self._signed(account, account.fallback_key, fallback=True)
            await call(
                self.client, "POST", "keys/upload", {"one_time_keys": one_time, "fallback_keys": fallback} | more
            )
            account.mark_keys_as_published()
            await self.port.save(self.stored(account))

    def _signed(self, account: Account, keys: Json, **more: bool) -> Json:
        """Each is named after itself. The library's ids count up, and would repeat after a backup is restored."""
        user, id = self.device.user, self.device.id
        public = {key.to_bytes()[:8].hex(): key.to_base64() for key in keys.values()}
        return {f"{ONE_TIME}:{name}": signed({"key": key} | more, user, account, id) for name, key in public.items()}

    async def _cross_sign(self, listed_master: str, listed: Json | None) -> None:
        """The identity outlasts a login, so that a new device is signed as the old one was."""
        user, name = self.device.user, f"{self.device.user}/identity"
        if (pickles := await self.port.load(name)) is None:
            await self.port.save({name: (pickles := {role: Account().pickle(PICKLE_KEY) for role in _ROLES})})
        signers = {role: Account.from_pickle(pickles[role], PICKLE_KEY) for role in _ROLES}
        public = {role: signer.ed25519_key.to_base64() for role, signer in signers.items()}
        if not listed_master:
            keys = {
                role: {"user_id": user, "usage": [role], "keys": {f"ed25519:{key}": key}}
                for role, key in public.items()
            }
            body = {f"{role}_key": signed(each, user, signers["master"]) for role, each in keys.items()}
            await call(self.client, "POST", "keys/device_signing/upload", body)
        elif listed_master != public["master"]:
            raise Refused("The account's cross-signing keys were made elsewhere. Verify the device from there.")
        self.described = signed(self.described, user, signers["self_signing"])
        if not is_signed(listed, user, public["self_signing"], public["self_signing"]):
            await call(self.client, "POST", "keys/signatures/upload", {user: {self.device.id: self.described}})


def _stored_as(owner: str, kind: str, *which: str) -> str:
    return f"{owner}/{kind}/{hashlib.sha256(orjson.dumps(which)).hexdigest()[:32]}"


async def foreign_keys(load: Load, listing: Json, user: str, id: str) -> str | None:
    """What is wrong, if the server lists keys for this login whose private halves are not in the store."""
    if not (listed := field(field(listing, "device_keys", dict), user, dict).get(id)):
        return None
    pickle = await load(_stored_as(f"{user}/{id}", "account"))
    if pickle and device_of(listed, user) == Device(user, id, *_public(Account.from_pickle(pickle, PICKLE_KEY))):
        return None
    return (
        f"The login {id} has encryption keys that are not in this store, from another program or a lost "
        "state folder. Log in again, and use the new `token`."
    )


def _public(account: Account) -> tuple[str, str]:
    return account.curve25519_key.to_base64(), account.ed25519_key.to_base64()
