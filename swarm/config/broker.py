"""The keys for the bus."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError, model_validator

from swarm.config.base import InvalidValue, Listed, Location, Name, Positive, Seconds, Section
from swarm.config.document import Document
from swarm.core.subjects import Subjects

Kind = Literal["embedded", "nats", "mqtt"]
_SCHEMES: dict[str, tuple[Kind, int]] = {
    "nats": ("nats", 4222),
    "tls": ("nats", 4222),
    "mqtt": ("mqtt", 1883),
    "mqtts": ("mqtt", 8883),
}
_NOT_A_URL = (
    "must be `embedded`, or a URL such as nats://host:4222 or mqtt://host:1883 (tls:// and mqtts:// for TLS). "
    "In a password, write / ? # and , as %2F %3F %23 and %2C"
)


def _prefix(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}([./][A-Za-z0-9_-]{1,64}){0,7}", text):
        raise ValueError("must be names of letters, digits, '_' or '-', joined by '.' or '/'")
    return text.replace("/", ".")


class Broker(Section):
    url: Annotated[list[str], Listed] = Field(default_factory=list)
    """`embedded`, or a `nats://`, `tls://`, `mqtt://` or `mqtts://` URL; for a NATS cluster, several."""
    prefix: Annotated[str, AfterValidator(_prefix)] = "swarm"
    """What every subject starts with."""
    user: str | None = None
    """The user name. It may also stand in the URL, as may the password or the token."""
    password: SecretStr | None = None
    """The user's password."""
    token: SecretStr | None = None
    """NATS: a token."""
    nkey: Location | None = None
    """NATS: a file with an nkey seed."""
    credentials: Location | None = None
    """NATS: a `.creds` file."""
    ca: Location | None = None
    """Use TLS, and trust the certificates in this file instead of the system's."""
    cert: Location | None = None
    """Use TLS, and show this client certificate."""
    key: Location | None = None
    """The private key of `cert`, if it is in a file of its own."""
    events: bool = True
    """Publish the events of runs to the broker."""
    max_message_bytes: Annotated[Positive, Field(ge=2048)] | None = None
    """The largest message that swarm sends. By default what the broker announces, or else 1 MB."""
    send_attempts: Positive = 30
    """Attempts, up to an hour apart, at a message that the broker refuses or hangs up on. An outage counts as one."""
    dead_letters: Positive = 10_000
    """Dead letters that are kept. Beyond this, the oldest are deleted."""
    replicas: Annotated[Positive, Field(le=5)] = 1
    """NATS: copies of each stream in a cluster. Unless this is set, an existing stream is not changed."""
    max_stream_bytes: Positive | None = None
    """NATS: the size of each of the two streams, which some accounts demand. A full task stream refuses new tasks."""
    keep_results: Annotated[Seconds, Field(ge=1, le=10**9)] = 7 * 86_400
    """NATS: how long the stream keeps a result. Unless this is set, an existing stream is not changed."""
    ack_seconds: Annotated[Seconds, Field(ge=0.1, le=86_400)] = 10
    """NATS: how long a silent daemon holds a task before it is delivered again."""
    deliveries: Positive = 100
    """NATS: deliveries of one task after which it is a dead letter."""
    sweep_seconds: Seconds = 3
    """NATS: how often to look for tasks whose agent no daemon serves. A task seen twice becomes a dead letter."""
    mqtt_version: Annotated[Literal["5", "3.1.1"], BeforeValidator(str)] = "5"
    """MQTT: the version of the protocol."""
    client_id: Name | None = None
    """MQTT: names the daemon's sessions. By default `<prefix>-daemon`."""

    @property
    def kind(self) -> Kind:
        return _SCHEMES[self.url[0].partition(":")[0]][0] if self.url else "embedded"

    @property
    def subjects(self) -> Subjects:
        return Subjects(self.prefix)

    @property
    def where(self) -> str:
        """The servers, for messages. Credentials have been taken out of `url`."""
        return ", ".join(self.url) or "embedded"

    @model_validator(mode="before")
    @classmethod
    def _take_urls_apart(cls, data: Any) -> Any:
        data = {"url": data} if isinstance(data, str | list) else data
        if not isinstance(data, dict) or data.get("url") is None:
            return data
        listed = data["url"] if isinstance(data["url"], list) else str(data["url"]).split(",")
        urls = [str(url).strip() for url in listed]
        if [url.lower() for url in urls] == ["embedded"]:
            return data | {"url": []}
        servers, keys = [], dict(data)
        for server, found in map(_take_apart, urls):
            servers.append(server)
            for name, value in found.items():
                if keys.setdefault(name, value) != value:
                    raise ValueError(f"`{name}` is given twice, with different values")
        return keys | {"url": servers}

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if len(self.url) > 1 and any(url.startswith("mqtt") for url in self.url):
            raise InvalidValue(("url",), "only NATS takes several URLs")
        for name in ("token", "nkey", "credentials"):
            if getattr(self, name) and self.kind == "mqtt":
                raise InvalidValue((name,), "is for NATS. MQTT takes `user` and `password`, or `cert`")
        for name, needed in (("key", "cert"), ("password", "user")):
            if getattr(self, name) and not getattr(self, needed):
                raise InvalidValue((name,), f"needs `{needed}` too")
        return self


def broker_of(document: Document, url: str | None = None) -> Broker:
    """The bus at a URL, or else the document's, without needing the rest of the configuration."""
    try:
        return Broker.model_validate(url or document.expanded("bus") or {}, context={"folder": document.folder})
    except ValidationError as error:
        problem = error.errors()[0]
        mistake = problem.get("ctx", {}).get("error")
        key = ("bus", *problem["loc"], *(mistake.key if isinstance(mistake, InvalidValue) else ()))
        raise document.error(key, problem["msg"].removeprefix("Value error, ")) from None


def _take_apart(url: str) -> tuple[str, dict[str, str]]:
    """A URL's server, and the keys that its credentials and its query stand for."""
    try:
        parts = urlsplit(url)
        kind, port = _SCHEMES[parts.scheme]
        port = parts.port or port
    except (KeyError, ValueError):
        raise ValueError(_NOT_A_URL) from None
    if not parts.hostname or parts.path.strip("/") or parts.fragment or "@" in parts.query:
        raise ValueError(_NOT_A_URL)
    keys = dict(parse_qsl(parts.query))
    if parts.password is not None:
        keys |= {"user": unquote(parts.username or ""), "password": unquote(parts.password)}
    elif parts.username:
        keys["token" if kind == "nats" else "user"] = unquote(parts.username)
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    return f"{parts.scheme}://{host}:{port}", keys


class TopLevel(Section):
    bus: Broker = Field(default_factory=Broker)
    """`embedded`, a `nats://` or `mqtt://` URL, or a mapping with `url` and further keys."""
