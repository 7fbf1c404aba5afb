"""The service that claims slots as they come due. All its state is in the store, so any host may run one."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing

from swarm.agent.run import Harness
from swarm.config.schedules import Heartbeat, Timed
from swarm.daemon.intake import Intake
from swarm.daemon.services import cancel_all
from swarm.features.schedules import actions, outcomes, queries, slots
from swarm.features.schedules.alarm import Alarm
from swarm.features.schedules.jobs import RUN_PREFIXES, Job, declared, job_of
from swarm.features.schedules.queries import State
from swarm.store import fleet

log = logging.getLogger(__name__)

_POLL_SECONDS = 5.0  # for what other processes wrote, and for a clock that was set
_OTHER_HOST_SECONDS = 1.0


class Ticker:
    def __init__(self, harness: Harness, agents: Callable[[], Sequence[str]]) -> None:
        """It looks after the `agents` that this worker serves: the others' workspaces may be elsewhere."""
        self._harness, self._worker, self._agents = harness, harness.worker, agents
        self._store = harness.store
        self._jobs: dict[str, Job] = {}
        self._busy: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._up_since = time.time()

    async def load(self) -> None:
        """Follow the configuration as it is now."""
        config = self._harness.config
        self._jobs = declared(config)
        await self._store.write(slots.declare, list(config.agents), self._jobs, retry=True)

    async def follow_clock(self) -> None:
        with self._store.wakeup("clock") as set_back:
            while True:
                await set_back.wait(None)
                await self.load()

    async def serve(self) -> None:
        alarm = Alarm()

        def on_finish(run: str) -> None:
            if run.startswith(RUN_PREFIXES):
                alarm.ring()

        listening = self._store.listening
        with closing(alarm), listening("schedule", alarm.ring), listening("finished", on_finish):
            try:
                while True:
                    await alarm.wait(await self._start_due(alarm), _POLL_SECONDS)
            finally:
                tasks, self._busy = self._busy.values(), {}
                await cancel_all(tasks)

    async def _start_due(self, alarm: Alarm) -> float | None:
        """Start on all that is due, each in a task of its own, and give the seconds until more is."""
        self._busy = {key: task for key, task in self._busy.items() if not task.done()}
        agents = self._agents()
        ended = await self._store.read(queries.unsettled, agents)
        due, seconds = await self._store.read(queries.due, agents)
        ours = [state for state in due if state.job or job_of(state, self._jobs)]
        for states, step in ((ended, self._settle), (ours, self._tick)):
            for state in states:
                if (key := (step.__name__, state.name)) not in self._busy:
                    self._busy[key] = asyncio.create_task(_attempt(step, state))
                    self._busy[key].add_done_callback(alarm.ring)
        return seconds

    async def _settle(self, state: State) -> None:
        job = job_of(state, self._jobs)
        await self._store.write(outcomes.settle, state.name, job.settings if job else Timed(), retry=True)

    async def _tick(self, state: State) -> None:
        if (job := job_of(state, self._jobs)) and state.next_at is not None:
            if not await self._may_prepare(job):
                await asyncio.sleep(_OTHER_HOST_SECONDS)
                return
            seen = time.time()
            action = await actions.action_for(job, self._harness.config, self._harness.home)
            intake = Intake.of(self._harness.config, self._harness.mask)
            await self._store.write(slots.claim, intake, job, state.next_at, action, seen, self._up_since, retry=True)
        elif state.job:
            await self._store.write(slots.end_unreadable, state.name, retry=True)

    async def _may_prepare(self, job: Job) -> bool:
        """A heartbeat's check is a command, and runs before its slot is claimed. So one host does it for all."""
        if self._store.shared and isinstance(job.settings, Heartbeat):
            return await self._store.write(fleet.take_duty, job.name, self._worker, retry=True)
        return True


async def _attempt(step: Callable[[State], Awaitable[None]], state: State) -> None:
    try:
        await step(state)
    except Exception:  # one schedule's trouble must not stop the others
        log.exception("Schedule %s is stuck. Trying again in a minute.", state.name)
        await asyncio.sleep(60)
