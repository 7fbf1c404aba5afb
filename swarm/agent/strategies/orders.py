"""What plans and graphs share: making calls that `act` runs, and reading what came of them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from swarm.agent.run import Run
from swarm.agent.strategies.references import Filler, check_command, texts_in
from swarm.config.strategies import NodeStatus
from swarm.core.conversation import OpenCall
from swarm.core.entries import Call, Ordered, ToolResult
from swarm.core.errors import suggest
from swarm.tools.registry import Tool
from swarm.tools.signature import BadArguments


class Order(NamedTuple):
    step: str
    tool: str
    arguments: dict[str, Any]  # with their references still in them
    filler: Filler


class Done(NamedTuple):
    status: NodeStatus
    output: str
    reason: str = ""


def check_arguments(tool: Tool, arguments: dict[str, Any], references: re.Pattern[str]) -> None:
    """Raise `ValueError` for all that is wrong before the references have values."""
    if not any(map(references.search, texts_in(arguments))):
        try:
            tool.validate(orjson.dumps(arguments).decode())
        except BadArguments as error:
            raise ValueError(str(error)) from None
    elif lacking := [name for name in tool.parameters.get("required", ()) if name not in arguments]:
        raise ValueError(f"{tool.name} needs the argument {lacking[0]!r}")
    elif tool.parameters.get("additionalProperties") is False:
        known = [*tool.parameters["properties"], *(["output_schema"] if tool.name == "delegate" else [])]
        if unknown := [name for name in arguments if name not in known]:
            raise ValueError(f"{tool.name} has no argument {unknown[0][:100]!r}. {suggest(unknown[0], known)}")
    if tool.name == "shell" and isinstance(arguments["command"], str):
        check_command(arguments["command"], references)


def place(run: Run, orders: list[Order], by: str = "") -> None:
    """Open the calls. One whose references cannot be filled fails here, and is not run."""
    calls, refused = [], []
    for step, name, arguments, filler in orders:
        calls.append(call := Call("", name, ""))
        try:
            arguments = filler.arguments(name, run.tools[name].parameters if name in run.tools else {}, arguments)
        except ValueError as error:
            refused.append((call, run.harness.mask(f"Error: {step} was not run: {error}.")))
        call.arguments = run.harness.mask(orjson.dumps(arguments).decode())
    run.conversation.make_ids_unique(calls)
    run.record(Ordered(calls, [order.step for order in orders], by))
    for call, why in refused:
        run.record(ToolResult(call.id, why, "invalid"))


def latest(calls: Iterable[OpenCall]) -> dict[str, Done]:
    """How each step or node came out, the last time that it ran."""
    last = {call.step: (call.call.name, call.result) for call in calls if call.result}
    return {step: _done(tool, result) for step, (tool, result) in last.items()}


def values(done: dict[str, Done]) -> dict[str, str]:
    return {f"results.{step}": each.output for step, each in done.items()}


def _done(tool: str, result: ToolResult) -> Done:
    """A result without what is wrapped around it for a model."""
    text = result.whole or result.text
    if tool == "delegate":
        with suppress(orjson.JSONDecodeError):
            child = orjson.loads(text)
            status: NodeStatus = "failed" if child["status"] == "cancelled" else child["status"]
            return Done(status, child.get("output", child.get("reason", "")), child.get("reason", ""))
    if result.fault:
        return Done("failed", text, text)
    return Done("completed", text.removesuffix("[exit status 0]").removesuffix("\n") if tool == "shell" else text)
