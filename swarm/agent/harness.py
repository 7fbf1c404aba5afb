"""What all the runs of one process share, and where features attach to them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from swarm.config.home import Home
from swarm.config.root import Config
from swarm.core.conversation import OpenCall
from swarm.core.entries import Ended, Entry
from swarm.core.text import Masker
from swarm.models.registry import Providers
from swarm.store.base import Store
from swarm.store.leases import Lease
from swarm.tools.registry import Pending, Tool, Toolbox
from swarm.tools.signature import Arguments

if TYPE_CHECKING:
    from swarm.agent.run import Run


@dataclass(slots=True)
class Delta:
    """A piece of a reply that is still streaming. It is not journaled, and a retry may take it back."""

    text: str


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why a call may not run, for the model."""

    why: str


Watcher = Callable[[Lease, Entry | Delta], None]
Gate = Callable[["Run", OpenCall, Tool, Arguments], Pending | Refusal | None]


@dataclass
class Harness:
    """A reload replaces `config` and `toolbox`, and adds to `mask`. A run keeps those that it was claimed with."""

    config: Config
    toolbox: Toolbox
    mask: Masker
    home: Home
    store: Store
    providers: Providers = field(default_factory=Providers)
    draining: bool = False

    outfitters: list[Callable[["Run"], Awaitable[None]]] = field(default_factory=list)
    """Called at each claim, to add to, tailor or withhold the run's tools."""
    sections: list[Callable[["Run"], Awaitable[str]]] = field(default_factory=list)
    """Each gives a part of the system prompt, when that is built. Nothing volatile belongs here."""
    facts: list[Callable[["Run"], Awaitable[str]]] = field(default_factory=list)
    """Each gives a line of background, which goes before the task."""
    briefings: list[Callable[["Run"], Awaitable[str]]] = field(default_factory=list)
    """Each gives instructions, which follow the task."""
    gates: list[Gate] = field(default_factory=list)
    """Asked before each valid call starts, and again once it is released. Each may refuse it or have it wait."""
    timers: list[Callable[["Run"], Awaitable[float | None]]] = field(default_factory=list)
    """Asked before a run parks on its calls. Each may give the seconds after which it must wake."""
    closers: list[Callable[["Run", Ended], None]] = field(default_factory=list)
    """Called before a run tries to end, to add effects to that step. Late mail can make it try again."""
    watchers: list[Watcher] = field(default_factory=list)
    """Told of each entry once it is committed, and of streamed text. They must not block or raise."""
