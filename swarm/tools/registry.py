"""How a typed function with a docstring becomes a tool."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args, overload

import orjson
from pydantic import BaseModel

from swarm.config.base import parse_seconds
from swarm.core.entries import Fault
from swarm.core.errors import ConfigError, suggest
from swarm.core.files import File
from swarm.core.threads import in_own_thread
from swarm.core.waits import Wait
from swarm.tools.cache import Cache
from swarm.tools.context import Context
from swarm.tools.signature import Arguments, call_directly, read_docstring, read_signature

Effect = Literal["read_only", "idempotent", "unsafe"]

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class OutcomeUnknown(Exception):
    """A call was cut short, and may or may not have had its effect."""


@dataclass(frozen=True, slots=True)
class Pending:
    """Returned by a tool whose result will come through the run's inbox."""

    on: Wait
    ref: str = ""


@dataclass(frozen=True, slots=True)
class Output:
    """Returned by a tool that has more to say than a text."""

    text: str  # for the model
    data: dict[str, Any] | None = None  # for later steps. Its `output` is what they refer to
    fault: Fault | None = None
    images: Sequence[File] = ()  # as they came: they are fitted, and shown to the model
    files: Sequence[File] = ()  # put in the workspace. Those that are images are shown too
    keeps_start: bool = False  # if it is too long its end is cut, and not its middle


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema
    validate: Callable[[str], Arguments]  # from the model's JSON; raises `BadArguments`
    call: Callable[[Context, Arguments], Awaitable[Any]]
    effect: Effect = "unsafe"
    toolset: str | None = None
    concurrent: bool = False  # may run together with adjacent concurrent calls in a turn
    polls: bool = False  # the same call with the same result does not count as a loop
    recover: Callable[[Context], Awaitable[Any]] | None = None  # learns what became of a call that was cut short
    cache: float | None = None  # seconds for which a result is reused; see `cached`
    guidance: str = ""  # a line for the system prompt, on when to use it
    hidden: tuple[str, ...] = ()  # see `hiding`
    abandon: Callable[[Context, Wait, str], Output | None] | None = None
    """The result of a call that still waits when its run stops, given what for and why. `None`: it was not run."""
    starts_at_commit: bool = False  # it only queues work, which the next commit starts
    only_looks: bool = False  # at the workspace, so the reply that calls it can commit with its result
    pages_outputs: bool = False  # given the id of a call whose result was cut, it shows all of that
    internal: bool = False  # a feature gives it to a run. No `tools` list names it or takes it away
    gives_way: bool = False  # to a plug-in's tool of its name, which may be older than it
    permitted_as: str | None = None  # a tool whose `permissions` bind it too, unless it has its own
    untrusted: tuple[str, ...] = ()  # the sources of untrusted text that a call marks its session with
    function: Callable[..., Any] | None = None  # that it was made of

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the function as it was written, as a test or another tool would."""
        assert self.function is not None
        return call_directly(self.function, *args, **kwargs)

    @property
    def spec(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "parameters": self._shown}

    @property
    def _shown(self) -> dict[str, Any]:
        if not self.hidden:
            return self.parameters
        shown = {name: each for name, each in self.parameters["properties"].items() if name not in self.hidden}
        return self.parameters | {"properties": shown}

    def hiding(self, *parameters: str) -> "Tool":
        """A model fills in what it sees, so a parameter that has no use for this agent is not shown. It still works."""
        return replace(self, hidden=parameters)


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *,
    name: str | None = None,
    effect: Effect = "unsafe",
    toolset: str | None = None,
    polls: bool = False,
    cache: float | str | None = None,
    untrusted: bool = False,
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    effect: Effect = "unsafe",
    toolset: str | None = None,
    polls: bool = False,
    cache: float | str | None = None,
    untrusted: bool = False,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a typed function. Its docstring is the description; it may describe parameters too.

    After a crash, a `read_only` or `idempotent` call runs again. An `unsafe` one never does.
    A `read_only` tool may `cache` its results for some seconds, or for a time such as "5m".
    A tool is `untrusted` if strangers can write what it returns, as with mail.
    """
    if effect not in get_args(Effect):
        raise ConfigError(f"There is no effect {effect!r}. {suggest(str(effect), get_args(Effect))}")

    def make(function: Callable[..., Any]) -> Tool:
        named = name or function.__name__
        if not _NAME.fullmatch(named):
            raise ConfigError(f"A tool's name is 1 to 64 letters, digits, '_' or '-', and {named!r} is not.")
        description, described = read_docstring(function)
        parameters, validate, context_name = read_signature(function, described)
        is_async = inspect.iscoroutinefunction(function)

        async def call(context: Context, arguments: Arguments) -> Any:
            if context_name:
                arguments = {**arguments, context_name: context}
            value = function(**arguments) if is_async else await in_own_thread(function, **arguments)
            return await value if inspect.iscoroutine(value) else value  # a decorator may hide that it is async

        made = Tool(named, description, parameters, validate, call, effect, toolset, effect == "read_only", polls)
        made = replace(made, function=function, untrusted=(f"plugin:{named}",) if untrusted else ())
        return cached(made, parse_seconds(cache)) if cache else made

    return make(function) if function else make


def cached(plain: Tool, seconds: float) -> Tool:
    """A tool that reuses its results. Errors are not kept, and agents and users share none."""
    if plain.effect != "read_only":
        raise ConfigError(f'The tool {plain.name} has a cache, so it must have effect="read_only".')
    cache = Cache[Output](seconds)

    async def call(context: Context, arguments: Arguments) -> Output:
        key = context.agent, context.user, repr((sorted(arguments.items()), context.metadata))
        if (output := cache.get(key)) is None:
            output = as_output(await plain.call(context, arguments))
            cache.put(key, output, len(output.text) + sum(len(file.data) for file in (*output.images, *output.files)))
        return output

    return replace(plain, call=call, cache=seconds)


class Toolbox:
    """All the tools there are, by name."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools: dict[str, Tool] = {}
        self.internal: dict[str, Tool] = {}
        for each in sorted(tools, key=lambda each: each.gives_way):
            first = (self.internal if each.internal else self.tools).setdefault(each.name, each)
            if first is not each and not each.gives_way:
                raise ConfigError(f"Two tools are named {each.name!r}. Rename one, as with @tool(name=...).")

    @property
    def names(self) -> set[str]:
        """What an agent's `tools` may list."""
        return {name for each in self.tools.values() for name in (each.name, each.toolset) if name}

    @property
    def read_only(self) -> set[str]:
        return {name for name, each in self.tools.items() if each.effect == "read_only"}

    def select(self, names: Iterable[str]) -> dict[str, Tool]:
        """The tools with these names or in these toolsets, in a stable order."""
        wanted = set(names)
        return {name: each for name, each in sorted(self.tools.items()) if name in wanted or each.toolset in wanted}


def as_output(value: Any) -> Output:
    """A tool may return a `File`, or a list that has some among its other values."""
    if isinstance(value, Output):
        return value
    parts = value if isinstance(value, list | tuple) else [value]
    if files := [part for part in parts if isinstance(part, File)]:
        return Output("\n".join(as_text(part) for part in parts if not isinstance(part, File)), files=files)
    return Output(as_text(value))


def as_text(value: Any) -> str:
    """What the model is shown of a tool's return value."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "Done." if value is None else orjson.dumps(value, default=_plain, option=orjson.OPT_NON_STR_KEYS).decode()


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    return list(value) if isinstance(value, set | frozenset) else str(value)
