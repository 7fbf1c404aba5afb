"""A claimed run: its conversation, and the step that it has yet to commit."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from swarm.agent.harness import Delta, Harness
from swarm.config.tools import DEFAULT_TOOLSETS
from swarm.core.budget import Cap
from swarm.core.conversation import Conversation
from swarm.core.entries import Ended, Entry, Tokens, encode
from swarm.core.task import Budget
from swarm.models.base import Encoder
from swarm.store import steps
from swarm.store.base import Operation
from swarm.store.leases import Lease
from swarm.store.steps import Committed, Park, Reserve, Step

P = ParamSpec("P")
T = TypeVar("T")
Outcome = Ended | Park


class Stop(Exception):
    """Ends or parks the run from wherever it is."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Run:
    def __init__(self, harness: Harness, lease: Lease, conversation: Conversation) -> None:
        self.harness = harness
        self.lease = lease
        self.conversation = conversation
        self.config = harness.config
        self.home = harness.home
        self.store = harness.store
        self.agent = self.config.agents[lease.agent]
        self.workspace = self.agent.workspace or self.home.workspace(lease.agent)
        self.budget = Budget.model_construct(**vars(self.agent.budget)).lowered_by(lease.task.budget)
        self.tools = harness.toolbox.select(DEFAULT_TOOLSETS if self.agent.tools is None else self.agent.tools)
        self.withheld: dict[str, str] = {}  # tools that the agent has and this run has not, and why
        self.encoder: tuple[int, Encoder] | None = None  # for one generation of the conversation
        self.uncompressible = 0  # tokens up to which another compression is not worth trying
        self.output_limits: dict[str, int] = {}  # by model, where a server has refused the configured one
        self.caps: list[Cap] | None = None  # worked out at the first reservation
        self.deadline: asyncio.Timeout | None = None  # of `budget.seconds`; an interruption sets it to 0
        self.step = Step()
        self._recorded: list[Entry] = []
        self._claimed = self._committed = time.monotonic()

    @property
    def seconds(self) -> float:
        """Working time so far."""
        return self.lease.seconds + time.monotonic() - self._claimed

    @property
    def is_subtask(self) -> bool:
        """A child of its own agent does a part of the job: in the plain loop, and without the agent's `verify`."""
        origin = self.lease.origin
        return origin.source == "child" and origin.details.get("from_agent") == self.lease.agent

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """For a wait in a queue, which is no working time."""
        began, deadline = time.monotonic(), self.deadline
        due = deadline.when() if deadline and not deadline.expired() else None
        if deadline and due:
            deadline.reschedule(None)
        try:
            yield
        finally:
            waited = time.monotonic() - began
            self._claimed += waited
            self._committed += waited
            if deadline and due and deadline.when() is None:
                deadline.reschedule(due + waited)

    def withhold(self, tool: str, why: str) -> None:
        if self.tools.pop(tool, None):
            self.withheld[tool] = why

    def record(self, entry: Entry) -> None:
        """Add an entry to the conversation now, and to the journal at the next commit."""
        self.step.entries.append(encode(entry))
        self.conversation.apply(entry)
        self._recorded.append(entry)

    def also(self, operation: Operation[P, T], *args: P.args, **kwargs: P.kwargs) -> None:
        """Have a store operation commit with this step, unless the run has been cancelled by then."""
        self.step.effects.append(lambda tx: operation(tx, *args, **kwargs))

    def settle(self, used: Tokens, *, iteration: bool = False) -> None:
        """Close the open reservation with what the call really used, at the next commit."""
        self.step.used, self.step.iterations = used, int(iteration)

    async def commit(self, then: Reserve | Outcome | None = None) -> Committed:
        """Write the step and read the inbox. Raises `Stop` if the run was cancelled."""
        step, recorded, now = self.step, self._recorded, time.monotonic()
        step.seconds, step.mask = now - self._committed, self.harness.mask
        self.step, self._recorded, self._committed = Step(), [], now
        done = await self.store.insist(steps.commit, self.lease, step, then)
        for entry in done.mail:
            self.conversation.apply(entry)
        if self.harness.watchers:
            for entry in (*recorded, *done.mail):
                self.announce(entry)
        if done.cancel:
            raise Stop(Ended("cancelled", done.cancel, cause="cancelled"))
        return done

    def announce(self, event: Entry | Delta) -> None:
        for watcher in self.harness.watchers:
            watcher(self.lease, event)

    def stop_if_draining(self) -> None:
        """Called before anything long or unsafe starts. The run is handed back, claimable at once."""
        if self.harness.draining:
            raise Stop(Park("restart", seconds=0, queued=True))
