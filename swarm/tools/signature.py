"""What a function's docstring and types tell the model, and how its arguments are checked."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

import docstring_parser
import orjson
from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo

from swarm.core.errors import ConfigError, suggest
from swarm.tools.arguments import coerced
from swarm.tools.context import Context
from swarm.tools.schemas import acceptable

Arguments = dict[str, Any]


class BadArguments(Exception):
    """The model's arguments do not fit the tool."""


def read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """The description, and each parameter's. The style may be Google's, NumPy's, Sphinx's or Epydoc's."""
    if not (text := inspect.getdoc(function)):
        raise ConfigError(f"The tool {function.__name__} needs a docstring: it is what the model reads.")
    parsed = docstring_parser.parse(f"\n{text}")
    others = [each for each in parsed.meta if each not in parsed.params and each.description]
    lines = [(parsed.description or "").strip()]
    for each in others:
        heading = " ".join(["Raises", *each.args[1:]]) if each in parsed.raises else each.args[0].capitalize()
        lines.append(f"{heading}: {each.description}")
    described = {
        name.strip(): " ".join(each.description.split())
        for each in parsed.params
        if each.description
        for name in each.arg_name.split(",")
    }
    return "\n".join(lines).strip(), described


def call_directly(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """As with the model's calls, a default that is written as `Field(5)` is 5."""
    signature = inspect.signature(function)
    given = signature.bind(*args, **kwargs).arguments
    for name, parameter in signature.parameters.items():
        if name not in given and isinstance(default := parameter.default, FieldInfo):
            if default.is_required():
                raise TypeError(f"missing a required argument: {name!r}")
            given[name] = default.get_default(call_default_factory=True)
    return function(**given)


def read_signature(
    function: Callable[..., Any], described: dict[str, str]
) -> tuple[dict[str, Any], Callable[[str], Arguments], str | None]:
    """The JSON Schema of the parameters, their validator, and the name of the one that takes the `Context`."""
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
        fields[f"p_{name}"] = Annotated[hints[name], Field(alias=name, **about)], default
    try:
        model = create_model(function.__name__, __config__=ConfigDict(extra="forbid", allow_inf_nan=False), **fields)
        schema = model.model_json_schema()
    except PydanticUserError as error:
        problem = error.message.partition(". ")[0]
        raise ConfigError(f"The tool {function.__name__} takes a type that JSON cannot give: {problem}.") from None

    def validate(text: str) -> Arguments:
        try:
            try:
                parsed = model.model_validate_json(text if text.strip() else "{}")
            except ValidationError:
                parsed = model.model_validate_json(orjson.dumps(coerced(parse_arguments(text), schema)))
        except ValidationError as error:
            raise BadArguments(_explain(error, [name[2:] for name in fields])) from None
        return {name[2:]: value for name, value in vars(parsed).items()}

    return acceptable(_plain_schema(schema)), validate, context_name


def parse_arguments(text: str) -> Arguments:
    try:
        arguments = orjson.loads(text if text.strip() else "{}")
    except orjson.JSONDecodeError as error:
        raise BadArguments(f"The arguments must be one JSON object: {error}.") from None
    if not isinstance(arguments, dict):
        raise BadArguments("The arguments must be one JSON object.")
    return arguments


def _explain(error: ValidationError, known: list[str]) -> str:
    problems = []
    for problem in error.errors()[:5]:
        name = ".".join(map(str, problem["loc"]))[:100]
        if problem["type"] == "extra_forbidden":
            problems.append(f"There is no argument {name!r}. {suggest(name, known)}")
        else:
            problems.append(f"{name}: {problem['msg']}.")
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
