"""What an adapter for a chat platform is, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, Self

import aiohttp
from yarl import URL

from swarm.config.bridges import Bridge
from swarm.core.errors import Refused, TooLarge, Unavailable
from swarm.core.files import File
from swarm.core.http import proxy_for, read_capped
from swarm.core.task import new_id
from swarm.features.chat.styled import Styled

AGAIN = Styled.of("(Sent again: this may have reached you already.)\n")


@dataclass(frozen=True, slots=True)
class Attachment:
    name: str
    size: int | None  # as the sender claims
    source: str  # what `Platform.fetch` needs to get it, also after a restart
    media_type: str | None = None


@dataclass(frozen=True, slots=True)
class Quote:
    """What is shown as part of a message, and is not its sender's own words."""

    # A "thread" is the message that one began with. A mail's "history" may have the sender's answers typed into it.
    kind: Literal["reply", "thread", "history", "forward", "preview"]
    text: str
    author: str = ""
    own: bool = False  # the bot wrote it
    at: float | None = None  # when a forwarded message was first sent


@dataclass(frozen=True, slots=True)
class Incoming:
    id: str  # unique on this bridge, and the same at each redelivery
    chat: str  # where to answer: `<chat>`, or `<chat>/<thread>`
    user: str
    text: str = ""  # without the mention of the bot
    name: str = ""
    group: bool = False
    mentioned: bool = False
    bot: bool = False
    files: Sequence[Attachment] = ()
    unreadable: str | None = None  # what to tell the user about content that cannot be read
    quotes: Sequence[Quote] = ()
    thread: Any = None  # a JSON value that replies need, which `Port.thread` gives back
    request: str | None = None  # where every reply names its original: the request that this answers, or ""
    untrusted: str = ""  # the source of untrusted text that its own words count as
    gist: str | None = None  # of an answer to a request: its text, without a footer that can be no reservation

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> Self:
        fields["files"] = [Attachment(**each) for each in fields["files"]]
        fields["quotes"] = [Quote(**each) for each in fields.get("quotes", ())]
        return cls(**fields)

    @property
    def addressed(self) -> bool:
        return not self.bot and (self.mentioned or not self.group)


@dataclass(frozen=True, slots=True)
class Choice:
    """A button or a reaction. To pick it is to send `command` to the chat."""

    label: str
    command: str  # at most 64 bytes
    emoji: str = ""


@dataclass(frozen=True, slots=True)
class Fault:
    """What does not work although the connection does, and how to mend it."""

    text: str
    verdict: Literal["warning", "failed"] = "failed"


Load = Callable[[str], Awaitable[Any]]  # as `Port.load`


class NotSent(Unavailable):
    """The platform certainly did not take a message. After any other transient error, it may have."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait  # the seconds that a rate limit asks for


class Port(Protocol):
    """An adapter's way into swarm."""

    def connected(self) -> None:
        """Say that `send` works from now on."""

    async def receive(self, messages: Sequence[Incoming], cursor: Any = None) -> None:
        """Store messages, all that they cause and any new cursor in one transaction. Acknowledge them after this."""

    async def cursor(self) -> Any:
        """The JSON value last given to `receive`, if any."""

    async def thread(self, chat: str) -> Any:
        """The `thread` of the latest message that was taken from a chat, if any."""

    async def load(self, name: str) -> Any:
        """A JSON value that `save` has stored, or `None`. A platform's bridges share their names."""

    async def save(self, values: Mapping[str, Any]) -> None:
        """Store JSON values by name, in one transaction. `None` removes one."""

    async def welcomes(self, user: str) -> bool:
        """Whether a user is let in."""


class Platform(ABC):
    """One connection. If `listen` raises, another is made after a back-off; after a `ConfigError`, at a reload."""

    needs: ClassVar[tuple[str, ...]] = ()  # the keys that must be set
    prefix: ClassVar[str] = "/"  # how commands are written here
    key_seconds: ClassVar[float] = 0  # how long the platform removes duplicates by `send`'s key
    enclosed_bytes: ClassVar[int] = 0  # files of up to this size together go with their text, by `enclose`
    faults: Sequence[Fault] = ()  # for `swarm status`

    def __init__(self, settings: Bridge, port: Port) -> None:
        self.settings = settings
        self.port = port
        self.token = settings.bot_token

    @classmethod
    async def probe(cls, settings: Bridge) -> str | None:
        """For `swarm doctor`: the bot's name, if its token works. It must not disturb a live connection."""
        return None

    @classmethod
    async def examine(cls, settings: Bridge, load: Load) -> list[Fault]:
        """For `swarm doctor`, after `probe`."""
        return []

    @abstractmethod
    async def listen(self) -> None:
        """Connect, and pass messages to the port until cancelled."""

    @abstractmethod
    def fits(self, text: Styled) -> bool:
        """Whether this can go in one message."""

    @abstractmethod
    async def send(self, chat: str, text: Styled, key: str) -> None:
        """Post one message. `Refused` gives the reply up; any other error has it tried again."""

    async def offer(self, chat: str, text: Styled, key: str, choices: Sequence[Choice]) -> None:
        """As `send`, with buttons or reactions if the platform has them."""
        await self.send(chat, text, key)

    async def upload(self, chat: str, file: File, caption: str, key: str) -> None:
        """Post one file, as `send` posts text. After `Refused`, the user is told where else to get it."""
        raise Refused("this chat takes no files")

    async def enclose(self, chat: str, text: Styled, files: Sequence[File], key: str) -> None:
        """Post a text and files as one message. After `Refused`, the text is sent alone."""
        raise Refused("this chat takes no files")

    async def fetch(self, source: str, most: int) -> bytes:
        """An attachment's content. It may stop with `TooLarge` beyond `most` bytes."""
        return await download(source, most)

    async def typing(self, chat: str) -> None:
        """Show a typing indicator for about five seconds."""
        return

    async def acknowledge(self, chat: str, id: str) -> bool:
        """React to an incoming message, to show that it was taken. If this gives false or raises, words say so."""
        return False

    async def show_progress(self, chat: str, text: str, id: str | None) -> str | None:
        """Post a line and give its id, or edit the one with that id. Without an id, no edit follows."""
        await self.send(chat, Styled.of(text), new_id())
        return None


async def download(url: str, most: int, headers: Mapping[str, str] | None = None) -> bytes:
    """A file's content, if it has no more than `most` bytes."""
    proxy = proxy_for(URL(url))
    async with aiohttp.ClientSession() as session, session.get(url, headers=headers, proxy=proxy) as response:
        if response.status != 200:
            raise Unavailable(f"The download ended with status {response.status}.")
        data, cut = await read_capped(response.content, most)
    if cut:
        raise TooLarge(f"The file has more than {most:,} bytes.")
    return data
