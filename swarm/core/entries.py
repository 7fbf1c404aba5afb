"""The entries of a journal. Each is stored as JSON under its tag, so a tag never changes and fields are only added."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, dataclass_transform

import orjson

from swarm.core.errors import DECODING_ERRORS
from swarm.core.files import StoredFile
from swarm.core.waits import Wait

T = TypeVar("T")
Ending = Literal["completed", "exhausted", "failed", "cancelled"]
Fault = Literal["invalid", "error", "unknown", "denied", "skipped"]
CONTEXT = "<context>", "</context>"  # the lines around `Begun.context`
_NO_IMAGES = b',"images":[]}'  # left out of what is stored

_CLASSES: dict[str, type[Any]] = {}
_TAGS: dict[type[Any], str] = {}

LEGACY_NOTES: dict[str, Callable[[str, Any], "Entry"]] = {}
"""Version 0.1.0 stored `Note`s with a topic. By its first part: converts the rest and the data to an entry."""


@dataclass_transform(field_specifiers=(field,))
def entry(tag: str) -> Callable[[type[T]], type[T]]:
    """Make a class a dataclass that the journal stores under `tag`."""

    def register(plain: type[T]) -> type[T]:
        assert tag not in _CLASSES, f"two entries have the tag {tag}"
        made = _CLASSES[tag] = dataclass(slots=True)(plain)
        _TAGS[made] = tag
        return made

    return register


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


@entry("Setup")
class Setup:
    """The system prompt and tool list, from here on."""

    system: str
    tools: list[dict[str, Any]]  # name, description, parameters
    basis: str  # a digest of the configuration that it was built from


@entry("Target")
class Target:
    """The model that requests are encoded for, from here on. It holds nothing secret."""

    name: str
    provider: str
    model: str
    options: dict[str, Any] = field(default_factory=dict)
    revision: int = 0  # from 1 on, notices stay in the history, and thinking does not outlive a rewrite


@entry("Begun")
class Begun:
    """A run starts, or resumes with a fresh allowance."""

    run: str
    prompt: str
    notes: str = ""  # follows the prompt, such as a schema for the answer
    resumes: int = 0
    context: str = ""  # precedes the prompt: the time, the workspace's files
    salt: str = ""  # random, so that a task id that is used again gives its calls new idempotency keys

    @property
    def text(self) -> str:
        before, after = f"{self.context}\n\n" if self.context else "", f"\n\n{self.notes}" if self.notes else ""
        return before + self.prompt + after


@entry("Message")
class Message:
    """Text for the model, in the user's role."""

    text: str
    kind: str = "notice"  # "steer", "attachment", "notice", "closing", ...
    call: str = ""  # if it holds a result that came late, the id under which that is stored
    images: tuple[StoredFile, ...] = ()

    @property
    def own_text(self) -> str:
        """Without the context that precedes a task."""
        has_context = self.kind == "task" and self.text.startswith(CONTEXT[0])
        return self.text.partition(f"\n{CONTEXT[1]}\n\n")[2] or self.text if has_context else self.text


@entry("Attached")
class Attached:
    """Files came with the task or a steer. The model learns of each through a message of the kind "attachment"."""

    files: tuple[StoredFile, ...]


BY_NOTE = "a note in memory"  # as `Untrusted.via`


@entry("Untrusted")
class Untrusted:
    """From here on, the session has read text that a stranger may have written."""

    source: str  # a kind, and perhaps a name: "web", "mcp:github"
    via: str = ""  # for people: how it got here from the session that read it first

    def __str__(self) -> str:
        return f"{self.source} (by way of {self.via})" if self.via else self.source


@entry("Reply")
class Reply:
    """What the model said, and what is needed to rebuild the request that it answered."""

    text: str
    calls: list[Call] = field(default_factory=list)
    tokens: Tokens = field(default_factory=Tokens)
    cut: bool = False  # it ran into the output limit
    extras: dict[str, Any] | None = None  # what its provider wants back, such as reasoning
    purpose: str = "turn"  # a "turn" is an iteration; anything else is a side call
    notice: str | None = None  # was appended to the request
    max_output: int = 0
    digest: str = ""  # SHA-256 of the request body, with each image's own hash in its place
    seconds: float = 0.0
    size: int = 0  # see `Request.size`: what `tokens.input` was counted on
    reasoning: str = ""  # what the model wrote between reasoning tags. It is not sent back
    flaw: str | None = None  # why this is neither a call nor an answer, in words for the model

    @property
    def is_bound(self) -> bool:
        """Whether its extras are valid only while all that precedes them is unchanged, as Anthropic's thinking is."""
        return self.extras is not None and "blocks" in self.extras


@entry("FailedRequest")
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


@entry("Aside")
class SideCall:
    """A side call with a prompt of its own. It is paid for, but is not part of the conversation."""

    purpose: str
    model: str  # its name under `models`
    text: str
    tokens: Tokens = field(default_factory=Tokens)
    cut: bool = False
    seconds: float = 0.0


@entry("Compressed")
class Compressed:
    """The conversation is shorter from here on. The entries that it replaces stay in the journal."""

    stubs: dict[str, str]  # by call: the short text that replaces its result
    summary: str | None = None  # replaces all but the live request, its steers and the tail
    keep: int = 0  # replies in the tail
    carried: str = ""  # follows the live request: text that must survive the summary
    failure: str | None = None  # why the summary is a digest that no model wrote
    before: int = 0  # estimated tokens
    after: int = 0
    dropped_images: list[int] = field(default_factory=list)  # their places among the conversation's, from 0


