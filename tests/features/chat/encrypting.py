"""A user's device that encrypts with matrix-nio's own implementation of the protocol, which swarm does not use."""

import asyncio
import io
import json

import nio
from nio.crypto import decrypt_attachment
from vodozemac import Account

from swarm.core.task import new_id

MEGOLM = "m.megolm.v1.aes-sha2"
ENCRYPTED = {"initial_state": [{"type": "m.room.encryption", "content": {"algorithm": MEGOLM}}]}
_ONLY_KEYS = {"room": {"rooms": []}, "account_data": {"not_types": ["*"]}}  # events are fetched by `User`


class Phone:
    def __init__(self, user, folder, loop):
        self.user, self._run = user, lambda work: asyncio.run_coroutine_threadsafe(work, loop).result(60)
        self._read = {}
        self._run(self._open(folder))
        self.sync()

    async def _open(self, folder):
        self.client = nio.AsyncClient(self.user.url, store_path=str(folder))
        self.client.restore_login(self.user.id, self.user.device, self.user.token)

    def close(self):
        self._run(self.client.close())

    def sync(self):
        async def sync():
            await self.client.sync(0, _ONLY_KEYS)
            if self.client.should_upload_keys:
                await self.client.keys_upload()
            if self.client.should_query_keys:
                await self.client.keys_query()

        self._run(sync())

    def new_key(self, room):
        """Begin a room key, and give the messages that would bring it to the others."""

        async def begin():
            self.client.olm.outbound_group_sessions.pop(room, None)
            self.client.olm.users_for_key_query.update(members := list(self.user.members(room)))
            await self.client.keys_query()
            if missing := self.client.olm.get_missing_sessions(members):
                await self.client.keys_claim(missing)
            _, messages = self.client.olm.share_group_session(room, members, ignore_unverified_devices=True)
            self.client.olm.outbound_group_sessions[room].shared = True
            return messages

        return self._run(begin())

    def deliver(self, messages, sender=None):
        (sender or self.user).call("PUT", f"sendToDevice/m.room.encrypted/{new_id()}", messages)

    def encrypt(self, room, content, kind="m.room.message"):
        if room not in self.client.olm.outbound_group_sessions:
            self.deliver(self.new_key(room))
        relation = {name: content.pop(name) for name in ["m.relates_to"] if name in content}
        return self.client.olm.group_encrypt(room, {"type": kind, "content": content}) | relation

    def write(self, room, body, kind="m.room.message", **content):
        content = {"msgtype": "m.text", "body": body} | content
        return self.user.post(room, "m.room.encrypted", self.encrypt(room, content, kind))

    def upload(self, room, name, data, caption, **changes):
        stored, secret = self._run(self.client.upload(io.BytesIO(data), encrypt=True, filesize=len(data)))
        file = secret | {"url": stored.content_uri} | changes
        return self.write(room, caption, msgtype="m.file", filename=name, file=file)

    def download(self, content):
        file = content["file"]
        return decrypt_attachment(self.user.download(file), file["key"]["k"], file["hashes"]["sha256"], file["iv"])

    def read(self, room, sender):
        """A sender's events, decrypted, with `None` for each that this device cannot read. None may be in the clear."""
        events = self.user.events(room, sender)
        assert {each["type"] for each in events} <= {"m.room.encrypted"}
        if unread := [each for each in events if not self._read.get(each["event_id"])]:
            self.sync()
        for each in unread:
            clear = self.client.olm.decrypt_event(nio.Event.parse_event(each | {"room_id": room}), room)
            self._read[each["event_id"]] = getattr(clear, "source", None)
        return [self._read[each["event_id"]] for each in events]

    def heard(self, room, sender):
        return [
            each and each["content"] for each in self.read(room, sender) if not each or each["type"] != "m.reaction"
        ]


class Identity:
    """A user's cross-signing keys."""

    def __init__(self, user):
        self.user, master, self._signer = user, Account(), Account()
        self.key = master.ed25519_key.to_base64()
        keys = {"master_key": self._key(master, "master"), "self_signing_key": self._key(self._signer, "self_signing")}
        user.call("POST", "keys/device_signing/upload", {name: self._signed(key, master) for name, key in keys.items()})

    def sign(self, device):
        keys = keys_of(self.user)["device_keys"][device]
        self.user.call("POST", "keys/signatures/upload", {self.user.id: {device: self._signed(keys, self._signer)}})

    def _key(self, account, usage):
        key = account.ed25519_key.to_base64()
        return {"user_id": self.user.id, "usage": [usage], "keys": {f"ed25519:{key}": key}}

    def _signed(self, value, account):
        bare = {name: each for name, each in value.items() if name not in ("signatures", "unsigned")}
        signature = account.sign(json.dumps(bare, sort_keys=True, separators=(",", ":")).encode()).to_base64()
        return bare | {"signatures": {self.user.id: {f"ed25519:{account.ed25519_key.to_base64()}": signature}}}


def keys_of(user):
    listing = user.call("POST", "keys/query", {"device_keys": {user.id: []}})
    return {kind: keys.get(user.id) for kind, keys in listing.items()}
