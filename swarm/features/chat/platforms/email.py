"""E-mail, over IMAP and SMTP. A chat is a person's address, and each thread with them `<address>/<thread>`."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import orjson

from swarm.config.bridges import Bridge
from swarm.config.mail import ADDRESS
from swarm.core.errors import DECODING_ERRORS, ConfigError, Refused, TooLarge, Unavailable
from swarm.core.files import File
from swarm.core.text import Json, excerpt
from swarm.core.threads import in_own_thread
from swarm.features.chat.mail import authentication, bodies, imap, incoming, outgoing, smtp
from swarm.features.chat.mail.imap import Arrival, Folder, Mailbox
from swarm.features.chat.platforms.base import Choice, Incoming, Platform, Port
from swarm.features.chat.styled import Styled
from swarm.tools.parsing.process import Unparsable, in_own_process

log = logging.getLogger(__name__)

LARGEST_MAIL = 50_000_000  # bytes that are read of a mail
_SMALL = 50_000  # bytes of plain text, which need no process of their own
_DAY = 86_400
_OLDEST = 28 * _DAY  # a little less than a message's id is remembered
_BATCH = 50
_HEALTHY_SECONDS = 10  # a connection that lasted this long is made anew, and its loss is not reported


@dataclass(frozen=True, slots=True)
class Cursor:
    folder: str  # the address and the folder's name
    began: int  # what arrived before this second is history
    validity: int
    last: int  # the UID up to which all is dealt with
    latest: float = 0  # when the newest mail up to `last` arrived


class Email(Platform):
    needs = ("address", "imap", "smtp")
    enclosed_bytes = 15_000_000  # once encoded, this is within the 25 MB that most servers take

    def __init__(self, settings: Bridge, port: Port) -> None:
        super().__init__(settings, port)
        self._connections = asyncio.Semaphore(4)  # besides the one that listens: servers allow few

    @classmethod
    async def probe(cls, settings: Bridge) -> str:
        async with imap.connected(settings) as mailbox, smtp.session(settings):
            folder = await mailbox.select()
            if settings.verify_sender and folder.last:
                await _compare_server(mailbox, folder, settings)
        return str(settings.address)

    async def listen(self) -> None:
        """Servers and routers drop idle connections all the time, which must not cut short a mail being sent."""
        while True:
            async with imap.connected(self.settings) as mailbox:
                began = time.monotonic()
                try:
                    await self._watch(mailbox)
                except Unavailable:
                    if time.monotonic() - began < _HEALTHY_SECONDS:
                        raise

    async def _watch(self, mailbox: Mailbox) -> None:
        folder = await mailbox.select()
        cursor = await self._first_cursor(folder)
        self.port.connected()
        while True:
            if folder.validity != cursor.validity:
                cursor = await self._read_renumbered(mailbox, folder, cursor)
            elif folder.last > cursor.last:
                cursor = await self._read_new(mailbox, folder, cursor)
            elif not await mailbox.idle(self.settings.poll):
                await asyncio.sleep(self.settings.poll)
            folder = await mailbox.select()

    async def _first_cursor(self, folder: Folder) -> Cursor:
        name = f"{self.settings.address} {self.settings.folder}"
        if (known := await self.port.cursor()) and known.get("folder") == name:
            return Cursor(**known)
        return await self._keep(Cursor(name, int(time.time()), *folder))

    async def _keep(self, cursor: Cursor) -> Cursor:
        await self.port.receive([], asdict(cursor))
        return cursor

    async def _read_new(self, mailbox: Mailbox, folder: Folder, cursor: Cursor) -> Cursor:
        """Old mail that somebody moves into the folder has new UIDs too."""
        uids = await mailbox.search("UID", f"{cursor.last + 1}:{folder.last}")
        for start in range(0, len(uids), _BATCH):
            arrivals = await mailbox.arrivals(batch := uids[start : start + _BATCH])
            await self._take(mailbox, folder, [each for each in arrivals if each.at > cursor.began - _DAY])
            latest = min(max([cursor.latest, *(each.at for each in arrivals)]), time.time())
            cursor = replace(cursor, last=batch[-1], latest=latest)
            if cursor.last < folder.last:
                await self._keep(cursor)
        return await self._keep(replace(cursor, last=folder.last))

    async def _read_renumbered(self, mailbox: Mailbox, folder: Folder, cursor: Cursor) -> Cursor:
        """All recent mail is offered again, and the port knows what it has had. A move may have reset its times."""
        log.info("The mail of %s has new UIDs. Looking for what has not been answered.", self.settings.address)
        uids = await mailbox.since(max(cursor.began, cursor.latest, time.time() - _OLDEST))
        for start in range(0, len(uids), _BATCH):
            arrivals = await mailbox.arrivals(uids[start : start + _BATCH])
            recent = [each for each in arrivals if min(each.at, each.mail.date or each.at) >= cursor.began]
            await self._take(mailbox, folder, recent)
        return await self._keep(replace(cursor, validity=folder.validity, last=folder.last))

    async def _take(self, mailbox: Mailbox, folder: Folder, arrivals: Sequence[Arrival]) -> None:
        """Store a mail, then mark it seen. The cursor moves last, so a crash leaves neither undone."""
        for arrival in arrivals:
            mail = arrival.mail
            is_welcome = await self.port.welcomes(mail.sender)
            if why := await in_own_thread(self._objection, arrival, is_welcome):
                level = logging.WARNING if is_welcome and not mail.is_automatic else logging.INFO
                which = f"{excerpt(mail.subject, 100)!r}, {mail.id or 'no Message-ID'}"
                log.log(level, "A mail from %s (%s) is left unread: %s.", mail.sender or "nobody", which, why)
            elif not is_welcome:
                await self.port.receive([incoming.envelope_of(mail)])
            elif message := await self._with_content(mailbox, folder, arrival):
                await self.port.receive([message])
                await mailbox.mark_seen([arrival.uid])

    def _objection(self, arrival: Arrival, is_welcome: bool) -> str | None:
        if min(arrival.at, arrival.mail.date or arrival.at) < time.time() - _OLDEST:
            return f"it is more than {_OLDEST // _DAY} days old"
        if not (is_welcome or self.settings.pairing):
            return "its sender is not let in"
        return incoming.objection(arrival.mail, self.settings)

    async def _with_content(self, mailbox: Mailbox, folder: Folder, arrival: Arrival) -> Incoming | None:
        if (raw := await mailbox.read(arrival.uid, "", LARGEST_MAIL)) is None:
            return None
        message = incoming.envelope_of(mail := arrival.mail)
        try:
            is_simple = len(raw) < _SMALL and mail.first("content-type").lower().startswith("text/plain")
            parse = in_own_thread(bodies.read, raw) if is_simple else in_own_process(bodies.read, raw, line="mail")
            body = bodies.Body(**await parse)
        except (Unparsable, *DECODING_ERRORS) as error:
            return replace(message, unreadable=f"I could not read that mail: {error}.")
        if len(raw) == LARGEST_MAIL < arrival.size:
            message = replace(message, unreadable=f"I read only the first {LARGEST_MAIL:,} bytes of that mail.")
        place = {"validity": folder.validity, "uid": arrival.uid, "at": arrival.at, "id": message.id}
        known = await self.port.thread(message.chat)
        return replace(message, **await in_own_thread(incoming.content_of, mail, body, place, self.settings, known))

    async def fetch(self, source: str, most: int) -> bytes:
        file = orjson.loads(source)
        room = most * (2 if file["encoding"] == "base64" else 4) + 1000
        async with self._connections, imap.connected(self.settings) as mailbox:
            uid = await _find(mailbox, file, self.settings)
            raw = await mailbox.read(uid, file["section"], room) if uid else None
        if raw is None or (file["size"] and not raw):
            raise Refused("its mail is no longer in my mailbox.")
        if len(raw) == room:
            raise TooLarge
        if len(raw) < _SMALL:
            return bodies.content_of(raw, file["encoding"])
        return await in_own_process(bodies.content_of, raw, file["encoding"], line="mail")

    def fits(self, text: Styled) -> bool:
        return True

    async def send(self, chat: str, text: Styled, key: str) -> None:
        await self._send(chat, text, key)

    async def offer(self, chat: str, text: Styled, key: str, choices: Sequence[Choice]) -> None:
        await self._send(chat, text, key, request=choices[0].command.split()[1])

    async def upload(self, chat: str, file: File, caption: str, key: str) -> None:
        await self._send(chat, Styled.of(f"{caption}\n{file.name}".strip()), key, [file])

    async def enclose(self, chat: str, text: Styled, files: Sequence[File], key: str) -> None:
        await self._send(chat, text, key, files)

    async def _send(self, chat: str, text: Styled, key: str, files: Sequence[File] = (), request: str = "") -> None:
        if not ADDRESS.fullmatch(to := chat.partition("/")[0]):
            raise Refused(f"{to!r} is no e-mail address.")
        thread, sender = await self.port.thread(chat), str(self.settings.address)
        async with self._connections:
            mail = await in_own_thread(outgoing.compose, sender, chat, thread, text, files, key, request)
            try:
                await smtp.send(self.settings, to, mail)
            except Unavailable as error:
                log.warning("A mail to %s must wait. %s", to, error)
                raise

    async def acknowledge(self, chat: str, id: str) -> bool:
        """Nobody wants a mail that says so."""
        return True

    async def show_progress(self, chat: str, text: str, id: str | None) -> None:
        return None


async def _compare_server(mailbox: Mailbox, folder: Folder, settings: Bridge) -> None:
    """Raises if the latest mails show that `authserv_id` would let nobody in."""
    uids = await mailbox.search("UID", f"{max(folder.last - _BATCH, 1)}:{folder.last}")
    topmost = [each.mail.first("authentication-results") for each in await mailbox.arrivals(uids)] if uids else []
    if names := authentication.other_servers(topmost, settings.trusted_server):
        raise ConfigError(
            f"`authserv_id` is {settings.trusted_server or 'not set'}, so none of the latest mails would be let in. "
            f"Their Authentication-Results start with {', '.join(map(repr, names[:3]))}: use that if it is your server."
        )


async def _find(mailbox: Mailbox, place: Json, settings: Bridge) -> int | None:
    """A mail's present UID. A forged copy has its id too."""
    if (await mailbox.select()).validity == place["validity"]:
        return int(place["uid"])
    uids = await mailbox.since(place["at"])
    for end in range(len(uids), 0, -_BATCH):
        for each in await mailbox.arrivals(uids[max(end - _BATCH, 0) : end]):
            if incoming.id_of(each.mail) == place["id"] and not incoming.objection(each.mail, settings):
                return each.uid
    return None
