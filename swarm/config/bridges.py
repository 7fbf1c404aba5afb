"""The keys for chat."""

from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, WithJsonSchema, field_validator

from swarm.config.base import Folded, Name, Positive, Seconds, Section


def _base_url(url: str) -> str:
    parts = urlsplit(url := url.strip())
    if parts.scheme not in ("http", "https", "ws", "wss") or not parts.hostname:
        raise ValueError("must be a whole address, such as https://chat.example.org")
    return url.rstrip("/")


def _id(text: str) -> str:
    if text.strip() in ("", "*"):
        raise ValueError("must be one id. There is no way to let everybody in")
    return text.strip()


BaseUrl = Annotated[str, AfterValidator(_base_url)]
Id = Annotated[str, AfterValidator(_id), WithJsonSchema({"type": ["string", "integer"]})]
Ids = Annotated[list[Id], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
Token = Annotated[SecretStr, AfterValidator(lambda token: SecretStr(token.get_secret_value().strip()))]


class Rate(Section):
    messages: Positive = 20
    """Messages that one user may send in a period. The rest are dropped, and the user is told once."""
    per: Seconds = 60
    """The period, which starts with its first message."""


class Bridge(Section):
    platform: Annotated[str, Folded] = ""
    """`telegram`, `slack`, `discord`, `matrix`, or an entry point in `swarm.bridges`. By default the bridge's name."""
    token: Token | None = None
    """The bot's token."""
    app_token: Token | None = None
    """Slack's app-level token, for Socket Mode."""
    url: BaseUrl | None = None
    """Where the platform's API is. Matrix needs its homeserver here; the others know their own."""
    gateway_url: BaseUrl | None = None
    """Where Discord's gateway is, if not in the usual place."""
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
    """Give a stranger who writes in private a code for `swarm pair`. If false, strangers get no answer."""
    rate: Rate = Field(default_factory=Rate)
    """How many messages each user may send. `/stop` always gets through."""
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
    """For a message that may or may not have arrived, where no key removes duplicates: mark and repeat it, or not."""

    @property
    def bot_token(self) -> str:
        return self.token.get_secret_value() if self.token else ""

    @property
    def connection(self) -> tuple[object, ...]:
        """What cannot change without connecting anew."""
        return self.platform, self.token, self.app_token, self.url, self.gateway_url, self.options


class Pairing(Section):
    expire: Seconds = 900
    """How long a code is valid."""
    codes_per_day: Positive = 3
    """Codes that one stranger is given in a day."""
    pending: Positive = 20
    """Codes that are open at once on one bridge."""
    wrong_codes: Positive = 5
    """Wrong codes after which `swarm pair` takes none until `expire` has passed."""


class TopLevel(Section):
    """Top-level keys for chat."""

    bridges: dict[Name, Bridge] = Field(default_factory=dict)
    """Connections to chat platforms, by name."""
    pairing: Pairing = Field(default_factory=Pairing)
    """Limits on the codes that let chat users in."""

    @field_validator("bridges")
    @classmethod
    def _name_platforms(cls, bridges: dict[str, Bridge]) -> dict[str, Bridge]:
        return {
            name: bridge.model_copy(update={"platform": bridge.platform or name.lower()})
            for name, bridge in bridges.items()
        }
