"""Takes a claimed run from its journal to its end, or to where it parks."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace

from swarm.agent import caps, checkpoints, context, strategies
from swarm.agent.act import abandon
from swarm.agent.checkpoints import Loaded
from swarm.agent.harness import Harness
from swarm.agent.report import report
from swarm.agent.run import Outcome, Run, Stop
from swarm.core.entries import Ended
from swarm.core.errors import SwarmError
from swarm.store import steps
from swarm.store.leases import Lease
from swarm.store.steps import Stale, Step
from swarm.tools import spool

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, harness: Harness, lease: Lease) -> None:
        self._harness = harness
        self._lease = lease
        self._timeout: asyncio.Timeout | None = None
        self._interruption: Outcome | None = None

    def interrupt(self, outcome: Outcome) -> None:
        """Cut short whatever the run is doing. It still records how that ended."""
        if self._interruption is None:
            self._interruption = outcome
            if self._timeout and not self._timeout.expired():
                self._timeout.reschedule(0)

    async def execute(self) -> Outcome | None:
        """Gives how the run left, or `None` if another worker has taken it over. A run that raises fails alone."""
        try:
            try:
                return await self._execute()
            except Stale:
                raise
            except Exception as error:
                failure = self._failure(error)
                while not (await self._harness.store.insist(steps.commit, self._lease, Step(), failure)).left:
                    continue
                return failure
        except Stale:
            log.warning("Another worker holds this run now.", extra={"run": self._lease.id})
            return None

    async def _execute(self) -> Outcome:
        lease = self._lease
        loaded = await checkpoints.load(self._harness.store, lease)
        run = Run(self._harness, lease, loaded.conversation)
        while True:
            outcome = await self._work(run, loaded)
            if isinstance(outcome, Ended):
                outcome = await self._wind_up(run, outcome)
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
            async with asyncio.timeout(limit and limit - run.seconds) as self._timeout:
                run.deadline = self._timeout
                await self._prepare(run, loaded)
                return await strategies.work(run)
        except Stop as stop:
            return stop.outcome
        except Stale:
            raise
        except Exception as error:
            if self._timeout and self._timeout.expired():
                return self._interruption or caps.exhausted("budget.seconds", limit or 0)
            return self._failure(error)
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return self._failure(error)  # a library leaked it. Passed on, it would leave the run `running` for ever
        finally:
            self._timeout = run.deadline = None

    async def _prepare(self, run: Run, loaded: Loaded) -> None:
        for outfit in self._harness.outfitters:
            await outfit(run)
        if (only := run.lease.task.tools) is not None:
            for name in [name for name, tool in run.tools.items() if name not in only and tool.toolset not in only]:
                run.withhold(name, "this task may not use it")
        strategy = strategies.followed_by(run) if _has_begun(run) else strategies.chosen_for(run)
        run.tools |= {tool.name: tool for tool in strategies.STRATEGIES[strategy].tools}
        if not _has_begun(run):
            await abandon(run, "its run ended first")
            await context.begin(run, loaded.idle_seconds)
            checkpoints.save_if_due(run, loaded)
            strategies.follow(run, strategy)

    async def _wind_up(self, run: Run, ending: Ended) -> Ended:
        if _has_begun(run):
            if any(call.waiting for call in run.conversation.open_calls):
                with suppress(Stop):
                    await run.commit()  # the answer of a child may be in the inbox
            await abandon(run, ending.reason or ending.status)
            if ending.status == "exhausted" and ending.output is None:
                ending = replace(ending, output=report(run.conversation))
            if ending.status in ("exhausted", "failed") and (left := run.conversation.progress.detached):
                ending = replace(ending, reason=f"{ending.reason}; cancelled with it: {', '.join(sorted(left))}")
        for closer in self._harness.closers:
            closer(run, ending)
        return ending

    def _failure(self, error: BaseException) -> Ended:
        if isinstance(error, SwarmError):
            return Ended("failed", self._harness.mask(str(error)), cause=error.code)
        log.error("The run raised.", exc_info=error, extra={"run": self._lease.id})
        return Ended("failed", self._harness.mask(f"internal error: {type(error).__name__}: {error}"), cause="internal")


def _has_begun(run: Run) -> bool:
    begun = run.conversation.progress.begun
    return begun is not None and (begun.run, begun.resumes) == (run.lease.id, run.lease.resumes)
