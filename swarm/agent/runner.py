"""Takes a claimed run from its journal to its end, or to where it parks."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace

from swarm.agent import caps, checkpoints, context
from swarm.agent.act import abandon
from swarm.agent.checkpoints import Loaded
from swarm.agent.loop import react
from swarm.agent.report import report
from swarm.agent.run import Harness, Outcome, Run, Stop
from swarm.core.entries import Ended
from swarm.core.errors import ConfigError, SwarmError
from swarm.store import steps
from swarm.store.leases import Lease
from swarm.store.steps import Park, Stale, Step
from swarm.tools import spool

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, harness: Harness, lease: Lease) -> None:
        self._harness = harness
        self._lease = lease
        self._run: Run | None = None
        self._interruption: Outcome | None = None

    def interrupt(self, outcome: Outcome) -> None:
        """Cut short whatever the run is doing. It still records how that ended."""
        if self._interruption is None:
            self._interruption = outcome
            if self._run and (deadline := self._run.deadline) and not deadline.expired():
                deadline.reschedule(0)

    async def execute(self) -> Outcome | None:
        """The outcome, or `None` if another worker took the run over. An exception fails only this run."""
        try:
            try:
                return await self._execute()
            except Stale:
                raise
            except Exception as error:
                failure = self._failure(error)
                while not (
                    await self._harness.store.write(steps.commit, self._lease, Step(), failure, retry=True)
                ).left:
                    continue
                return failure
        except Stale:
            log.warning("Another worker holds this run now.", extra={"run": self._lease.id})
            return None

    async def _execute(self) -> Outcome:
        lease = self._lease
        loaded = await checkpoints.load(self._harness.store, lease)
        run = self._run = Run(self._harness, lease, loaded.conversation)
        while True:
            outcome = await self._work(run, loaded)
            outcome = await (self._finish(run, outcome) if isinstance(outcome, Ended) else self._park(run, outcome))
            try:
                if (await run.commit(outcome)).left:
                    break
            except Stop as stop:
                self._interruption = stop.outcome
        if isinstance(outcome, Ended):
            run.announce(outcome)
            await spool.discard(run.home, lease.id)
        return outcome

    async def _work(self, run: Run, loaded: Loaded) -> Outcome:
        limit = run.budget.seconds
        if limit and run.seconds >= limit and run.conversation.progress.answer is None:
            self.interrupt(caps.exhausted("budget.seconds", limit))
        if self._interruption:
            return self._interruption
        try:
            async with asyncio.timeout(limit and limit - run.seconds) as run.deadline:
                await self._prepare(run, loaded)
                if run.conversation.progress.ordered and not self._harness.hooks.strategy:
                    raise ConfigError("this run follows a strategy, and this build of swarm has none")
                return await (self._harness.hooks.strategy or react)(run)
        except Stop as stop:
            return stop.outcome
        except Stale:
            raise
        except Exception as error:
            if run.deadline and run.deadline.expired():
                return self._interruption or caps.exhausted("budget.seconds", limit or 0)
            return self._failure(error)
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return self._failure(error)  # a library leaked it. Passed on, it would leave the run `running` for ever
        finally:
            run.deadline = None

    async def _prepare(self, run: Run, loaded: Loaded) -> None:
        hooks = self._harness.hooks
        for provide in hooks.provide_tools:
            await provide(run)
        for restrict in hooks.restrict_tools:
            restrict(run)
        if (only := run.lease.task.tools) is not None:
            for tool in list(run.tools.values()):
                if not (tool.internal or tool.name in only or tool.toolset in only):
                    run.withhold(tool.name, "this task may not use it")
        if not run.has_begun:
            await abandon(run, "its run ended first")
            await context.begin(run, loaded.idle_seconds)
            checkpoints.save_if_due(run, loaded)
            for hook in hooks.after_begin:
                hook(run)
        for prepare in hooks.before_request:
            await prepare(run)

    async def _park(self, run: Run, park: Park) -> Park:
        for hook in self._harness.hooks.before_park:
            park = await hook(run, park)
        return park

    async def _finish(self, run: Run, ending: Ended) -> Ended:
        if run.has_begun:
            if any(call.waiting for call in run.conversation.open_calls):
                with suppress(Stop):
                    await run.commit()  # the answer of a child may be in the inbox
            await abandon(run, ending.reason or ending.status)
            if ending.status == "exhausted" and ending.output is None:
                ending = replace(ending, output=report(run.conversation))
            if ending.status in ("exhausted", "failed") and (left := run.conversation.progress.detached):
                ending = replace(ending, reason=f"{ending.reason}; cancelled with it: {', '.join(sorted(left))}")
        for hook in self._harness.hooks.before_end:
            hook(run, ending)
        return ending

    def _failure(self, error: BaseException) -> Ended:
        if isinstance(error, SwarmError):
            return Ended("failed", self._harness.mask(str(error)), cause=error.code)
        log.error("The run raised.", exc_info=error, extra={"run": self._lease.id})
        return Ended("failed", self._harness.mask(f"internal error: {type(error).__name__}: {error}"), cause="internal")
