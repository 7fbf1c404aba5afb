"""The files of a result, as parts of a reply."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import orjson

from swarm.core.errors import Damaged, Refused, Unavailable
from swarm.core.files import File
from swarm.core.text import excerpt
from swarm.features.chat import queries
from swarm.features.chat.platforms.base import NotSent, Platform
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
    size: int
    caption: str = ""

    def mark(self, chat: str) -> str:
        """A resumed run's result lists its files again, and a chat that has one does not get it twice."""
        return f"file:{self.run}:{chat}:{self.sha256}:{self.name}"

    def after(self, note: Styled) -> "Upload":
        return replace(self, caption=note.plain.strip())


@dataclass(frozen=True, slots=True)
class Enclosure:
    text: Styled
    uploads: Sequence[Upload]

    def after(self, note: Styled) -> "Enclosure":
        return replace(self, text=note + self.text)


def of(message: OutboxMessage) -> list[Upload]:
    result = orjson.loads(message.payload) if message.kind == "result" else {}
    listed = result.get("files", ()) if result.get("status") != "cancelled" else ()
    return [Upload(result["id"], file["name"], file["media_type"], file["sha256"], file["size"]) for file in listed]


def with_texts(texts: list[Styled], uploads: list[Upload], room: int) -> Sequence[Styled | Upload | Enclosure]:
    """The parts of a reply. If the files fit in the `room` of one message, they go with the last text."""
    if room and texts and uploads and sum(each.size for each in uploads) <= room:
        return [*texts[:-1], Enclosure(texts[-1], uploads)]
    return [*texts, *uploads]


async def send(
    store: Store, platform: Platform, message: OutboxMessage, upload: Upload, key: str, mask: Callable[[str], str]
) -> None:
    """If the platform does not take the file, the user is told where it is."""
    bridge, _, chat = message.address.partition(":")
    if await store.read(queries.is_marked, bridge, upload.mark(chat)):
        return
    try:
        await platform.upload(chat, await _load(store, upload), upload.caption, key)
    except (Refused, Damaged, Unavailable) as error:
        await platform.send(chat, _excuse(error, message, [upload], mask), key)


async def enclose(
    store: Store, platform: Platform, message: OutboxMessage, part: Enclosure, key: str, mask: Callable[[str], str]
) -> None:
    """As `send`. The text arrives in either case."""
    bridge, _, chat = message.address.partition(":")
    new = [each for each in part.uploads if not await store.read(queries.is_marked, bridge, each.mark(chat))]
    try:
        await platform.enclose(chat, part.text, [await _load(store, each) for each in new], key)
    except (Refused, Damaged, Unavailable) as error:
        if not new or isinstance(error, NotSent):  # the text alone would have to wait as well
            raise
        await platform.send(chat, part.text + Styled.of("\n\n") + _excuse(error, message, new, mask), key)


async def _load(store: Store, upload: Upload) -> File:
    return File(upload.name, await store.read(files.read, upload.sha256), upload.media_type)


def _excuse(error: Exception, message: OutboxMessage, unsent: Sequence[Upload], mask: Callable[[str], str]) -> Styled:
    """Raises the error again while another attempt may help."""
    if isinstance(error, Unavailable) and (message.attempts < _ATTEMPTS or getattr(error, "wait", None)):
        raise error
    names, why = ", ".join(each.name for each in unsent), excerpt(mask(str(error)), 300).rstrip(".")
    return Styled.of(f"I could not send {names}: {why}. `swarm show {unsent[0].run} --save FOLDER` gets it.")


async def mark_sent(tx: Tx, message: OutboxMessage, uploads: Sequence[Upload]) -> None:
    bridge, _, chat = message.address.partition(":")
    for upload in uploads:
        await queries.mark(tx, bridge, upload.mark(chat))
