"""What plans and graphs share: making calls that `act` runs, and reading what came of them."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import orjson

from swarm.agent.run import Run
from swarm.config.strategies import NodeStatus
from swarm.core.conversation import OpenCall
from swarm.core.entries import Call, Ordered, ToolResult
from swarm.core.errors import suggest
from swarm.core.task import new_id
from swarm.core.text import Json, valid
from swarm.features.strategies.references import Filler, check_command, steps_in, texts_in
from swarm.store import journal
from swarm.tools.registry import Tool
from swarm.tools.signature import BadArguments


class Order(NamedTuple):
    step: str
    tool: str
    arguments: Json  # with their references still in them
    filler: Filler


class StepResult(NamedTuple):
    status: NodeStatus
    reason: str
    call: str
    output: str | None  # `None` if it is so long that it stays in the store


def check_arguments(tool: Tool, arguments: Json, references: re.Pattern[str]) -> None:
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
        calls.append(call := Call(f"step_{new_id()}", name, ""))
        try:
            arguments = filler.arguments(name, run.tools[name].parameters if name in run.tools else {}, arguments)
        except ValueError as error:
            refused.append((call, run.harness.mask(f"Error: {step} was not run: {error}.")))
        call.arguments = run.harness.mask(valid(json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))))
    run.record(Ordered(calls, [order.step for order in orders], by))
    for call, why in refused:
        run.record(ToolResult(call.id, why, "invalid"))


def latest(calls: Iterable[OpenCall]) -> dict[str, StepResult]:
    """How each step or node came out, the last time that it ran."""
    last = {call.step: (call.call.name, call.result) for call in calls if call.result}
    return {step: _done(tool, result) for step, (tool, result) in last.items()}


async def output_of(run: Run, done: StepResult) -> str:
    if done.output is not None:
        return done.output
    result = await run.store.read(journal.result_of, run.lease.session_id, done.call)
    assert result and result.whole is not None
    return result.whole


async def values(run: Run, done: dict[str, StepResult], wanted_by: object) -> dict[str, str]:
    """The outputs that something refers to."""
    return {f"results.{step}": await output_of(run, done[step]) for step in done.keys() & set(steps_in(wanted_by))}


def _done(tool: str, result: ToolResult) -> StepResult:
    data = result.data or _legacy_data(tool, result)
    status: NodeStatus = "failed" if result.fault else data.get("status", "completed")
    reason = data.get("reason", result.text if result.fault else "")
    output = None if result.cut else data.get("output", data.get("reason", "") if data else result.whole or result.text)
    return StepResult(status, reason, result.call, output)


def _legacy_data(tool: str, result: ToolResult) -> Json:
    """The data of a result from version 0.1.0, which stored only the text."""
    text = result.whole or result.text
    if tool == "delegate":
        with suppress(orjson.JSONDecodeError):
            return dict(orjson.loads(text))
    if tool == "shell" and not result.fault:
        return {"output": text.removesuffix("[exit status 0]").removesuffix("\n")}
    return {}
