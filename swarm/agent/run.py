"""A claimed run: its conversation and the step that it has yet to commit, and what all runs share."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import wraps
from typing import ParamSpec, TypeVar

from swarm.agent.demand import Demand
from swarm.agent.hooks import Hooks
from swarm.config.caps import renewing_caps, run_caps
from swarm.config.home import Home
from swarm.config.root import Config
from swarm.config.tools import DEFAULT_TOOLSETS
from swarm.core.conversation import Conversation
from swarm.core.entries import Ended, Entry, Message, Tokens, ToolResult, Unreadable, Untrusted
from swarm.core.errors import Damaged
from swarm.core.task import Budget, TreeCaps
from swarm.core.text import Masker, clip, valid
from swarm.core.timetable import parse_zone
from swarm.core.turns import Ready
from swarm.core.waits import Wait
from swarm.models.base import Encoder
from swarm.models.registry import Providers
from swarm.store import journal, steps, warnings
from swarm.store.base import Operation, Store
from swarm.store.leases import Lease
from swarm.store.steps import Committed, Park, Reserve, Step
from swarm.tools.registry import Toolbox

P = ParamSpec("P")
T = TypeVar("T")
Outcome = Ended | Park


@dataclass(slots=True)
class Delta:
    """A piece of a reply that is still streaming. It is not journaled, and a retry may take it back."""

    text: str


@dataclass
class Harness:
    """A reload replaces `config` and `toolbox`, and adds to `mask`. A run keeps those that it was claimed with."""

    config: Config
    toolbox: Toolbox
    mask: Masker
    home: Home
    store: Store
    worker: str
    providers: Providers = field(default_factory=Providers)
    demand: Demand = field(default_factory=Demand)
    hooks: "Hooks[Run]" = field(default_factory=Hooks)
    draining: bool = False
    watchers: list[Callable[[Lease, Entry | Delta], None]] = field(default_factory=list)
    """Told of each entry once it is committed, and of streamed text. They must not block or raise."""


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
        self.workspace = self.config.workspace_of(self.home, lease.agent, lease.user)
        self.budget = Budget.model_construct(**vars(self.agent.budget)).lowered_by(lease.task.budget)
        self.tools = harness.toolbox.select(DEFAULT_TOOLSETS if self.agent.tools is None else self.agent.tools)
        self.withheld: dict[str, str] = {}  # tools that the agent has and this run has not, and why
        self.encoder: tuple[int, Encoder] | None = None  # for one generation of the conversation
        self.output_limits: dict[str, int] = {}  # by model, where a server has refused the configured one
        self.refused_schema: set[str] = set()  # the models whose servers would not take its answer's schema
        self.caps = run_caps(self.config, self.budget, lease.task.tree or TreeCaps())
        self.caps += renewing_caps(self.config, self.agent, lease.user)
        self.has_renewing_cap = any(cap.renews for cap in self.caps)
        self.has_stood_in_line = lease.came_as in (Ready.NEW, Ready.PARKED)  # for its next request
        self.deadline: asyncio.Timeout | None = None  # of `budget.seconds`; an interruption sets it to 0
        self.step = Step()
        self._recorded: list[Entry] = []
        self._claimed = self._committed = time.monotonic()

    @property
    def seconds(self) -> float:
        """Working time so far."""
        return self.lease.seconds + time.monotonic() - self._claimed

    @property
    def timezone(self) -> str | None:
        return self.lease.origin.timezone or self.config.timezone_of(self.lease.agent, self.lease.user)

    @property
    def zone(self) -> tzinfo | None:
        return parse_zone(self.timezone)

    @property
    def is_conversation(self) -> bool:
        """Whether a person talks to it, in a chat or a terminal."""
        return self.lease.origin.attended and self.lease.task.session is not None

    @property
    def has_begun(self) -> bool:
        begun = self.conversation.progress.begun
        return begun is not None and (begun.run, begun.resumes) == (self.lease.id, self.lease.resumes)

    @property
    def is_unbegun(self) -> bool:
        """Whether it can go back to the queue as if it had not left: it has done nothing, and no person waits."""
        lease, progress = self.lease, self.conversation.progress
        is_new = lease.came_as == Ready.NEW or (lease.depth > 0 and not self.harness.providers.attended)
        return is_new and not (progress.iterations or progress.ordered or progress.outage)

    def line_for(self, model: str | None) -> str:
        """The `Park.line` in which to wait for a model: empty for the agent's own."""
        return "" if model is None or model == self.config.first_model_of(self.agent) else model

    @property
    def is_subtask(self) -> bool:
        """A child of its own agent does only a part of that agent's job."""
        origin = self.lease.origin
        return origin.source == "child" and origin.lineage is not None and origin.lineage.sender == self.lease.agent

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """For a wait in a queue, which does not count as working time."""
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
        self.step.entries.append(journal.encoded(entry))
        self._apply(entry)
        self._recorded.append(entry)

    def mark_untrusted(self, sources: Iterable[str], via: str = "") -> None:
        """Record that the session reads text from these sources, no later than the step that holds the text."""
        for source in sources:
            if source not in self.conversation.untrusted:
                self.record(Untrusted(source, via))

    def fit(self, result: ToolResult, keep_start: bool = False) -> ToolResult:
        """A result, masked and cut to size. Only an ordered call keeps its data, as a model reads the text."""
        limits, mask, call = self.config.limits, self.harness.mask, self.conversation.turn.get(result.call)
        result.text, data = mask(valid(result.text)), result.data if call and call.step else None
        result.data = data and {key: mask(valid(each)) if isinstance(each, str) else each for key, each in data.items()}
        if len(result.text) > limits.tool_output_chars:
            kept = clip(result.text, limits.kept_output_chars, "limits.kept_output_chars", keep_start)
            result.cut, result.whole = True, (result.data or {}).pop("output", kept)
            result.text = clip(result.text, limits.tool_output_chars, "limits.tool_output_chars", keep_start)
            if pager := next((name for name, tool in self.tools.items() if tool.pages_outputs), None):
                result.text += f'\n[{pager} with id "{result.call}" pages through all of it]'
        return result

    def on_commit(self, operation: Operation[P, T], *args: P.args, **kwargs: P.kwargs) -> None:
        """Have a store operation commit with this step, unless the run has been cancelled by then."""
        self.step.effects.append(wraps(operation)(lambda tx: operation(tx, *args, **kwargs)))  # with its marks

    def settle(self, used: Tokens, *, iteration: bool = False) -> None:
        """Close the open reservation with what the call really used, at the next commit."""
        self.step.used, self.step.iterations = used, int(iteration)

    async def commit(self, then: Reserve | Outcome | None = None) -> Committed:
        """Write the step and read the inbox. Raises `Stop` if the run was cancelled."""
        step, recorded, now = self.step, self._recorded, time.monotonic()
        step.seconds, step.fit = now - self._committed, self._fit_inbox_entry
        self.step, self._recorded, self._committed = Step(), [], now
        done = await self.store.write(steps.commit, self.lease, step, then, retry=True)
        readable: list[Entry] = [entry for entry in done.inbox if not isinstance(entry, Unreadable)]
        for entry in readable:
            self._apply(entry)
        if self.harness.watchers:
            for entry in (*recorded, *readable):
                self.announce(entry)
        if done.cancel:
            raise Stop(Ended.cancelled(done.cancel))
        if len(readable) < len(done.inbox):
            raise Stop(Ended("failed", "an entry in this run's inbox cannot be read", cause=Damaged.code))
        return done

    def announce(self, event: Entry | Delta) -> None:
        for watcher in self.harness.watchers:
            watcher(self.lease, event)

    def stop_if_draining(self) -> None:
        """Called before anything long or unsafe starts. The run is handed back, claimable at once."""
        if self.harness.draining:
            raise Stop(Park(Wait.RESTART, seconds=0, queued=True))

    def _apply(self, entry: Entry) -> None:
        if isinstance(entry, ToolResult) and entry.fault == "unknown" and self.has_begun:
            call = self.conversation.turn.get(entry.call)
            if call and call.result is None:
                detail = entry.text.partition("\n")[2] or entry.text  # after the advice to the model
                self.step.warnings.append(
                    warnings.make("outcome_unknown", self.lease.id, entry.call, call.call.name, detail)
                )
        self.conversation.apply(entry)

    def _fit_inbox_entry(self, entry: Entry) -> Entry:
        if isinstance(entry, ToolResult) and (entry.data or entry.fault):
            return self.fit(entry)
        if isinstance(entry, Message | ToolResult):  # a child's answer from version 0.1.0 is read from its text
            entry.text = self.harness.mask(entry.text)
        return entry
