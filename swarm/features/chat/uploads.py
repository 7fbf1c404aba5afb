"""The files of a result, as parts of a reply."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import orjson

from swarm.core.errors import Damaged, Refused, Unavailable
from swarm.core.files import File
from swarm.core.text import excerpt
from swarm.features.chat import queries
from swarm.features.chat.platforms.base import Platform
from swarm.features.chat.styled import Styled
from swarm.store import files
from swarm.store.base import Store, Tx
from swarm.store.outbox import OutboxMessage

_ATTEMPTS = 8  # after which a file that does not get through no longer holds up its chat


@dataclass(frozen=True, slots=True)
class Upload:
    run: str
    name: str
    media_type: str
    sha256: str
    caption: str = ""

    def mark(self, chat: str) -> str:
        """A resumed run's result lists its files again, and a chat that has one does not get it twice."""
        return f"file:{self.run}:{chat}:{self.sha256}:{self.name}"

    def after(self, note: Styled) -> "Upload":
        return replace(self, caption=note.plain.strip())


def of(message: OutboxMessage) -> list[Upload]:
    result = orjson.loads(message.payload) if message.kind == "result" else {}
    listed = result.get("files", ()) if result.get("status") != "cancelled" else ()
    return [Upload(result["id"], file["name"], file["media_type"], file["sha256"]) for file in listed]


async def send(
    store: Store, platform: Platform, message: OutboxMessage, upload: Upload, key: str, mask: Callable[[str], str]
) -> None:
    """If the platform does not take the file, the user is told where it is."""
    bridge, _, chat = message.address.partition(":")
    if await store.read(queries.is_marked, bridge, upload.mark(chat)):
        return
    try:
        file = File(upload.name, await store.read(files.read, upload.sha256), upload.media_type)
        await platform.upload(chat, file, upload.caption, key)
    except (Refused, Damaged, Unavailable) as error:
        if isinstance(error, Unavailable) and (message.attempts < _ATTEMPTS or getattr(error, "wait", None)):
            raise
        why = excerpt(mask(str(error)), 300).rstrip(".")
        note = f"I could not send {upload.name}: {why}. `swarm show {upload.run} --save FOLDER` gets it."
        await platform.send(chat, Styled.of(note), key)


async def mark_sent(tx: Tx, message: OutboxMessage, uploads: Sequence[Upload]) -> None:
    bridge, _, chat = message.address.partition(":")
    for upload in uploads:
        await queries.mark(tx, bridge, upload.mark(chat))
