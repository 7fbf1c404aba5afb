"""The calls that runs have made, and recorded results that stand in for tools."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import partial
from typing import Any

from swarm.agent.run import Run
from swarm.core.entries import Fault, Ordered, Reply, ToolResult
from swarm.core.text import Json, excerpt
from swarm.features.evals.cases import RecordedCall
from swarm.store import journal
from swarm.store.base import Tx
from swarm.tools.context import Context
from swarm.tools.registry import Output, Tool
from swarm.tools.signature import Arguments

NOT_RECORDED = ("delegate", "recall", "todo")  # these touch only the runs themselves, so they really run
_COMPARED_CHARS = 2000


@dataclass(slots=True)
class MadeCall:
    run: str
    tool: str
    arguments: Json
    result: ToolResult | None = None

    @property
    def fault(self) -> Fault | None:
        return self.result.fault if self.result else None

    @property
    def brief(self) -> str:
        return f"{self.tool} {excerpt(_text(self.arguments), 200)}"


async def calls_of(tx: Tx, runs: Sequence[str]) -> list[MadeCall]:
    """In the order in which they were made."""
    lines = [line for run in runs for line in await journal.lines_of_run(tx, run, whole=True) if line.run == run]
    calls: dict[tuple[str, str], MadeCall] = {}
    for _, run, _, entry in sorted(lines, key=lambda line: line.id):
        if isinstance(entry, Reply | Ordered):
            calls |= {(run, each.id): MadeCall(run, each.name, _object(each.arguments)) for each in entry.calls}
        elif isinstance(entry, ToolResult) and (call := calls.get((run, entry.call))):
            call.result = call.result or entry
    return list(calls.values())


class StandIns:
    """Answers each call with a result of its tool: that of the same arguments, or else of the nearest unused ones."""

    def __init__(self, recorded: Sequence[RecordedCall]) -> None:
        self.notes: list[str] = []  # on calls that the recording did not have
        self._recorded, self._unused = recorded, list(recorded)

    def replace_tools(self, run: Run) -> None:
        for name, tool in run.tools.items():
            if not (tool.internal or name in NOT_RECORDED):
                run.tools[name] = replace(tool, call=partial(self._answer, name))
            elif name == "delegate" and run.config.a2a:
                run.tools[name] = replace(tool, call=partial(self._delegate, tool))

    async def _delegate(self, real: Tool, context: Context, arguments: Arguments) -> object:
        """A remote agent's tools have no stand-ins."""
        if arguments.get("agent") in context.run.config.a2a:
            return await self._answer(real.name, context, arguments)
        return await real.call(context, arguments)

    async def _answer(self, tool: str, context: Context, _: Arguments) -> Output:
        made = MadeCall(context.run_id, tool, _object(context.run.conversation.turn[context.call_id].call.arguments))

        def likeness(recorded: RecordedCall) -> float:
            then, now = (_text(each.arguments)[:_COMPARED_CHARS] for each in (recorded, made))
            return SequenceMatcher(None, then, now).ratio()

        candidates = [each for each in (*self._unused, *reversed(self._recorded)) if each.tool == tool]
        found = next((each for each in candidates if each.arguments == made.arguments), None)
        if found is None:
            found = max((each for each in self._unused if each.tool == tool), key=likeness, default=None)
            given = f"the result for {excerpt(_text(found.arguments), 200)}" if found else "an error"
            self.notes.append(f"{made.brief} was not recorded, and got {given}")
        if found is None:
            return Output("Error: this call cannot be made now.", fault="error")
        with suppress(ValueError):
            self._unused.remove(found)
        return Output(found.result, found.data and dict(found.data), found.fault)


def _object(arguments: str) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(arguments), dict):
            return parsed
    return {}


def _text(arguments: Any) -> str:
    return json.dumps(arguments, ensure_ascii=False, sort_keys=True)
