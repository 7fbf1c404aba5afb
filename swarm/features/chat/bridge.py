"""One configured bridge: its connection, and the port through which its adapter reaches swarm."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import orjson

from swarm.config import bridges
from swarm.config.root import Config
from swarm.core.errors import ConfigError, Refused, Unavailable
from swarm.core.text import Json, valid
from swarm.core.wakeup import Wakeup
from swarm.daemon.node import Node
from swarm.daemon.ops.context import OpContext
from swarm.features.approvals.request import ApprovalRequest
from swarm.features.chat import files, platforms, progress, queries, replies
from swarm.features.chat.inbound import Inbound
from swarm.features.chat.lookups import Found
from swarm.features.chat.platforms.base import Attachment, Incoming, Platform
from swarm.store import kv
from swarm.store.outbox import OutboxMessage

log = logging.getLogger(__name__)

_TYPING_SECONDS = 4.0


class Bridge:
    def __init__(self, name: str, node: Node) -> None:
        self._node, harness = node, node.harness
        self.name = name
        self._rejection: ConfigError | None = None  # the platform has rejected these settings, so do not reconnect
        self._harness = harness
        self._store = harness.store
        self._adapter = platforms.find(harness.config.bridges[name].platform)
        self._inbound = Inbound(name, harness.config, self._adapter.prefix, harness.mask, harness.toolbox.read_only)
        self._platform: Platform | None = None
        self._trouble: str | None = None
        self._unsent: str | None = None  # why the latest attempt to send has failed
        self._up = asyncio.Event()
        self._received = Wakeup()
        self._in_order = asyncio.Lock()
        self._connection = self._inbound.settings.connection

    def reconfigure(self, config: Config) -> None:
        self._inbound = replace(self._inbound, config=config, read_only=self._harness.toolbox.read_only)

    def can_stay(self, wanted: bridges.Bridge | None) -> bool:
        """Whether the connection can stay after a reload."""
        return wanted is not None and wanted.connection == self._connection and not self._rejection

    async def serve(self) -> None:
        """The service that holds the connection."""
        if self._rejection:
            raise self._rejection
        self._platform = platform = self._adapter(self._inbound.settings, self)
        typing = asyncio.create_task(self._show_work(platform))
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

    async def send(self, message: OutboxMessage) -> None:
        await self._up.wait()
        assert self._platform
        settings, mask = self._inbound.settings, self._harness.mask
        may_approve = message.kind != "approval" or await self._find_approver(message)
        try:
            await replies.deliver(self._store, self._platform, settings, message, mask, may_approve)
        except (Unavailable, Refused) as error:
            self._unsent = mask(str(error)) if isinstance(error, Unavailable) else None
            raise
        if message.kind != "acknowledgement":  # for which nothing may have been sent
            self._unsent = None

    async def _find_approver(self, message: OutboxMessage) -> bool:
        """Whether a request's own chat can settle it. If not, it is passed on."""
        request, chat = ApprovalRequest(**orjson.loads(message.payload)), message.address.partition(":")[2]
        if request.kind != "call" or await self._store.read(self._inbound.can_approve_in, chat):
            return True
        await self._store.write(self._inbound.pass_on, request, chat, retry=True)
        return False

    async def fetch_deferred(self, deferred: OutboxMessage) -> None:
        """Fetch the files of a deferred message or look up what it asks for, and act on it."""
        await self._up.wait()
        assert self._platform
        message = Incoming.from_stored(orjson.loads(deferred.payload))
        message, fetched = await files.fetch_attachments(message, self._platform, self._inbound.settings)
        goes_whole = partial(replies.goes_whole, self._platform, self._inbound.settings, self._harness.mask)
        lookup = self._inbound.lookup(OpContext.of(self._node), message, goes_whole)
        found = await lookup.answer(message.text) if await self.welcomes(message.user) else Found()
        await self._store.write(self._inbound.receive_deferred, deferred.id, message, fetched, found, retry=True)
        self._received.set()

    async def report(self) -> Json:
        return {
            "platform": self._inbound.settings.platform,
            "connected": self._up.is_set(),
            "trouble": self._trouble or self._unsent,
            "faults": [each.text for each in self._platform.faults] if self._platform else [],
            "undelivered": await self._store.read(kv.counted, f"chat:undelivered:{self.name}"),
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
                await self._store.write(self._inbound.receive, ready, cursor, retry=True)
        if ready:
            self._received.set()

    async def cursor(self) -> Any:
        return await self._store.read(self._inbound.cursor)

    async def thread(self, chat: str) -> Any:
        return await self._store.read(kv.get, queries.thread_key(self.name, chat))

    async def load(self, name: str) -> Any:
        return await self._store.read(queries.load_value, self._inbound.settings.platform, name)

    async def save(self, values: Mapping[str, Any]) -> None:
        await self._store.write(queries.save_values, self._inbound.settings.platform, values, retry=True)

    async def welcomes(self, user: str) -> bool:
        return await self._store.read(self._inbound.is_allowed, user)

    def _clean(self, message: Incoming) -> Incoming:
        attached = [
            Attachment(valid(file.name), file.size, valid(file.source), valid(file.media_type or ""))
            for file in message.files
        ]
        mask = self._harness.mask
        quotes = [replace(each, text=mask(valid(each.text)), author=valid(each.author)) for each in message.quotes]
        text, gist = mask(valid(message.text)), message.gist and mask(valid(message.gist))
        return replace(message, text=text, gist=gist, name=valid(message.name), files=attached, quotes=quotes)

    async def _show_work(self, platform: Platform) -> None:
        while await self._up.wait():
            awaiting: dict[str, bool] = {}
            has_lines, after = True, self._inbound.settings.progress
            with suppress(Unavailable, TimeoutError):
                awaiting = await self._store.read(queries.awaiting, self.name)
                has_lines = await progress.show(self._store, platform, self.name, after or 0)
                async with asyncio.timeout(_TYPING_SECONDS):
                    indicators = [platform.typing(chat) for chat, is_working in awaiting.items() if is_working]
                    await asyncio.gather(*indicators, return_exceptions=True)  # a lost indicator is not worth logging
            await self._received.wait(_TYPING_SECONDS if awaiting or has_lines else None)
