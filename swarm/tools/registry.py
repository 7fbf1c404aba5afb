"""How a typed function with a docstring becomes a tool."""

import asyncio
import contextvars
import inspect
import re
import threading
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args, get_type_hints, overload

import orjson
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model

from swarm.config.base import parse_seconds
from swarm.core.errors import ConfigError, suggest
from swarm.tools.cache import Cache
from swarm.tools.context import Context

Effect = Literal["read_only", "idempotent", "unsafe"]
Arguments = dict[str, Any]

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class BadArguments(Exception):
    """The model's arguments do not fit the tool."""


class OutcomeUnknown(Exception):
    """A call was cut short, and may or may not have had its effect."""


@dataclass(frozen=True, slots=True)
class Pending:
    """Returned by a tool whose result will come through the run's inbox."""

    on: str
    ref: str = ""


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema
    validate: Callable[[str], Arguments]  # from the model's JSON; raises `BadArguments`
    call: Callable[[Context, Arguments], Awaitable[Any]]
    effect: Effect = "unsafe"
    toolset: str | None = None
    concurrent: bool = False  # may run beside its concurrent neighbours in a turn
    polls: bool = False  # the same call with the same result is no sign of a loop
    recover: Callable[[Context], Awaitable[Any]] | None = None  # learns what became of a call that was cut short
    cache: float | None = None  # seconds for which a result is reused; see `cached`

    @property
    def spec(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}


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
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a typed function. Its docstring is the description; an `Args:` section describes parameters.

    After a crash, a `read_only` or `idempotent` call runs again. An `unsafe` one never does.
    A `read_only` tool may `cache` its results for some seconds, or for a time such as "5m".
    """
    if effect not in get_args(Effect):
        raise ConfigError(f"There is no effect {effect!r}. {suggest(str(effect), get_args(Effect))}")

    def make(function: Callable[..., Any]) -> Tool:
        named = name or function.__name__
        if not _NAME.fullmatch(named):
            raise ConfigError(f"A tool's name is 1 to 64 letters, digits, '_' or '-', and {named!r} is not.")
        description, described = _read_docstring(function)
        parameters, validate, context_name = _read_signature(function, described)
        is_async = inspect.iscoroutinefunction(function)

        async def call(context: Context, arguments: Arguments) -> Any:
            if context_name:
                arguments = {**arguments, context_name: context}
            value = function(**arguments) if is_async else await _in_thread(function, arguments)
            return await value if inspect.iscoroutine(value) else value  # a decorator may hide that it is async

        made = Tool(named, description, parameters, validate, call, effect, toolset, effect == "read_only", polls)
        return cached(made, parse_seconds(cache)) if cache else made

    return make(function) if function else make


def cached(plain: Tool, seconds: float) -> Tool:
    """A tool that reuses its results. Errors are not kept, and agents and chat users share none."""
    if plain.effect != "read_only":
        raise ConfigError(f'The tool {plain.name} has a cache, so it must have effect="read_only".')
    cache = Cache(seconds)

    async def call(context: Context, arguments: Arguments) -> str:
        key = context.agent, context.run.lease.origin.user, repr(sorted(arguments.items()))
        if (text := cache.get(key)) is None:
            cache.put(key, text := as_text(await plain.call(context, arguments)))
        return text

    return replace(plain, call=call, cache=seconds)


class Toolbox:
    """All the tools there are, by name."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools: dict[str, Tool] = {}
        for each in tools:
            if self.tools.setdefault(each.name, each) is not each:
                raise ConfigError(f"Two tools are named {each.name!r}. Rename one, as with @tool(name=...).")

    @property
    def names(self) -> set[str]:
        """What an agent's `tools` may list."""
        return {name for each in self.tools.values() for name in (each.name, each.toolset) if name}

    def select(self, names: Iterable[str]) -> dict[str, Tool]:
        """The tools with these names or in these toolsets, in a stable order."""
        wanted = set(names)
        return {name: each for name, each in sorted(self.tools.items()) if name in wanted or each.toolset in wanted}


def _in_thread(function: Callable[..., Any], arguments: Arguments) -> Awaitable[Any]:
    """A thread for each call: a few functions that block would fill a pool, and keep the process from ending."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function(**arguments))
        except BaseException as error:
            portable = isinstance(error, Exception) and not isinstance(error, StopIteration)
            future.set_exception(error if portable else RuntimeError(f"the tool raised {error!r}"))

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return asyncio.wrap_future(future)


def _read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    text = inspect.getdoc(function)
    if not text:
        raise ConfigError(f"The tool {function.__name__} needs a docstring: it is what the model reads.")
    description, _, rest = text.partition("\nArgs:\n")
    arguments, *after = re.split(r"^(?=\S)", rest, maxsplit=1, flags=re.MULTILINE)
    described = re.findall(r"^( +)(\w+)(?: \(.*?\))?:(.*(?:\n\1 +.*)*)", arguments, re.MULTILINE)
    return "\n".join([description, *after]).strip(), {name: " ".join(about.split()) for _, name, about in described}


def _read_signature(
    function: Callable[..., Any], described: dict[str, str]
) -> tuple[dict[str, Any], Callable[[str], Arguments], str | None]:
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    context_name = None
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ConfigError(f"The parameter {name!r} of the tool {function.__name__} must be a plain, named one.")
        if name not in hints:
            raise ConfigError(f"The parameter {name!r} of the tool {function.__name__} needs a type annotation.")
        if inspect.isclass(hints[name]) and issubclass(hints[name], Context):
            context_name = name
            continue
        default = ... if parameter.default is parameter.empty else parameter.default
        about: dict[str, Any] = {"description": described[name]} if name in described else {}
        # The prefix keeps a parameter such as `schema` or `copy` from clashing with pydantic's own names.
        fields[f"p_{name}"] = hints[name], Field(default, alias=name, **about)
    try:
        model = create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)
        schema = model.model_json_schema()
    except PydanticUserError as error:
        problem = error.message.partition(". ")[0]
        raise ConfigError(f"The tool {function.__name__} takes a type that JSON cannot give: {problem}.") from None

    def validate(text: str) -> Arguments:
        try:
            parsed = model.model_validate_json(text if text.strip() else "{}")
        except ValidationError as error:
            raise BadArguments(_explain(error, [name[2:] for name in fields])) from None
        return {name[2:]: value for name, value in vars(parsed).items()}

    return _plain_schema(schema), validate, context_name


def _explain(error: ValidationError, known: list[str]) -> str:
    problems = []
    for problem in error.errors()[:5]:
        name = ".".join(map(str, problem["loc"]))[:100]
        if problem["type"] == "extra_forbidden":
            problems.append(f"There is no argument {name!r}. {suggest(name, known)}")
        else:
            problems.append(f"{name or 'The arguments must be one JSON object'}: {problem['msg']}.")
    return " ".join(problems)


def _plain_schema(schema: Any) -> Any:
    """Drop what only costs tokens: titles, and the null branch of optional parameters."""
    if not isinstance(schema, dict):
        return [_plain_schema(each) for each in schema] if isinstance(schema, list) else schema
    plain = {key: _plain_schema(value) for key, value in schema.items() if key != "title" or isinstance(value, dict)}
    if plain.get("default", ...) is None and len(branches := plain.get("anyOf", ())) == 2:
        del plain["default"], plain["anyOf"]
        plain = branches[0] | plain
    return plain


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
