"""The entries of a journal. They are stored as JSON under their class name, so fields are only ever added."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import orjson

Ending = Literal["completed", "exhausted", "failed", "cancelled"]
Fault = Literal["invalid", "error", "unknown", "denied", "skipped"]
CONTEXT = "<context>", "</context>"  # the lines around `Begun.context`


@dataclass(slots=True)
class Tokens:
    """What one model call used. `input` includes `cached` and `cache_written`."""

    input: int = 0
    cached: int = 0
    output: int = 0
    cost: float | None = None
    cache_written: int = 0


@dataclass(slots=True)
class Call:
    id: str
    name: str
    arguments: str  # as the model wrote them, valid JSON or not


@dataclass(slots=True)
class Setup:
    """The system prompt and tool list, from here on."""

    system: str
    tools: list[dict[str, Any]]  # name, description, parameters
    basis: str  # a digest of the configuration that it was built from


@dataclass(slots=True)
class Target:
    """The model that requests are worded for, from here on. It holds nothing secret."""

    name: str
    provider: str
    model: str
    options: dict[str, Any] = field(default_factory=dict)
    revision: int = 0  # from 1 on, notices stay in the history, and thinking does not outlive a rewrite


@dataclass(slots=True)
class Begun:
    """A run starts, or resumes with a fresh allowance."""

    run: str
    prompt: str
    notes: str = ""  # follows the prompt: a schema for the answer, matching skills
    resumes: int = 0
    context: str = ""  # precedes the prompt: the time, the workspace's files

    @property
    def text(self) -> str:
        before, after = f"{self.context}\n\n" if self.context else "", f"\n\n{self.notes}" if self.notes else ""
        return before + self.prompt + after


@dataclass(slots=True)
class Message:
    """Text for the model, in the user's role."""

    text: str
    kind: str = "notice"  # "steer", "notice", "closing", ...

    @property
    def own_text(self) -> str:
        """Without the context that precedes a task."""
        has_context = self.kind == "task" and self.text.startswith(CONTEXT[0])
        return self.text.partition(f"\n{CONTEXT[1]}\n\n")[2] or self.text if has_context else self.text


@dataclass(slots=True)
class Reply:
    """What the model said, and what is needed to rebuild the request that it answered."""

    text: str
    calls: list[Call] = field(default_factory=list)
    tokens: Tokens = field(default_factory=Tokens)
    cut: bool = False  # it ran into the output limit
    extras: dict[str, Any] | None = None  # what its provider wants back, such as reasoning
    purpose: str = "turn"  # a "turn" is an iteration; anything else is a side call
    notice: str | None = None  # stood at the request's very tail
    max_output: int = 0
    digest: str = ""  # SHA-256 of the request body
    seconds: float = 0.0
    size: int = 0  # of the request body, in bytes: what `tokens.input` was counted on
    reasoning: str = ""  # what the model wrote between reasoning tags. It is not sent back
    flaw: str | None = None  # why this is neither a call nor an answer, in words for the model

    @property
    def is_bound(self) -> bool:
        """Whether its extras are valid only while all that precedes them is unchanged, as Anthropic's thinking is."""
        return self.extras is not None and "blocks" in self.extras


@dataclass(slots=True)
class FailedRequest:
    """A request that got no reply, and what is needed to rebuild it."""

    model: str  # its name under `models`
    cause: str  # the kind of failure
    reason: str
    purpose: str = "turn"
    notice: str | None = None
    max_output: int = 0
    digest: str = ""  # empty for a side call with a prompt of its own, which cannot be rebuilt
    seconds: float = 0.0
    tokens: Tokens = field(default_factory=Tokens)
    drops_reasoning: bool = False  # the provider refused earlier reasoning, so none of it is sent again


@dataclass(slots=True)
class Aside:
    """A side call with a prompt of its own. It is paid for, and is no part of the conversation."""

    purpose: str
    model: str  # its name under `models`
    text: str
    tokens: Tokens = field(default_factory=Tokens)
    cut: bool = False
    seconds: float = 0.0


@dataclass(slots=True)
class Compressed:
    """The conversation is shorter from here on. The entries that it replaces stay in the journal."""

    stubs: dict[str, str]  # what stands for each of these calls' results
    summary: str | None = None  # stands for all but the live request, its steers and the tail
    keep: int = 0  # replies in the tail
    carried: str = ""  # follows the live request: the plan and pending children
    failure: str | None = None  # why the summary is a digest that no model wrote
    before: int = 0  # estimated tokens
    after: int = 0


@dataclass(slots=True)
class Ordered:
    """Calls that a plan or a graph makes, all at once. They run like a model's, and are no part of the conversation."""

    calls: list[Call]
    steps: list[str]  # for each call, the name of its step or node
    by: str = ""  # the model's call that holds the plan


@dataclass(slots=True)
class Detached:
    """A child works in the background. Its result comes under its own id, and the model reads it as a message."""

    child: str


@dataclass(slots=True)
class Started:
    """An unsafe call is about to run. Without a result after it, its outcome is unknown."""

    call: str


@dataclass(slots=True)
class Waiting:
    """A call's result, or leave to run it, will come through the inbox."""

    call: str
    on: str  # "child", "approval", ...
    ref: str = ""  # the id of what it waits on


@dataclass(slots=True)
class Released:
    """A waiting call may go ahead."""

    call: str
    by: str = ""


@dataclass(slots=True)
class ToolResult:
    call: str
    text: str
    fault: Fault | None = None
    seconds: float = 0.0
    whole: str | None = None  # the output before it was cut to size


@dataclass(slots=True)
class Note:
    """A feature's own state, which the model does not see. The latest note on a topic stands."""

    topic: str
    data: Any


@dataclass(slots=True)
class Ended:
    status: Ending
    reason: str | None = None
    output: str | None = None
    cause: str | None = None  # for programs: the cap's name, or the kind of failure


Entry = (
    Setup | Target | Begun | Message | Reply | FailedRequest | Aside | Compressed
    | Ordered | Detached | Started | Waiting | Released | ToolResult | Note | Ended
)  # fmt: skip
_KINDS: dict[str, type[Entry]] = {kind.__name__: kind for kind in get_args(Entry)}


def encode(entry: Entry) -> tuple[str, bytes]:
    # orjson leaves several kilobytes of slack behind its result, which a copy sheds.
    return type(entry).__name__, bytes(memoryview(orjson.dumps(entry)))


def decode(kind: str, body: bytes) -> Entry:
    fields = orjson.loads(body)
    if "calls" in fields:
        fields["calls"] = [Call(**call) for call in fields["calls"]]
    if "tokens" in fields:
        fields["tokens"] = Tokens(**fields["tokens"])
    return _KINDS[kind](**fields)
