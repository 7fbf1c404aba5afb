"""The real loop and store, with a scripted model, a clock that a test moves, and crashes on cue."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from swarm.agent.run import Run
from swarm.client import Disconnected
from swarm.config.base import parse_seconds
from swarm.config.document import Document
from swarm.config.models import Model
from swarm.core.errors import Unavailable
from swarm.core.task import Result
from swarm.core.text import Json
from swarm.core.waits import Wait
from swarm.daemon.node import Node
from swarm.models.base import Provider
from swarm.models.packaged import ModelProvider, Packaged
from swarm.runtime import Location
from swarm.runtime.scratch import Scratch
from swarm.store import leases, waiting
from swarm.store.base import Tx
from swarm.testing.model import ScriptedModel
from swarm.tools.context import Context
from swarm.tools.registry import Tool
from swarm.tools.signature import Arguments

Cue = tuple[str, str | int]
_OF_A_MODEL = ("price", "context_window", "max_output_tokens", "images", "describer", "fallback", "retries")
_POLL_SECONDS = 0.05
_ON_OTHER_RUNS = (Wait.CHILD, Wait.STEPS, Wait.SESSION, Wait.SIBLINGS, Wait.EARLIER_TICK, Wait.BUSY_USER)
_REMEDIES = {
    Wait.SIGNAL: "`signal`, or `advance` to its timeout",
    Wait.APPROVAL: "`approve` or `deny`",
    Wait.ANSWER: "`answer`",
    **dict.fromkeys((Wait.SLEEP, Wait.NOT_BEFORE, Wait.DAILY_CAP, Wait.MONTHLY_CAP, Wait.USER_CAP), "`advance`"),
}
_SCRIPTED = {"model": "scripted", "base_url": "http://scripted.invalid", "backoff_seconds": 0.001}


class Simulation(Scratch):
    """A `Runtime` for a test. It works in a temporary folder, starts no source, and delivers nothing.

    Args:
        config: As for `Runtime`. By default one agent, `main`.
        model: Answers in the place of every model that the configuration names.
        tools: As for `Runtime`.
    """

    def __init__(
        self,
        config: Location | Mapping[str, Any] | None = None,
        *,
        model: ModelProvider,
        tools: Iterable[Callable[..., Any]] = (),
    ) -> None:
        super().__init__({} if config is None else config, tools=tools)
        self.model = model
        self._cues: list[Cue] = []
        self._requests = 0
        self._restart: asyncio.Task[None] | None = None

    async def __aexit__(self, kind: object = None, *rest: object) -> None:
        try:
            await self._restarted()
        finally:
            await super().__aexit__()
        if isinstance(self.model, ScriptedModel) and self.model.errors:
            raise self.model.errors[0]
        if self._cues and kind is None:
            raise AssertionError("The crash never came: {}={!r}.".format(*self._cues[0]))

    async def settle(self) -> None:
        """Return once every run has ended, or waits: for a person, a signal or a time."""
        while True:
            await self._restarted()
            restart = self._restart
            await super().settle()
            if self._restart is restart:
                return

    async def wait(self, id: str, timeout: float | None = None) -> Result:
        """The run's result. With no `timeout`, it fails the test if only the test itself could make the run go on."""
        while timeout is None:
            with suppress(TimeoutError):
                return await super().wait(id, _POLL_SECONDS)
            if (needs := await self._needs()) and not (await self.show(id)).final:
                raise AssertionError(f"Run {id} cannot end by itself. {needs}")
        return await super().wait(id, timeout)

    async def advance(self, time: float | str | timedelta) -> None:
        """Move the clock on by seconds, or a length such as "3d". It stops at each timer while the runs settle."""
        left = time.total_seconds() if isinstance(time, timedelta) else float(parse_seconds(time))
        if not left >= 0:
            raise ValueError("The clock moves only forward.")
        await self.settle()
        while (moved := await self.skip_to_timer(left)) is not None:
            left -= moved
            await self.settle()
        self._move_clock(left)
        await self.settle()

    def crash(self, *, before: str | None = None, after: str | None = None, request: int | None = None) -> None:
        """Have the worker die once, and start again: just `before` or `after` a tool's function runs, or in a request.

        Requests to the model count from 1. What was not committed is lost, as under `kill -9`.
        """
        given = {"before": before, "after": after, "request": request}
        if len(cues := [(name, value) for name, value in given.items() if value is not None]) != 1:
            raise TypeError("Give one of `before`, `after` and `request`.")
        self._cues += cues

    async def restart(self) -> None:
        """Die now, and start again."""
        await self._restarted()
        self._die()
        await self._restarted()

    # What follows is internal.

    async def stream(self, op: str, **fields: Any) -> AsyncGenerator[Any, None]:
        await self._restarted()
        restart = self._restart
        try:
            async with aclosing(super().stream(op, **fields)) as values:
                async for value in values:
                    yield value
        except Unavailable:
            if self._restart is restart:
                raise
            raise Disconnected("The worker crashed before it answered.") from None

    async def _needs(self) -> str:
        """What the test must do, if nothing moves until it does."""
        await self._restarted()
        if self.node.supervisor.live:
            return ""
        await self.settle()
        groups = [each for each in await self.node.store.read(waiting.summary) if each["reason"] not in _ON_OTHER_RUNS]
        if not all(each["reason"] in _REMEDIES for each in groups):
            return ""
        return " ".join(
            f"{each['agent']} waits for {each['detail']}: first call {_REMEDIES[each['reason']]}." for each in groups
        )

    def _read_document(self) -> Document:
        document = super()._read_document()
        if isinstance(models := document.data.get("models") or {"default": {}}, dict):
            document.data["models"] = {
                name: {key: model[key] for key in _OF_A_MODEL if key in (model or ())} | _SCRIPTED
                for name, model in models.items()
            }
        return document

    async def _wire(self, node: Node) -> None:
        await super()._wire(node)
        node.harness.providers.make = self._provider_for
        node.harness.hooks.restrict_tools.append(self._watch_tools)
        await node.store.write(_pin_all, node.harness.worker)

    def _provider_for(self, name: str, model: Model) -> Provider:
        provider = Packaged(name, model, lambda **_: _Watched(self.model, self._count_request))
        if model.sees_images:
            provider.target.options["images"] = True
        return provider

    def _count_request(self) -> None:
        self._requests += 1
        self._crash_at(("request", self._requests))

    def _watch_tools(self, run: Run) -> None:
        run.tools = {name: replace(tool, call=partial(self._call, tool)) for name, tool in run.tools.items()}

    async def _call(self, tool: Tool, context: Context, arguments: Arguments) -> Any:
        self._crash_at(("before", tool.name))
        value = await tool.call(context, arguments)
        self._crash_at(("after", tool.name))
        return value

    def _crash_at(self, cue: Cue) -> None:
        if cue in self._cues:
            self._cues.remove(cue)
            self._die()
            raise asyncio.CancelledError

    def _die(self) -> None:
        node = self.node
        node.harness.draining = True
        for _, task in node.supervisor.live.values():
            task.cancel()
        self._restart = asyncio.create_task(self._start_again(node))

    async def _start_again(self, node: Node) -> None:
        """The dead worker is retired as a crashed one is, so that the crash counts toward `limits.recoveries`."""
        await node.supervisor.abandon()
        await node.store.write(leases.retire, node.harness.worker, node.config.limits.recoveries)
        await self.close()
        await self.__aenter__()

    async def _restarted(self) -> None:
        while self._restart and not self._restart.done():
            await asyncio.wait([self._restart])
        if self._restart:
            self._restart.result()


class _Watched(ModelProvider):
    def __init__(self, model: ModelProvider, on_request: Callable[[], None]) -> None:
        self._model, self._on_request = model, on_request

    async def complete(self, request: Json, on_text: Callable[[str], None]) -> Json:
        self._on_request()
        return await self._model.complete(request, on_text)


async def _pin_all(tx: Tx, worker: str) -> None:
    """A lone worker takes only what is pinned to it, and a restart makes a new worker."""
    for (root,) in await tx.all("SELECT DISTINCT root FROM runs WHERE finished IS NULL"):
        await leases.pin(tx, root, worker)
