"""Handing a mail to the SMTP server, and telling what became of it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import cast

import aiosmtplib

from swarm.config.mail import Mail
from swarm.core.errors import Refused, Unavailable
from swarm.core.threads import in_own_thread
from swarm.features.chat.mail import tls
from swarm.features.chat.platforms.base import NotSent

_SECONDS = 60
_DATA_SECONDS = 600  # RFC 5321 asks for this much: a client that gives up sooner sends duplicates
_TOO_LARGE = 552
_CHUNK = 1 << 20


async def send(settings: Mail, to: str, mail: bytes) -> None:
    """A 5xx for the recipient or the content is final. One for the login or the sender is the operator's to mend."""
    async with session(settings) as client:
        try:
            await client.mail(str(settings.address), options=[f"SIZE={len(mail)}"] * client.supports_extension("size"))
            await client.rcpt(to)
        except aiosmtplib.SMTPResponseException as error:
            is_recipients = isinstance(error, aiosmtplib.SMTPRecipientRefused) and error.code != 530
            raise _answer(error, is_recipients or error.code == _TOO_LARGE) from None
        except (aiosmtplib.SMTPException, OSError) as error:
            raise NotSent(f"The SMTP server broke off: {error}") from None
        try:
            await _hand_over(client, mail)
        except (aiosmtplib.SMTPException, OSError) as error:
            if isinstance(error, aiosmtplib.SMTPResponseException) and error.code >= 400:
                raise _answer(error, True) from None
            raise Unavailable(f"The SMTP server did not confirm a mail: {error}") from None


async def _hand_over(client: aiosmtplib.SMTP, mail: bytes) -> None:
    """The library's own `data` holds the event loop for most of a second on a large mail, mending its line ends."""
    answer, transport = await client.execute_command(b"DATA"), client.transport
    if answer.code == aiosmtplib.SMTPStatus.start_input and transport:
        stuffed = mail.replace(b"\n.", b"\n..")
        for start in range(0, len(stuffed), _CHUNK):
            if not transport.is_closing():
                cast(asyncio.WriteTransport, transport).write(stuffed[start : start + _CHUNK])
                await asyncio.sleep(0)
        answer = await client.execute_command(b".", timeout=_DATA_SECONDS)
    if answer.code != aiosmtplib.SMTPStatus.completed:
        raise aiosmtplib.SMTPDataError(answer.code, answer.message)


@asynccontextmanager
async def session(settings: Mail) -> AsyncIterator[aiosmtplib.SMTP]:
    """A connection that is logged in, if the server takes logins."""
    server = settings.smtp
    assert server
    port, security = server.port_and_tls("smtp")
    client = aiosmtplib.SMTP(
        hostname=server.host,
        port=port,
        local_hostname=str(settings.address).partition("@")[2],
        use_tls=security == "implicit",
        start_tls=security == "starttls",
        tls_context=await in_own_thread(tls.context_for, settings),
        timeout=_SECONDS,
    )
    try:
        try:
            await client.connect()
            await client.ehlo()
            if client.supports_extension("auth"):
                await client.login(*settings.login_at(server))
        except aiosmtplib.SMTPAuthenticationError as error:
            raise NotSent(f"{_answer(error, False)} Check `username` and `password`.") from None
        except (aiosmtplib.SMTPException, OSError) as error:
            why = tls.explained(error, security)
            raise NotSent(f"The SMTP server {server.host}:{port} (tls: {security}) cannot be used: {why}") from None
        yield client
        with suppress(aiosmtplib.SMTPException, OSError):
            await client.quit(timeout=1)
    finally:
        client.close()


def _answer(error: aiosmtplib.SMTPResponseException, can_be_final: bool) -> Refused | NotSent:
    said = f"The SMTP server answers {error.code} {' '.join(error.message.split()).rstrip('.')[:300]}."
    return Refused(said) if can_be_final and error.code >= 500 else NotSent(said)
