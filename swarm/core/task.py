"""Tasks and results: the two envelopes that cross the bus."""

import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import orjson
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from swarm.core.attachments import Attachment
from swarm.core.errors import Refused, TooLarge, suggest
from swarm.core.files import MOST_ATTACHED_BYTES, MOST_FILES, StoredFile, require_room
from swarm.core.schema import depth_of, flaw_in
from swarm.core.subjects import is_part
from swarm.core.text import encoding_of, valid
from swarm.core.timetable import parse_instant

MAX_PROMPT_BYTES = 1024 * 1024
MAX_TEXT_TASK_BYTES = 8 * MAX_PROMPT_BYTES  # room for a prompt in which JSON escapes every byte
MAX_TASK_BYTES = MAX_TEXT_TASK_BYTES + MOST_ATTACHED_BYTES * 3 // 2  # and for base64 in lines
SIZE_LIMITS = (
    f"A prompt may have {MAX_PROMPT_BYTES:,} bytes (1 MB), and its attachments {MOST_ATTACHED_BYTES:,} (25 MB)."
)
MAX_METADATA_BYTES = 16 * 1024
_METADATA_LEVELS = 32
ONLY_FILES = "[This message has no text, only what is attached.]"

Status = Literal["queued", "running", "waiting", "completed", "exhausted", "failed", "cancelled"]
WarningKind = Literal["outcome_unknown", "approval_denied", "approval_expired"]
ALREADY_LOADED = "[swarm] That skill is already loaded. Its instructions:"  # in the prompt of `/NAME`
FINAL = ("completed", "exhausted", "failed", "cancelled")

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_WRAPPING = re.compile(r"(?:\s|(?:```|//)[^\n]*\n)*+(?=[{\[])")
Count = Annotated[int, Field(gt=0, le=10**15, strict=True)]
Priority = Annotated[int, Field(ge=-10, le=10, strict=True)]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]


class Budget(BaseModel):
    """Caps on one run. A cap that is `None` is not set."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    iterations: Count | None = None
    tokens: Count | None = None
    cost: Amount | None = None
    seconds: Amount | None = None
    tool_calls: Count | None = None

    def lowered_by(self, other: "Budget | None") -> "Budget":
        """The lower of each cap: authority only narrows."""
        if other is None:
            return self
        lower = {name: cap for name, cap in other if cap is not None and cap < (getattr(self, name) or float("inf"))}
        return self.model_copy(update=lower)


class TreeCaps(BaseModel):
    """Caps on a top-level run and all below it together. They can only lower those under `limits`."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    iterations: Count | None = None
    runs: Count | None = None
    tokens: Count | None = None
    cost: Amount | None = None


def checked_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    """As it will come back from the store. Raises `ValueError`."""
    try:
        encoded = orjson.dumps(metadata)
    except orjson.JSONEncodeError as error:
        raise ValueError(f"is not JSON: {error}") from None
    if len(encoded) > MAX_METADATA_BYTES:
        raise ValueError(f"is {len(encoded):,} bytes as JSON; the limit is {MAX_METADATA_BYTES:,} (16 kB)")
    if depth_of(metadata := orjson.loads(encoded)) > _METADATA_LEVELS:
        raise ValueError(f"is nested more than {_METADATA_LEVELS} levels deep")
    return dict(metadata)


Metadata = Annotated[dict[str, Any], AfterValidator(checked_metadata)]


