"""The daemon inside a program."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from dataclasses import replace
from typing import Any, Self

from swarm.client import Client
from swarm.config.document import Document, read_document
from swarm.config.home import Home, find_config
from swarm.config.load import config_of
from swarm.config.root import Config
from swarm.config.tools import DEFAULT_TOOLSETS
from swarm.core.errors import ConfigError, Unavailable
from swarm.core.feature import Feature
from swarm.core.text import Json
from swarm.daemon import logs
from swarm.daemon.following import all_events, events_of
from swarm.daemon.node import Node
from swarm.daemon.ops import perform
from swarm.daemon.ops.context import OpContext
from swarm.daemon.serve import open_daemon
from swarm.daemon.services import cancel_all
from swarm.daemon.wiring import Extension, Wiring, wirings
from swarm.features import FEATURES
from swarm.models.registry import with_default_model
from swarm.tools.contained import contained
from swarm.tools.registry import Tool, tool

Location = str | os.PathLike[str]
_END = object()
_STOPPED = "This Runtime has stopped. Unfinished runs go on when it next starts."


class Runtime(Client):
    """Runs the daemon on the running event loop, for as long as its `async with` lasts. It has `Client`'s methods.

    Args:
        config: A file, or a mapping with the keys of `agents.yaml`. By default the file that `swarm` would use.
        tools: Functions, with or without `@tool`. An agent gets those that its `tools` names, or with no list all.
        home: The state folder. By default that of the `swarm` command.
        agents: Take only these agents' runs, as one worker of a fleet.
        features: Internal.
    """

    def __init__(
        self,
        config: Location | Mapping[str, Any] | None = None,
        *,
        tools: Iterable[Callable[..., Any]] = (),
        home: Location | None = None,
        agents: Sequence[str] = (),
        features: Sequence[Feature] = FEATURES,
    ) -> None:
        super().__init__(Home(home).path)
        self._source = config if isinstance(config, Mapping) else find_config(config)
        self._tools = [contained(_as_in_a_plugin(each)) for each in tools]
        self._features = [*features, Extension(Wiring(tools=lambda _: self._tools))]
        self._only = agents
        self._node: Node | None = None
        self._life: asyncio.Task[None] | None = None
        self._stop = asyncio.Event()
        self._waits: set[asyncio.Timeout] = set()  # of the program's calls that are under way

    async def __aenter__(self) -> Self:
        if self._life:
            raise ConfigError("This Runtime is running already.")
        self._stop, started = asyncio.Event(), asyncio.get_running_loop().create_future()
        # A task of its own, as a framework may enter in one task and leave in another, or cancel either.
        self._life = asyncio.create_task(self._live(started), name="swarm")
        try:
            await asyncio.wait([started, self._life], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            await cancel_all([self._life])
            self._life = None
            raise
        if not started.done():
            await self.close()  # raises what kept it from starting
        return self

    async def close(self) -> None:
        """Stop as the daemon does on SIGTERM. Unfinished runs go on at the next start."""
        if life := self._life:
            self._stop.set()
            try:
                await asyncio.shield(life)
            finally:
                if life.done():
                    self._life = None

    async def reload(self) -> list[str]:
        """Read the file or the mapping again, and give the keys that changed. If it is invalid, nothing changes."""
        return list((await self.call("daemon.reload"))["changed"])

    async def events(self, id: str | None = None, after: int = 0) -> AsyncGenerator[Json, None]:
        """The events of a run and those below it, from its start or `after` a position, and last its result.

        With no `id`: those of every run at work in this process, from now until it stops.
        """
        source = all_events(self.node.harness) if id is None else events_of(self.node.harness, id, after)
        try:
            async with aclosing(self._while_running(source)) as events:
                async for event in events:
                    if event:
                        yield event
        except Unavailable:
            if id or self._node:
                raise

    # What follows is internal.

    @property
    def node(self) -> Node:
        if self._node is None:
            raise Unavailable("This Runtime is not running. Use it inside `async with`.")
        return self._node

    async def stream(self, op: str, **fields: Any) -> AsyncGenerator[Any, None]:
        async with aclosing(self._while_running(perform(OpContext.of(self.node), op, fields))) as values:
            async for value in values:
                yield value

    def _read_document(self) -> Document:
        return Document(None, dict(self._source)) if isinstance(self._source, Mapping) else read_document(self._source)

    def _read_config(self) -> Config:
        config = config_of(self._read_document())
        if not self._tools:
            return config
        listed = {"tools": [*DEFAULT_TOOLSETS, *(each.name for each in self._tools)]}
        agents = {
            name: agent.model_copy(update=listed) if agent.tools is None else agent
            for name, agent in config.agents.items()
        }
        return config.model_copy(update={"agents": agents})

    def _open(self, config: Config) -> AbstractAsyncContextManager[Node]:
        return open_daemon(with_default_model(config, allow_local=False), self.home, self._features, only=self._only)

    async def _live(self, started: asyncio.Future[None]) -> None:
        wirings(self._features)  # their modules have loggers
        logs.mask_records()
        async with self._open(self._read_config()) as node:
            logs.mask_records()
            self._node, node.read_config = node, self._read_config
            node.after_runs.insert(0, self._turn_callers_away)
            started.set_result(None)
            await self._stop.wait()

    async def _turn_callers_away(self) -> None:
        self._node = None
        for wait in self._waits:
            wait.reschedule(0)

    async def _while_running(self, source: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
        node = self.node
        async with aclosing(source):
            while True:
                async with self._until_stopped(node):
                    value = await anext(source, _END)
                if value is _END:
                    return
                yield value

    @asynccontextmanager
    async def _until_stopped(self, node: Node) -> AsyncIterator[None]:
        if self._node is not node:
            raise Unavailable(_STOPPED)
        try:
            async with asyncio.timeout(None) as wait:
                self._waits.add(wait)
                yield
        except TimeoutError:
            if wait.expired():
                raise Unavailable(_STOPPED) from None
            raise
        finally:
            self._waits.discard(wait)


def _as_in_a_plugin(given: Callable[..., Any]) -> Tool:
    """Its toolset is named after its module, unless every agent would then get it."""
    made = given if isinstance(given, Tool) else tool(given)
    module = (getattr(made.function, "__module__", None) or "").rpartition(".")[2]
    return made if made.toolset or module in ("", "__main__", *DEFAULT_TOOLSETS) else replace(made, toolset=module)
