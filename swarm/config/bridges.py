"""The keys for chat."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, SecretStr, WithJsonSchema, field_validator

from swarm.config.base import Folded, InvalidValue, Listed, Name, Positive, Seconds, Section, is_address
from swarm.config.mail import Mail, mail_address


def _base_url(url: str) -> str:
    if not is_address(url := url.strip(), ("http", "https", "ws", "wss")):
        raise ValueError("must be a whole address, such as https://chat.example.org")
    return url.rstrip("/")


def _id(text: str) -> str:
    if text.strip() in ("", "*"):
        raise ValueError("must be one id. There is no way to let everybody in")
    return text.strip()


def _master_key(text: str) -> str:
    key = "".join(text.split()).removeprefix("ed25519:").rstrip("=")
    if not re.fullmatch(r"[A-Za-z0-9+/]{43}", key):
        raise ValueError("must be a public master key: 43 characters of base64")
    return key


MasterKey = Annotated[str, AfterValidator(_master_key)]
BaseUrl = Annotated[str, AfterValidator(_base_url)]
Id = Annotated[str, AfterValidator(_id), WithJsonSchema({"type": ["string", "integer"]})]
Ids = Annotated[list[Id], Listed]
Token = Annotated[SecretStr, AfterValidator(lambda token: SecretStr(token.get_secret_value().strip()))]


class Rate(Section):
    messages: Positive = 20
    """Messages that one user may send in a period. The rest are dropped, and the user is told once."""
    per: Seconds = 60
    """The length of a period, which starts with the user's first message."""


class Bridge(Mail):
    platform: Annotated[str, Folded] = ""
    """`telegram`, `slack`, `discord`, `matrix`, `email`, or one in `swarm.bridges`. By default the bridge's name."""
    token: Token | None = None
    """The bot's token."""
    app_token: Token | None = None
    """Slack's app-level token, for Socket Mode."""
    url: BaseUrl | None = None
    """Where the platform's API is. Matrix needs its homeserver here; the others know their own."""
    gateway_url: BaseUrl | None = None
    """Where Discord's gateway is, if not in the usual place."""
    identities: dict[Id, MasterKey] = Field(default_factory=dict)
    """On Matrix, users' public master keys. Only the devices that these users have cross-signed are trusted."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Settings for a platform that an entry point adds."""

    agent: str | None = None
    """The agent that answers. By default `main`, or the only one."""
    routes: dict[Id, str] = Field(default_factory=dict)
    """Other agents for some chats, by the chat's id. A thread follows its chat."""
    allow: Ids = Field(default_factory=list)
    """The ids of users who are let in, besides approvers and those who have paired."""
    approvers: Ids = Field(default_factory=list)
    """The ids of users who may approve calls."""
    pairing: bool = True
    """Answer a stranger's private message with a code for `swarm pair`, not silence. Off for e-mail unless set."""
    rate: Rate = Field(default_factory=Rate)
    """How many messages each user may send: for e-mail, 100 a day unless set. `/stop` always gets through."""
    busy: Annotated[Literal["steer", "queue"], Folded] = "steer"
    """Whether a message that comes during a run steers it, or waits as the next task."""
    progress: Literal[False] | Seconds = 30
    """How long a run works before a line in the chat shows its progress, or `false` for never."""
    max_file_bytes: Positive = 20_000_000
    """The largest file that is taken into the workspace."""
    file_timeout: Seconds = 60
    """How long one file may take to download."""
    max_parts: Positive = 20
    """The most messages that one reply is split into. The rest of it is cut."""
    in_doubt: Annotated[Literal["repeat", "skip"], Folded] = "repeat"
    """If a message may have arrived, and the platform cannot drop duplicates: send it again, marked, or skip it."""

    @property
    def bot_token(self) -> str:
        return self.token.get_secret_value() if self.token else ""

    @property
    def is_mail(self) -> bool:
        """A platform from another package may be named `email` too, but has only `options`."""
        return self.platform == "email" and self.address is not None

    @property
    def connection(self) -> tuple[object, ...]:
        """What cannot change without connecting anew."""
        keys = ("platform", "token", "app_token", "url", "gateway_url", "identities", "options", *Mail.model_fields)
        return tuple(getattr(self, key) for key in keys)


class Pairing(Section):
    expire: Seconds = 900
    """How long a code is valid."""
    codes_per_day: Positive = 3
    """Codes that one stranger is given in a day."""
    pending: Positive = 20
    """Codes that are open at once on one bridge."""
    wrong_codes: Positive = 5
    """After this many wrong codes, `swarm pair` refuses all codes until `expire` has passed."""


class TopLevel(Section):
    """Top-level keys for chat."""

    bridges: dict[Name, Bridge] = Field(default_factory=dict)
    """Connections to chat platforms, by name."""
    pairing: Pairing = Field(default_factory=Pairing)
    """Limits on the codes that let chat users in."""

    @field_validator("bridges")
    @classmethod
    def _name_platforms(cls, bridges: dict[str, Bridge]) -> dict[str, Bridge]:
        named = {
            name: bridge.model_copy(update={"platform": bridge.platform or name.lower()})
            for name, bridge in bridges.items()
        }
        return {name: _for_mail(name, each) if each.is_mail else each for name, each in named.items()}


def _for_mail(name: str, bridge: Bridge) -> Bridge:
    """Anybody can send mail, so strangers get no answer. Two robots answer each other slowly, so a period is long."""

    def address(key: str, text: str) -> str:
        try:
            return mail_address(text)
        except ValueError as error:
            raise InvalidValue((name, key), f"{text[:100]!r} {error}") from None

    defaults = {"pairing": False, "rate": Rate(messages=100, per=86_400)}
    changes: dict[str, object] = {key: value for key, value in defaults.items() if key not in bridge.model_fields_set}
    changes |= {key: [address(key, each) for each in getattr(bridge, key)] for key in ("allow", "approvers")}
    return bridge.model_copy(update=changes | {"routes": {chat.lower(): to for chat, to in bridge.routes.items()}})