class Task(BaseModel):
    """A request that an agent do something. Its id removes duplicates."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    prompt: str
    id: str | None = None
    session: str | None = Field(None, min_length=1, max_length=256, pattern=r"^[^\x00-\x1f]*$")
    budget: Budget | None = None
    tools: list[str] | None = Field(None, description="Use only these of the agent's tools.")
    reply_to: str | None = Field(None, min_length=1, max_length=512)
    output_schema: dict[str, Any] | None = Field(None, description="A JSON Schema that the output must satisfy.")
    traceparent: str | None = Field(None, max_length=128, description="The caller's W3C trace context.")
    user: str | None = Field(
        None, min_length=1, max_length=256, pattern=r"^[^\x00-\x1f]*$", description="On whose behalf it runs."
    )
    priority: Priority | None = Field(None, description="Higher goes first. By default 0, or 5 if a person waits.")
    not_before: str | None = Field(None, description="An ISO time before which it does not start.")
    deadline: str | None = Field(None, description="An ISO time at which it fails, if it has not ended.")
    attachments: list[Attachment] | None = Field(
        None, max_length=MOST_FILES, description="With these, the prompt may be empty."
    )
    metadata: Metadata | None = Field(None, description="Up to 16 kB for tools, results and events. No model sees it.")
    tree: TreeCaps | None = None

    @property
    def window(self) -> tuple[float | None, float | None]:
        """`not_before` and `deadline`, in seconds since 1970."""
        start, end = (parse_instant(each, None) if each else None for each in (self.not_before, self.deadline))
        return start, end

    @model_validator(mode="before")
    @classmethod
    def _files_need_no_prompt(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and fields.get("attachments") and not str(fields.get("prompt") or "").strip():
            return fields | {"prompt": ONLY_FILES}
        return fields

    @field_validator("not_before", "deadline", mode="before")
    @classmethod
    def _time_has_a_zone(cls, value: object) -> str | None:
        """A time without one is this host's, and must mean the same on any other."""
        return None if value is None else exact_time(parse_instant(str(value), None))

    @field_validator("id")
    @classmethod
    def _id_is_plain(cls, value: str | None) -> str | None:
        if value is not None and not is_part(value):
            raise ValueError("must be 1 to 128 letters, digits, '_' or '-'")
        return value

    @field_validator("prompt", mode="before")
    @classmethod
    def _prompt_is_text(cls, value: object) -> object:
        if isinstance(value, str) and not value.strip():
            raise ValueError("is empty")
        return valid(value) if isinstance(value, str) else value


@dataclass(frozen=True, slots=True)
class Lineage:
    """What a run inherits from its ancestors."""

    sender: str  # the agent that started it
    most_depth: int  # the lowest `children.depth` above it
    hops: int = 0  # how many of the links above it are messages
    most_hops: int | None = None  # the lowest `messages.hops` among those
    agents: Sequence[str] = ()  # of all the runs above it


@dataclass(frozen=True, slots=True)
class Origin:
    """What swarm itself knows about a task. No publisher can set these."""

    source: str  # "cli", "bus", "child", "schedule:<name>", ...
    user: str | None = None  # on whose behalf the tree runs: the task's own, or the one that its source knows
    model: str | None = None  # overrides the agent's model
    call: str | None = None  # for a child: the parent's call that it answers
    clock: float = 0.0  # for a child: the seconds that its parent had spent
    lineage: Lineage | None = None
    attended: bool = False  # a person waits for it, in a chat or a terminal
    files: tuple[StoredFile, ...] = ()  # what the task's attachments became in the store
    untrusted: Sequence[str] = ()  # the sources of untrusted text that had a part in the prompt
    timezone: str | None = None  # a schedule's, which goes before its user's
    speaker: str | None = None  # the name of the person who wrote it in a private chat
    compacts: bool = False  # it only shortens its session's conversation

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> "Origin":
        stored = fields.pop("lineage", None)
        lineage = Lineage(**stored | {"agents": tuple(stored.get("agents", ()))}) if stored else None
        if old := fields.pop("details", None):  # as version 0.1.0 stored it
            lineage = Lineage(old["from_agent"], old["depth"], old["hops"], old.get("most_hops"))
        files = tuple(StoredFile(**file) for file in fields.pop("files", ()))
        untrusted = tuple(fields.pop("untrusted", ()))
        return cls(**fields, lineage=lineage, files=files, untrusted=untrusted)


class Usage(BaseModel):
    model_config = ConfigDict(defer_build=True)

    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None


class WaitingFor(BaseModel):
    model_config = ConfigDict(defer_build=True)

    reason: str = Field(description="For programs: a word such as `model`, `rate` or `approval`.")
    detail: str = Field(description="For people.")
    until: float | None = Field(description="When it is next looked at, in seconds since 1970, if that is known.")
    signals: list[str] = Field(default_factory=list, description="For `signal`: the names, ten at most.")