@entry("Forked")
class Forked:
    """The session begins with the messages that an iteration of another run saw. Its first `Begun` adds no request."""

    run: str
    iteration: int
    session: int  # this and `position` say where in the journal that was
    position: int
    texts: list[tuple[str, str]]  # each message's tag and body
    live: list[int]  # the places among them of the run's request, steers and files
    call_ids: list[str]

    @property
    def messages(self) -> list["Entry"]:
        return [decode(tag, body.encode()) for tag, body in self.texts]


@entry("Imported")
class Imported:
    """The session begins with a conversation that its caller has kept."""

    texts: list[str]  # the user's and the assistant's, in turn

    @property
    def messages(self) -> list[Message | Reply]:
        return [Reply(text) if place % 2 else Message(text, "task") for place, text in enumerate(self.texts)]


@entry("Ordered")
class Ordered:
    """Calls that swarm itself makes, all at once. They run like a model's, but stay out of the conversation."""

    calls: list[Call]
    steps: list[str]  # for each call, the name of its step
    by: str = ""  # the model's call that waits for them


@entry("Detached")
class Detached:
    """A child works in the background. Its result comes under its own id, and the model reads it as a message."""

    child: str


@entry("Started")
class Started:
    """An unsafe call is about to run. Without a result after it, its outcome is unknown."""

    call: str


@entry("Waiting")
class Waiting:
    """A call's result, or permission to run it, will come through the inbox."""

    call: str
    on: Wait
    ref: str = ""  # the id of what it waits on

    def __post_init__(self) -> None:
        self.on = Wait(self.on)


@entry("Released")
class Released:
    """A waiting call may go ahead."""

    call: str
    by: str = ""
    grant: str = ""  # the standing approval that released it, if no person did
    span: str = ""  # for which a person approved it: once, session or always


@entry("ToolResult")
class ToolResult:
    call: str
    text: str
    fault: Fault | None = None
    seconds: float = 0.0
    whole: str | None = None  # the output before it was cut to size. A run does not load it
    cut: bool = False
    data: dict[str, Any] | None = None  # for an ordered call, `text` as fields. If it is cut, `output` is in `whole`
    images: tuple[StoredFile, ...] = ()


@entry("Hidden")
class Hidden:
    """The run that has just begun asks no model in this conversation, so its request and steers stay out of it."""


@entry("Undone")
class Undone:
    """A person has taken back the run that has just ended. Its request and all after it leave the conversation."""

    requests: int = 1  # one more for each time that it was resumed


@entry("Checked")
class Checked:
    """An answer was checked."""

    output: str
    miss: str | None  # why it was not accepted
    seconds: float


@entry("Outage")
class Outage:
    """No model of the run's chain answers. The next reply ends it."""

    since: float
    limit: float  # in seconds
    reason: str


@entry("Capped")
class Capped:
    """The run waits for a daily or monthly cap to renew."""

    reason: str


@dataclass(slots=True)
class Unreadable:
    """Stands for a stored entry that cannot be decoded. Onlookers pass over it, and a run cannot go on."""

    tag: str


class FeatureEntry:
    """The base of a feature's own entries. The model does not see them, and only that feature's `Fold` reads them."""

    __slots__ = ()


@entry("Ended")
class Ended:
    status: Ending
    reason: str | None = None
    output: str | None = None
    cause: str | None = None  # for programs: the cap's name, or the kind of failure

    @classmethod
    def cancelled(cls, reason: str, output: str | None = None) -> "Ended":
        return cls("cancelled", reason, output, "cancelled")


Entry = (
    Setup | Target | Begun | Message | Attached | Reply | FailedRequest | SideCall | Compressed | Ordered | Detached
    | Started | Waiting | Released | ToolResult | Hidden | Checked | Outage | Capped | FeatureEntry | Unreadable | Ended
    | Untrusted | Forked | Imported | Undone
)  # fmt: skip

LEGACY_NOTES["outage"] = lambda _, data: Outage(**data) if data else FeatureEntry()
LEGACY_NOTES["capped"] = lambda _, reason: Capped(reason)
LEGACY_NOTES["verify"] = lambda _, data: Checked(data["output"], data["why"], data["seconds"])


def tag_of(kind: type[Entry]) -> str:
    return _TAGS[kind]


def encode(entry: Entry) -> tuple[str, bytes]:
    body = orjson.dumps(entry)
    if body.endswith(_NO_IMAGES):
        return _TAGS[type(entry)], body.removesuffix(_NO_IMAGES) + b"}"
    # orjson leaves several kilobytes of slack after its result, which a copy frees.
    return _TAGS[type(entry)], bytes(memoryview(body))


def decode(tag: str, body: bytes) -> Entry:
    """The entry of a feature that is not loaded reads as an empty one."""
    try:
        return _decode(tag, body)
    except DECODING_ERRORS:
        return Unreadable(tag)


def _decode(tag: str, body: bytes) -> Entry:
    fields = orjson.loads(body)
    if tag == "Note":
        topic, _, rest = fields["topic"].partition(":")
        return LEGACY_NOTES[topic](rest, fields["data"]) if topic in LEGACY_NOTES else FeatureEntry()
    if "calls" in fields:
        fields["calls"] = [Call(**call) for call in fields["calls"]]
    if "tokens" in fields:
        fields["tokens"] = Tokens(**fields["tokens"])
    if "images" in fields:
        fields["images"] = tuple(StoredFile(**image) for image in fields["images"])
    if tag == "Attached":
        fields["files"] = tuple(StoredFile(**file) for file in fields["files"])
    return _CLASSES[tag](**fields) if tag in _CLASSES else FeatureEntry()
