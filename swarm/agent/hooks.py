"""Where features attach to runs. Each list is called in the order of the list of features."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from swarm.agent.fill import Fill
from swarm.core.conversation import OpenCall
from swarm.core.entries import Ended
from swarm.core.schema import Schema
from swarm.core.waits import Hold
from swarm.store.steps import Park
from swarm.tools.registry import Pending, Tool
from swarm.tools.signature import Arguments

R = TypeVar("R", contravariant=True)  # `Run`, which holds these hooks


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why a call may not run, for the model."""

    why: str


class Compressor(Protocol[R]):
    def is_due(self, run: R, fill: Fill) -> bool:
        """Asked before each request."""

    async def compress(self, run: R, fill: Fill, overflow: Ended | None) -> None:
        """Shorten the conversation or stop the run. With `overflow`, the server has refused it as too long."""


@dataclass
class Hooks(Generic[R]):
    holds: list[Callable[[str], Hold | None]] = field(default_factory=list)
    """Before each claim: why an agent's new tasks should stay in the queue. Wake the supervisor when that ends."""

    provide_tools: list[Callable[[R], Awaitable[None]]] = field(default_factory=list)
    """At each claim: add to the run's tools."""

    restrict_tools: list[Callable[[R], None]] = field(default_factory=list)
    """Once all have been provided: tailor or withhold them."""

    sections: list[Callable[[R], Awaitable[str]]] = field(default_factory=list)
    """A part of the system prompt, whenever that is built. Nothing volatile belongs here."""

    task_context: list[Callable[[R], Awaitable[str]]] = field(default_factory=list)
    """A line of background, which goes before the task."""

    instructions: list[Callable[[R], Awaitable[str]]] = field(default_factory=list)
    """Text that follows the task."""

    before_begin: list[Callable[[R], Awaitable[None]]] = field(default_factory=list)
    """Add messages about what happened before the task came."""

    after_begin: list[Callable[[R], None]] = field(default_factory=list)
    """Record entries in the step that begins or resumes a run."""

    before_request: list[Callable[[R], Awaitable[None]]] = field(default_factory=list)
    """Once a claimed run has begun, and before each request on its conversation: add messages about what is new."""

    gates: list[Callable[[R, OpenCall, Tool, Arguments], Pending | Refusal | None]] = field(default_factory=list)
    """Before each valid call starts, and again once it is released: refuse it or have it wait."""

    after_call: list[Callable[[R, OpenCall, object], object]] = field(default_factory=list)
    """Given what a tool has returned, give that or what it stands for."""

    carry_over: list[Callable[[R], Awaitable[str]]] = field(default_factory=list)
    """Text that must outlive the messages that a summary replaces."""

    before_park: list[Callable[[R, Park], Awaitable[Park]]] = field(default_factory=list)
    """Add effects to the step that parks a run, or have it wake sooner."""

    before_end: list[Callable[[R, Ended], None]] = field(default_factory=list)
    """Add effects to the step that ends a run. A late inbox entry makes this run again."""

    compressor: Compressor[R] | None = None

    answer_schema: Callable[[R], Schema | None] | None = None
    """What the model's answer must satisfy, for its provider to enforce."""

    strategy: Callable[[R], Awaitable[Ended | Park]] | None = None
    """Takes a run to its outcome in place of the plain loop."""
