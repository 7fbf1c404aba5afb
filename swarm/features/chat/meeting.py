"""For `swarm init`: trying a bot's token, and learning who its owner is before there is a daemon."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from swarm.config.bridges import Bridge
from swarm.config.home import Home
from swarm.core.errors import Unavailable
from swarm.core.task import new_id
from swarm.daemon.services import cancel_all
from swarm.daemon.wiring import CHECK_SECONDS
from swarm.features.chat import pairings, platforms, queries
from swarm.features.chat.platforms.base import Incoming
from swarm.features.chat.styled import Styled
from swarm.store import open_store
from swarm.store.base import Store

MINUTES = 15
_GREETING = "You are my owner now. I will answer once swarm has been started."


def needs_of(platform: str) -> tuple[str, ...]:
    return platforms.find(platform).needs


async def name_of_bot(settings: Bridge) -> str:
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            return await platforms.find(settings.platform).probe(settings) or "the bot"
    except Exception as error:  # an adapter from another package may raise anything
        raise Unavailable(str(error) or f"{settings.platform} did not answer within {CHECK_SECONDS:g} s.") from None


async def meet_owner(settings: Bridge, show: Callable[[str], None]) -> Incoming:
    """The private message with a code that only this terminal has shown."""
    code = pairings.new_code()
    port = _Port(settings.platform, lambda: show(pairings.hyphenated(code)))
    platform = platforms.find(settings.platform)(settings, port)

    async def wait_for_code() -> Incoming:
        while code not in pairings.normalized((message := await port.messages.get()).text):
            if message.unreadable:  # such as in an encrypted room
                await platform.send(message.chat, Styled.of(message.unreadable), new_id())
        await platform.send(message.chat, Styled.of(_GREETING), new_id())
        return message

    listening, waiting = asyncio.create_task(platform.listen()), asyncio.create_task(wait_for_code())
    try:
        await asyncio.wait([listening, waiting], timeout=MINUTES * 60, return_when=asyncio.FIRST_COMPLETED)
        if waiting.done():
            return waiting.result()
        raise Unavailable(str(listening.exception()) if listening.done() else "The code did not arrive in time.")
    finally:
        await cancel_all([listening, waiting])
        await port.close()


class _Port:
    """It passes on only private messages. It stores only values, such as keys, which the daemon will need."""

    def __init__(self, platform: str, on_connect: Callable[[], None]) -> None:
        self._platform = platform
        self._store: Store | None = None
        self.messages: asyncio.Queue[Incoming] = asyncio.Queue()
        self._on_connect = [on_connect]

    def connected(self) -> None:
        while self._on_connect:
            self._on_connect.pop()()

    async def receive(self, messages: Sequence[Incoming], cursor: Any = None) -> None:
        for message in messages:
            if not (message.group or message.bot):
                self.messages.put_nowait(message)

    async def cursor(self) -> Any:
        return None

    async def thread(self, chat: str) -> Any:
        return None

    async def load(self, name: str) -> Any:
        return await (await self._opened()).read(queries.load_value, self._platform, name)

    async def save(self, values: Mapping[str, Any]) -> None:
        await (await self._opened()).write(queries.save_values, self._platform, values)

    async def _opened(self) -> Store:
        self._store = self._store or await open_store("sqlite", Home())
        return self._store

    async def close(self) -> None:
        if self._store:
            await self._store.close()

    async def welcomes(self, user: str) -> bool:
        """The owner is not known yet, and has to be able to invite the bot."""
        return True
