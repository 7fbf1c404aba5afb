"""The keys that only an e-mail bridge has."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, SecretStr, model_validator

from swarm.config.base import Folded, Listed, Location, Seconds, Section

ADDRESS = re.compile(r"[\w.!#$%&'*+=?^`{|}~-]{1,64}@[a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63}){0,8}", re.ASCII | re.I)
"""An address without quotes or a name. It has no `/`, which in a chat's id sets off the thread."""

_HOST_AND_PORT = re.compile(r"([^:]+|\[.+\]):(\d+)")
_STARTTLS_PORTS = (25, 143, 587, 2525)
_KNOWN_IDS = {"imap.gmail.com": "mx.google.com", "imap.googlemail.com": "mx.google.com"}


def mail_address(text: str) -> str:
    if not ADDRESS.fullmatch(address := text.strip().lower()):
        raise ValueError("must be one whole e-mail address without a name, such as ann@example.org")
    return address


def _host(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*", host := text.strip().lower().strip("[]")):
        raise ValueError("must be a host's name, such as mail.example.org")
    return host


Host = Annotated[str, AfterValidator(_host)]


class MailServer(Section):
    host: Host
    """The server's name."""
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """By default 993 for IMAP and 587 for SMTP, or the usual port for the given `tls`."""
    tls: Annotated[Literal["implicit", "starttls", "none"], Folded] | None = None
    """By default `starttls` on the ports 25, 143, 587 and 2525, else `implicit`. `none` exposes the password."""
    username: str | None = None
    """The login, if it is not the bridge's."""
    password: SecretStr | None = None
    """The password, if it is not the bridge's."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        if not isinstance(data, str):
            return data
        found = _HOST_AND_PORT.fullmatch(data.strip())
        return {"host": found[1], "port": found[2]} if found else {"host": data}

    def port_and_tls(self, protocol: Literal["imap", "smtp"]) -> tuple[int, str]:
        if self.port:
            return self.port, self.tls or ("starttls" if self.port in _STARTTLS_PORTS else "implicit")
        tls = self.tls or ("implicit" if protocol == "imap" else "starttls")
        implicit, other = (993, 143) if protocol == "imap" else (465, 587)
        return implicit if tls == "implicit" else other, tls


class Mail(Section):
    address: Annotated[str, AfterValidator(mail_address)] | None = None
    """E-mail: the agent's own address."""
    aliases: Annotated[list[Annotated[str, AfterValidator(mail_address)]], Listed] = Field(default_factory=list)
    """E-mail: other addresses whose mail arrives in this mailbox and is answered, from `address`."""
    username: str | None = None
    """E-mail: the login at both servers. By default the `address`."""
    password: SecretStr | None = None
    """E-mail: the password at both servers."""
    imap: MailServer | None = None
    """E-mail: the server that holds the mailbox. `host` or `host:port` will do."""
    smtp: MailServer | None = None
    """E-mail: the server that sends. `host` or `host:port` will do."""
    ca_file: Location | None = None
    """E-mail: trust the certificates in this file instead of the system's."""
    folder: str = "INBOX"
    """E-mail: the folder to read."""
    poll: Seconds = 60
    """E-mail: how often to look for mail that the server has not announced."""
    authserv_id: Host | None = None
    """E-mail: the name with which your server starts its `Authentication-Results` headers. Gmail's is known."""
    verify_sender: bool = True
    """E-mail: take only mail whose sender your server vouches for. If false, anybody can write as anybody."""

    @property
    def trusted_server(self) -> str | None:
        return self.authserv_id or _KNOWN_IDS.get(self.imap.host if self.imap else "")

    def login_at(self, server: MailServer) -> tuple[str, str]:
        password = server.password or self.password
        return server.username or self.username or self.address or "", password.get_secret_value() if password else ""