class SentFile(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: str = Field(description="Unique among the run's files.")
    media_type: str
    size: int
    sha256: str
    path: str = Field(description="Where it was in the workspace.")
    url: str = Field(description="Where the HTTP API serves it, below the daemon's address.")


class RunWarning(BaseModel):
    model_config = ConfigDict(defer_build=True)

    kind: WarningKind
    run: str = Field(description="The run that made the call: this one, or one below it.")
    call: str
    tool: str
    detail: str = Field(description="For people.")


class Result(BaseModel):
    """A run as it stands. `usage` and `iterations` are the run's own, without its children's."""

    model_config = ConfigDict(defer_build=True)

    id: str
    agent: str
    session: str
    parent: str | None
    status: Status
    reason: str | None
    output: str | None
    iterations: int
    children: list[str]
    usage: Usage
    data: Any = Field(None, description="The output as JSON, if it has passed a schema.")
    warnings: list[RunWarning] = Field(default_factory=list, description="Calls that did not plainly happen.")
    source: str | None = None
    cause: str | None = Field(None, description="For programs: the name of the cap reached, or the kind of failure.")
    created: float | None = Field(None, description="In seconds since 1970, as is `finished`.")
    finished: float | None = None
    user: str | None = None
    waiting_for: WaitingFor | None = Field(None, description="Why a queued or waiting run waits.")
    files: list[SentFile] = Field(default_factory=list, description="What it has sent with `send_file`.")
    root: str | None = Field(None, description="The top-level run of its tree. There, `parent` is null.")
    metadata: dict[str, Any] | None = Field(None, description="That of its top-level task.")
    tree_usage: Usage | None = Field(None, description="`usage` with that of all runs below it.")
    unread_signals: list[str] = Field(default_factory=list, description="The names of those that no wait has taken.")

    @property
    def final(self) -> bool:
        return self.status in FINAL


class Signalled(Result):
    """The answer to a signal."""

    duplicate: bool = Field(False, description="Its id was known, so it changed nothing.")


_PARTS: dict[str | int, type[BaseModel]] = {"budget": Budget, "tree": TreeCaps, "attachments": Attachment}


def new_id() -> str:
    return secrets.token_hex(8)


def exact_time(instant: float) -> str:
    """An instant as a task's `not_before` or `deadline`."""
    return datetime.fromtimestamp(instant, UTC).isoformat()


def trace_of(parent: object) -> dict[str, Any]:
    """The field of a task that continues a caller's trace, if it has sent a valid one."""
    return {"traceparent": parent} if isinstance(parent, str) and _TRACEPARENT.fullmatch(parent) else {}


def parse_task(payload: bytes) -> Task:
    """Read a task from the wire: a JSON object, or plain text that is the prompt."""
    if len(payload) > MAX_TASK_BYTES:
        raise TooLarge(f"The task is {len(payload):,} bytes. {SIZE_LIMITS}")
    try:
        text = payload.decode(encoding_of(payload))
    except UnicodeDecodeError as error:
        raise Refused(f"The task is not valid UTF-8 (byte {error.start}).") from None
    if not text.lstrip().startswith("{"):
        _refuse_wrapped(text)
        return make_task({"prompt": text})
    try:
        return make_task(orjson.loads(text))
    except orjson.JSONDecodeError as error:
        raise Refused(f"The task starts with '{{' but is not valid JSON: {error}.") from None


def _refuse_wrapped(text: str) -> None:
    """Taken as plain text, such a task would run without its id, its budget and its limit on tools."""
    if opening := _WRAPPING.match(text):
        with suppress(orjson.JSONDecodeError):
            fields = orjson.loads(text[opening.end() :].rstrip().removesuffix("```"))
            candidates = fields if isinstance(fields, list) else [fields]
            if any(isinstance(each, dict) and "prompt" in each for each in candidates):
                raise Refused("The task is JSON in a list, in a code fence or after a comment. Send one bare object.")


def make_task(fields: dict[str, Any]) -> Task:
    """Validate a task's fields, or say what is wrong with them."""
    try:
        task = Task.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))[:200]
        if problem["type"] == "extra_forbidden":
            known = _PARTS.get(problem["loc"][0] if problem["loc"][1:] else "", Task).model_fields
            raise Refused(f"The task has an unknown field {key!r}. {suggest(str(problem['loc'][-1]), known)}") from None
        raise Refused(f"The task's {key}: {problem['msg'].removeprefix('Value error, ')}.") from None
    if (size := len(task.prompt.encode())) > MAX_PROMPT_BYTES:
        raise TooLarge(
            f"The prompt is {size:,} bytes; the limit is {MAX_PROMPT_BYTES:,} (1 MB). "
            "Attach the material as a file, or put it in the agent's workspace and name it in the prompt."
        )
    require_room(sum(len(each.data) for each in task.attachments or ()))
    if task.not_before and task.deadline and task.deadline <= task.not_before:
        raise Refused("The task's deadline is not after its not_before, so it could never run.")
    if task.output_schema is not None and (flaw := flaw_in(task.output_schema)):
        raise Refused(f"The task's output_schema {flaw}.")
    return task
