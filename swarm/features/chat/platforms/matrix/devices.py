"""Whose a device is: signed keys, as a homeserver lists them, and cross-signing."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson
from vodozemac import Account, Ed25519PublicKey, Ed25519Signature

from swarm.core.text import Json
from swarm.core.threads import in_own_thread
from swarm.features.chat.platforms.matrix.homeserver import call, field


class Device(NamedTuple):
    user: str
    id: str
    curve25519: str  # to encrypt for it
    ed25519: str  # to check what it signs


@dataclass(frozen=True, slots=True)
class Directory:
    """The devices that are trusted: all that a user's server lists, or those that the user's pinned identity signed."""

    client: Any
    identities: Mapping[str, str]  # by user, the public master key

    async def query(self, users: Iterable[str]) -> Json:
        return await call(self.client, "POST", "keys/query", {"device_keys": {user: [] for user in users}})

    async def devices(self, users: Iterable[str]) -> tuple[list[Device], bool]:
        """And whether every server has answered."""
        listing = await self.query(users := list(users))
        found = await in_own_thread(lambda: [each for user in users for each in self._trusted(listing, user)])
        return found, not listing.get("failures")

    async def owned_by(self, user: str, curve25519: str, enclosed: Json | None = None) -> Device | None:
        """The user's device with this key. One that has logged out since is known by the keys that it `enclosed`."""
        found = self._trusted(await self.query([user]), user, [enclosed] if enclosed else [])
        return next((each for each in found if each.curve25519 == curve25519), None)

    def doubts(self, listing: Json) -> Iterator[str]:
        """Why pinned users can neither write to the bot nor read it. A server that is away says nothing of that."""
        for user, pinned in self.identities.items():
            if self._trusted(listing, user) or user.partition(":")[2] in field(listing, "failures", dict):
                continue
            listed = public_key(field(field(listing, "master_keys", dict), user, dict))
            if listed == pinned:
                why = "their identity has signed none. They have to verify a session"
            elif listed:
                why = "the server lists another master key than `identities`. Ask them which is theirs"
            else:
                why = "the server lists no master key for them. Check their id under `identities`"
            yield f"No device of {user} is trusted: {why}."

    def _trusted(self, listing: Json, user: str, further: Iterable[Json] = ()) -> list[Device]:
        described = [*field(field(listing, "device_keys", dict), user, dict).values(), *further]
        if master := self.identities.get(user):
            signing = field(field(listing, "self_signing_keys", dict), user, dict)
            key = public_key(signing) if is_signed(signing, user, master, master) else ""
            described = [each for each in described if is_signed(each, user, key, key)]
        return [device for each in described if (device := device_of(each, user))]


def device_of(described: Any, user: str) -> Device | None:
    """From its `device_keys`, if it has signed them as this user's."""
    if not isinstance(described, dict) or described.get("user_id") != user:
        return None
    id, keys = field(described, "device_id", str), field(described, "keys", dict)
    device = Device(user, id, field(keys, f"curve25519:{id}", str), field(keys, f"ed25519:{id}", str))
    return device if is_signed(described, user, id, device.ed25519) else None


def public_key(described: Json) -> str:
    """That of a master key or a self-signing key."""
    return str(next(iter(field(described, "keys", dict).values()), ""))


def is_signed(value: Any, user: str, key_id: str, key: str) -> bool:
    try:
        signature = Ed25519Signature.from_base64(value["signatures"][user][f"ed25519:{key_id}"])
        Ed25519PublicKey.from_base64(key).verify_signature(_canonical(value), signature)
    except (LookupError, TypeError, ValueError):
        return False
    return True


def signed(value: Json, user: str, signer: Account, key_id: str | None = None) -> Json:
    """With one more signature. A cross-signing key's id is the key itself."""
    signature = {f"ed25519:{key_id or signer.ed25519_key.to_base64()}": signer.sign(_canonical(value)).to_base64()}
    return value | {"signatures": {user: value.get("signatures", {}).get(user, {}) | signature}}


def _canonical(value: Json) -> bytes:
    covered = {name: each for name, each in value.items() if name not in ("signatures", "unsigned")}
    return orjson.dumps(covered, option=orjson.OPT_SORT_KEYS)
