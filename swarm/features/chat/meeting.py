"""For `swarm init`: trying a bot's token, and learning who its owner is before there is a daemon."""

import asyncio
import re
from collections.abc import Callable, Sequence
from typing import Any

from swarm.config.bridges import Bridge
from swarm.core.errors import Unavailable
from swarm.core.task import new_id
from swarm.daemon.services import cancel_all
from swarm.daemon.wiring import CHECK_SECONDS
from swarm.features.chat import pairings, platforms
from swarm.features.chat.platforms.base import Incoming
from swarm.features.chat.styled import Styled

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
    port = _Port(lambda: show(f"{code[:4]}-{code[4:]}"))
    platform = platforms.find(settings.platform)(settings, port)

    async def wait_for_code() -> Incoming:
        while code not in re.sub(r"[\s-]", "", (message := await port.messages.get()).text).upper():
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


class _Port:
    """It stores nothing, and passes on only private messages."""

    def __init__(self, on_connect: Callable[[], None]) -> None:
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

    async def welcomes(self, user: str) -> bool:
        """The owner is not known yet, and has to be able to invite the bot."""
        return True
