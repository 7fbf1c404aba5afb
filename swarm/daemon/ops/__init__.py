"""The operations that commands, the client and control messages ask for.

The operation `area.name` is the function marked `@op("name")` in the module that a feature gives for `area`; one with
no area is in `runs`. It takes an `OpContext` and the request's fields, and returns JSON or yields a stream of it.
"""

import inspect
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from importlib import import_module
from typing import Any, TypeVar

from pydantic import ConfigDict, ValidationError, validate_call

from swarm.core.errors import Refused
from swarm.daemon.ops.context import OpContext

F = TypeVar("F", bound=Callable[..., Any])
_OWN_AREAS = {area: f"{__name__}.{area or 'runs'}" for area in ("", "runs", "bulk", "daemon")}
_OPS: dict[tuple[str, str], Callable[..., Any]] = {}
_CHECKED: dict[tuple[str, str], Callable[..., Any]] = {}


def op(name: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        _OPS[function.__module__, name] = function
        return function

    return register


async def perform(context: OpContext, name: str, fields: dict[str, Any]) -> AsyncGenerator[Any, None]:
    """Carry out an operation, and yield its one answer or its stream."""
    try:
        work = _find(context, name)(context, **fields)
        if inspect.isasyncgen(work):
            async with aclosing(work):
                async for item in work:
                    yield item
        else:
            yield await work
    except ValidationError as error:
        problem = error.errors()[0]
        raise Refused(f"{name}: {'.'.join(map(str, problem['loc']))[:200]}: {problem['msg']}.") from None


async def ask(context: OpContext, name: str, /, **fields: Any) -> Any:
    """The one answer of an operation."""
    (value,) = [value async for value in perform(context, name, fields)]
    return value


def areas(context: OpContext) -> list[str]:
    """The areas whose operations are answered here: the daemon's own, and those of the features that it has."""
    return [*_OWN_AREAS, *(area for each in context.features for area in each.operations)]


def _find(context: OpContext, name: str) -> Callable[..., Any]:
    area, _, verb = name.rpartition(".")
    modules = (f"{each.package}.{each.operations[area]}" for each in context.features if area in each.operations)
    module = _OWN_AREAS.get(area) or next(modules, "")
    if (key := (module, verb)) not in _CHECKED:
        if module:
            import_module(module)
        if key not in _OPS:
            raise Refused(f"There is no operation {name[:200]!r}.")
        _CHECKED[key] = validate_call(config=ConfigDict(arbitrary_types_allowed=True))(_OPS[key])
    return _CHECKED[key]
