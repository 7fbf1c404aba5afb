"""One connection to the IMAP server. imapclient blocks, so each command runs on a thread."""

import logging
import socket
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

from imapclient import SEEN, IMAPClient
from imapclient.exceptions import IMAPClientError, LoginError

from swarm.config.mail import Mail
from swarm.core.errors import Unavailable
from swarm.core.threads import in_own_thread
from swarm.features.chat.mail import tls
from swarm.features.chat.mail.headers import Headers

logging.getLogger("imapclient").setLevel(logging.WARNING)  # below that, it logs the commands and what they fetch

T = TypeVar("T")
_SECONDS = 60  # for each answer
_LONGEST_IDLE = 25 * 60  # servers hang up after 30 minutes
_LONGEST_HEADERS = 100_000
_DAY = 86_400


class Folder(NamedTuple):
    validity: int  # when this changes, all its mail has new UIDs
    last: int  # no mail in it has a higher UID


class Arrival(NamedTuple):
    uid: int
    at: float  # by the server's clock
    size: int
    mail: Headers


class Mailbox:
    def __init__(self, settings: Mail) -> None:
        self._settings = settings
        self._client: Any = None
        self._busy = threading.Lock()
        self._is_closed = False

    async def open(self) -> None:
        await self._run(self._log_in)

    def close(self) -> None:
        """It returns at once, and ends any command that is under way."""
        self._is_closed = True
        if self._client:
            with suppress(OSError):
                socket.socket.shutdown(self._client.socket(), socket.SHUT_RDWR)  # TLS's own is not for another thread
        threading.Thread(target=self._release, daemon=True).start()

    async def select(self) -> Folder:
        found = await self._run(self._client.select_folder, self._settings.folder)
        if b"UIDNEXT" in found:
            return Folder(found[b"UIDVALIDITY"], found[b"UIDNEXT"] - 1)
        return Folder(found[b"UIDVALIDITY"], max(await self.search("UID", "*"), default=0))

    async def search(self, *criteria: object) -> list[int]:
        return sorted(await self._run(self._client.search, criteria))

    async def since(self, time: float) -> list[int]:
        """With up to two days more: a search knows only dates, in the server's zone."""
        return await self.search("SINCE", datetime.fromtimestamp(time - _DAY, UTC).date())

    async def arrivals(self, uids: Sequence[int]) -> list[Arrival]:
        """Of those that are still there."""

        def fetch() -> list[Arrival]:
            found = self._client.fetch(
                uids, ["INTERNALDATE", "RFC822.SIZE", f"BODY.PEEK[HEADER]<0.{_LONGEST_HEADERS}>"]
            )
            return [
                Arrival(uid, fields[b"INTERNALDATE"].timestamp(), fields[b"RFC822.SIZE"], _whole_headers(raw))
                for uid, fields in sorted(found.items())
                if (raw := _content(fields)) is not None
            ]

        return await self._run(fetch)

    async def read(self, uid: int, section: str, most: int) -> bytes | None:
        """The start of a mail or of one of its parts, unless it has been deleted."""
        found = await self._run(self._client.fetch, [uid], [f"BODY.PEEK[{section}]<0.{most}>"])
        return _content(found.get(uid, {}))

    async def mark_seen(self, uids: Sequence[int]) -> None:
        if uids:
            await self._run(self._client.add_flags, uids, [SEEN], True)

    async def idle(self, seconds: float) -> bool:
        """Wait for news of the folder, for so long at most. False, at once, if the server gives none."""

        def wait() -> bool:
            if not self._client.has_capability("IDLE"):
                return False
            self._client.idle()
            self._client.idle_check(min(seconds, _LONGEST_IDLE))
            self._client.idle_done()
            return True

        return await self._run(wait)

    def _log_in(self) -> None:
        server = self._settings.imap
        assert server
        (port, security), context = server.port_and_tls("imap"), tls.context_for(self._settings)
        user, password = self._settings.login_at(server)
        try:
            self._client = IMAPClient(
                server.host, port, ssl=security == "implicit", ssl_context=context, timeout=_SECONDS
            )
            self._client.normalise_times = False
            if security == "starttls":
                self._client.starttls(context)
            if not self._is_closed:
                (self._client.login if (user + password).isascii() else self._client.plain_login)(user, password)
        except LoginError as error:
            raise Unavailable(f"The IMAP server refuses the login: {error} Check `username` and `password`.") from None
        except (IMAPClientError, OSError) as error:
            why = tls.explained(error, security)
            raise Unavailable(f"The IMAP server {server.host}:{port} (tls: {security}) cannot be used: {why}") from None

    async def _run(self, command: Callable[..., T], *arguments: object) -> T:
        def run() -> T:
            with self._busy:
                return command(*arguments)

        try:
            return await in_own_thread(run)
        except (IMAPClientError, OSError) as error:
            raise Unavailable(f"The IMAP server failed: {error}") from None

    def _release(self) -> None:
        with self._busy, suppress(OSError):
            if self._client:
                self._client.shutdown()


@asynccontextmanager
async def connected(settings: Mail) -> AsyncIterator[Mailbox]:
    mailbox = Mailbox(settings)
    try:
        await mailbox.open()
        yield mailbox
    finally:
        mailbox.close()


def _content(fields: dict[bytes, Any]) -> bytes | None:
    return next((value for name, value in fields.items() if name.startswith(b"BODY[")), None)


def _whole_headers(raw: bytes) -> Headers:
    """Headers that are cut short are not read at all: the rest could contradict them."""
    return Headers(raw if len(raw) < _LONGEST_HEADERS else b"")
