"""How a typed function with a docstring becomes a tool."""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, get_type_hints, overload

import orjson
from pydantic import ConfigDict, Field, ValidationError, create_model

from swarm.core.errors import ConfigError, suggest
from swarm.tools.context import Context

Effect = Literal["read_only", "idempotent", "unsafe"]
Arguments = dict[str, Any]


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

    @property
    def spec(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *, name: str | None = None, effect: Effect = "unsafe", toolset: str | None = None, polls: bool = False
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    effect: Effect = "unsafe",
    toolset: str | None = None,
    polls: bool = False,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a typed function. Its docstring is the description; an `Args:` section describes parameters.

    After a crash, a `read_only` or `idempotent` call runs again. An `unsafe` one never does.
    """

    def make(function: Callable[..., Any]) -> Tool:
        description, described = _read_docstring(function)
        parameters, validate, context_name = _read_signature(function, described)
        is_async = inspect.iscoroutinefunction(function)

        async def call(context: Context, arguments: Arguments) -> Any:
            if context_name:
                arguments = {**arguments, context_name: context}
            return await (function(**arguments) if is_async else asyncio.to_thread(function, **arguments))

        concurrent = effect == "read_only"
        return Tool(
            name or function.__name__, description, parameters, validate, call, effect, toolset, concurrent, polls
        )

    return make(function) if function else make


class Toolbox:
    """All the tools there are, by name."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools: dict[str, Tool] = {}
        for each in tools:
            if self.tools.setdefault(each.name, each) is not each:
                raise ConfigError(f"Two tools are named {each.name!r}. Rename one.")

    @property
    def names(self) -> set[str]:
        """What an agent's `tools` may list."""
        return {name for each in self.tools.values() for name in (each.name, each.toolset) if name}

    def select(self, names: Iterable[str]) -> dict[str, Tool]:
        """The tools with these names or in these toolsets, in a stable order."""
        wanted = set(names)
        return {name: each for name, each in sorted(self.tools.items()) if name in wanted or each.toolset in wanted}


def _read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    text = inspect.getdoc(function)
    if not text:
        raise ConfigError(f"The tool {function.__name__} needs a docstring: it is what the model reads.")
    description, _, rest = text.partition("\nArgs:\n")
    described = re.findall(r"^( +)(\w+): (.*(?:\n\1 +.*)*)", rest, re.MULTILINE)
    return description.strip(), {name: " ".join(about.split()) for _, name, about in described}


def _read_signature(
    function: Callable[..., Any], described: dict[str, str]
) -> tuple[dict[str, Any], Callable[[str], Arguments], str | None]:
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    context_name = None
    for name, parameter in inspect.signature(function).parameters.items():
        if name not in hints:
            raise ConfigError(f"The parameter {name!r} of the tool {function.__name__} needs a type annotation.")
        if inspect.isclass(hints[name]) and issubclass(hints[name], Context):
            context_name = name
            continue
        default = ... if parameter.default is parameter.empty else parameter.default
        # The prefix keeps a parameter such as `schema` or `copy` from clashing with pydantic's own names.
        fields[f"p_{name}"] = hints[name], Field(default, alias=name, description=described.get(name))
    model = create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)

    def validate(text: str) -> Arguments:
        try:
            parsed = model.model_validate_json(text if text.strip() else "{}")
        except ValidationError as error:
            raise BadArguments(_explain(error, [name[2:] for name in fields])) from None
        return {name[2:]: value for name, value in vars(parsed).items()}

    return _plain_schema(model.model_json_schema()), validate, context_name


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
    return "Done." if value is None else orjson.dumps(value, default=str, option=orjson.OPT_NON_STR_KEYS).decode()
