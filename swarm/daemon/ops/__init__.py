"""The operations that commands, the client and control messages ask for.

The operation `area.name` is the function marked `@op("name")` in the module `area`; one with no area is in `runs`.
It takes a `Desk` and the request's fields, and returns JSON values, or yields a stream of them.
"""

import inspect
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar

from pydantic import ConfigDict, ValidationError, validate_call

from swarm.core.errors import Refused
from swarm.daemon.desk import Desk

F = TypeVar("F", bound=Callable[..., Any])
_OPS: dict[tuple[str, str], Callable[..., Any]] = {}
_CHECKED: dict[tuple[str, str], Callable[..., Any]] = {}


def op(name: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        _OPS[function.__module__.rpartition(".")[2], name] = function
        return function

    return register


async def perform(desk: Desk, name: str, fields: dict[str, Any]) -> AsyncGenerator[Any, None]:
    """Carry out an operation, and yield its one answer or its stream."""
    try:
        work = _find(name)(desk, **fields)
        if inspect.isasyncgen(work):
            async with aclosing(work):
                async for item in work:
                    yield item
        else:
            yield await work
    except ValidationError as error:
        problem = error.errors()[0]
        raise Refused(f"{name}: {'.'.join(map(str, problem['loc']))[:200]}: {problem['msg']}.") from None


def _find(name: str) -> Callable[..., Any]:
    area, _, verb = name.rpartition(".")
    key = area or "runs", verb
    if key not in _CHECKED:
        if key[0].isidentifier() and find_spec(f"{__name__}.{key[0]}"):
            import_module(f"{__name__}.{key[0]}")
        if key not in _OPS:
            raise Refused(f"There is no operation {name[:200]!r}.")
        _CHECKED[key] = validate_call(config=ConfigDict(arbitrary_types_allowed=True))(_OPS[key])
    return _CHECKED[key]
