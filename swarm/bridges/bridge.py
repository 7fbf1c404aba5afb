"""One configured bridge: its connection, and the port through which its adapter reaches swarm."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson

from swarm.agent.harness import Harness
from swarm.bridges import files, platforms, replies
from swarm.bridges.base import Attachment, Incoming, Platform
from swarm.bridges.reception import Reception
from swarm.config import bridges
from swarm.config.root import Config
from swarm.core.errors import ConfigError, Unavailable
from swarm.core.text import valid
from swarm.store import chats, facts
from swarm.store.outbox import Letter
from swarm.tools.backends.base import Place

log = logging.getLogger(__name__)

_TYPING_SECONDS = 4.0


class Bridge:
    def __init__(self, name: str, harness: Harness) -> None:
        self.name = name
        self._rejection: ConfigError | None = None  # the platform has said not to come back with these settings
        self._harness = harness
        self._store = harness.store
        self._adapter = platforms.find(harness.config.bridges[name].platform)
        self._reception = Reception(name, harness.config, self._adapter.prefix)
        self._platform: Platform | None = None
        self._trouble: str | None = None
        self._up = asyncio.Event()
        self._heard = asyncio.Event()
        self._in_order = asyncio.Lock()
        self._connection = self._reception.settings.connection

    def follow(self, config: Config) -> None:
        self._reception = replace(self._reception, config=config)

    def suits(self, wanted: bridges.Bridge | None) -> bool:
        """Whether the connection can stay after a reload."""
        return wanted is not None and wanted.connection == self._connection and not self._rejection

    async def hold(self) -> None:
        """The service that holds the connection."""
        if self._rejection:
            raise self._rejection
        self._platform = platform = self._adapter(self._reception.settings, self)
        typing = asyncio.create_task(self._show_typing(platform))
        try:
            await platform.listen()
            raise Unavailable("The platform closed the connection.")
        except Exception as error:
            self._trouble = self._harness.mask(str(error) or type(error).__name__)
            self._rejection = error if isinstance(error, ConfigError) else None
            raise
        finally:
            self._up.clear()
            typing.cancel()
            await asyncio.wait([typing])

    async def send(self, letter: Letter) -> None:
        await self._up.wait()
        assert self._platform
        await replies.deliver(self._store, self._platform, self._reception.settings, letter, self._harness.mask)

    async def bring_in(self, letter: Letter) -> None:
        """Fetch the files of a message that was set aside, and act on it."""
        await self._up.wait()
        assert self._platform
        reception, fields = self._reception, orjson.loads(letter.payload)
        message = Incoming(**fields | {"files": [Attachment(**file) for file in fields["files"]]})
        place = Place(reception.config, self._harness.home, reception.agent_of(message.chat))
        tag = reception.id_of(message)[-8:]
        message = await files.bring_in(message, tag, place, self._platform, reception.settings)
        await self._store.insist(self._reception.take_up, letter.id, message)
        self._heard.set()

    async def report(self) -> dict[str, Any]:
        return {
            "platform": self._reception.settings.platform,
            "connected": self._up.is_set(),
            "trouble": self._trouble,
            "undelivered": await self._store.read(facts.counted, f"chat:undelivered:{self.name}"),
        }

    def connected(self) -> None:
        if not self._up.is_set():
            log.info("The bridge %s is connected.", self.name)
        self._trouble = None
        self._up.set()

    async def receive(self, messages: Sequence[Incoming], cursor: Any = None) -> None:
        async with self._in_order:
            ready = [self._clean(message) for message in messages if message.addressed]
            if ready or cursor is not None:
                await self._store.insist(self._reception.take, ready, cursor)
        if ready:
            self._heard.set()

    async def cursor(self) -> Any:
        return await self._store.read(self._reception.cursor)

    async def welcomes(self, user: str) -> bool:
        return await self._store.read(self._reception.welcomes, user)

    def _clean(self, message: Incoming) -> Incoming:
        attached = [Attachment(valid(file.name), file.size, valid(file.source)) for file in message.files]
        return replace(message, text=self._harness.mask(valid(message.text)), name=valid(message.name), files=attached)

    async def _show_typing(self, platform: Platform) -> None:
        while await self._up.wait():
            self._heard.clear()
            awaiting: dict[str, bool] = {}
            with suppress(Unavailable, TimeoutError):
                awaiting = await self._store.read(chats.awaiting, self.name)
                async with asyncio.timeout(_TYPING_SECONDS):
                    signs = [platform.typing(chat) for chat, at_work in awaiting.items() if at_work]
                    await asyncio.gather(*signs, return_exceptions=True)  # a lost sign is not worth a word
            with suppress(TimeoutError):
                async with asyncio.timeout(_TYPING_SECONDS if awaiting else None):
                    await self._heard.wait()
