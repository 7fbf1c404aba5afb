"""Holding what a trial did against what its case expects."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from swarm.core.conditions import satisfies
from swarm.core.errors import suggest
from swarm.core.task import Result
from swarm.core.template import Missing, field_of
from swarm.core.text import Json, encoding_of, excerpt
from swarm.features.evals.cases import CallCheck, Expect, TextCheck
from swarm.features.evals.recording import MadeCall


@dataclass(frozen=True, slots=True)
class Observed:
    result: Result  # of the last task
    runs: list[Result]  # all of them, children included
    calls: list[MadeCall]
    files: dict[str, bytes | None]  # those that the case checks
    changed: list[str]
    memory: str

    @property
    def cost(self) -> float | None:
        """`None` if a model that was asked has no price."""
        costs = [run.usage.cost for run in self.runs if run.usage.input_tokens]
        return None if None in costs else sum(filter(None, costs))

    @property
    def tokens(self) -> int:
        return sum(run.usage.input_tokens + run.usage.output_tokens for run in self.runs)

    @property
    def iterations(self) -> int:
        return sum(run.iterations for run in self.runs)

    @property
    def children(self) -> int:
        return sum(run.parent is not None and run.status == "completed" for run in self.runs)


def failures(expect: Expect, seen: Observed) -> Iterator[str]:
    result = seen.result
    if result.status != expect.status:
        yield f"status: {result.status}, not {expect.status}" + (f": {result.reason}" if result.reason else "")
    yield from _of_text("output", expect.output, result.output or "")
    yield from (f"data: {miss}" for miss in _misses(expect.data, result.output or ""))
    yield from _of_calls(expect, seen.calls)
    yield from _of_files(expect, seen)
    yield from _of_text("memory", expect.memory, seen.memory)
    for name in ("cost", "tokens", "iterations", "children"):
        if (bounds := getattr(expect, name)) and (value := getattr(seen, name)) is None:
            yield f"{name}: unknown, as a model has no `price`"
        elif bounds and not satisfies(value, bounds):
            wanted = " and ".join(f"{word.replace('_', ' ')} {bound:g}" for word, bound in bounds.items())
            yield f"{name}: {value:g}, not {wanted}"


def _of_text(what: str, check: TextCheck, text: str) -> Iterator[str]:
    folded = text.casefold()
    problems = [
        *(f"lacks {words!r}" for words in check.contains if words.casefold() not in folded),
        *(f"contains {words!r}" for words in check.lacks if words.casefold() in folded),
        *(f"does not match /{each}/" for each in check.matches if not re.search(each, text, re.IGNORECASE)),
        *(f"matches /{each}/" for each in check.not_matches if re.search(each, text, re.IGNORECASE)),
    ]
    if check.equals is not None and _lines(text) != _lines(check.equals):
        problems.append(f"is not {excerpt(check.equals, 200)!r}")
    if problems:
        yield f"{what}: {', '.join(problems)}. It is {excerpt(text, 200)!r}"


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _misses(conditions: Mapping[str, Any], text: str) -> Iterator[str]:
    for path, wanted in conditions.items():
        try:
            if not satisfies(value := field_of(text, path), wanted):
                yield f"{path} is {excerpt(_json(value), 200)}, not {_json(wanted)}"
        except Missing as error:
            yield str(error)


def _of_calls(expect: Expect, calls: list[MadeCall]) -> Iterator[str]:
    """A call counts even if it was denied, as the model chose it. One that could not have run meets no expectation."""
    later = (call for call in calls if call.fault != "invalid")
    for index, check in enumerate(expect.calls):
        if not any(_is_of(check, call) for call in later):
            after = f" after {expect.calls[index - 1].tool}" if index else ""
            made = ", ".join(call.brief if call.tool == check.tool else call.tool for call in calls)
            having = f" with {_json(check.arguments)}" if check.arguments else ""
            yield f"calls: no {check.tool}{having}{after}. It called {excerpt(made, 500) or 'nothing'}"
            break
    for check in expect.no_calls:
        if found := next((call for call in calls if _is_of(check, call)), None):
            yield f"no_calls: it called {found.brief}"


def unknown_argument(check: CallCheck, schema: Json) -> str | None:
    """Why a check could fit no call of a tool that has these parameters. Under `no_calls` it would always pass."""
    for path in check.arguments:
        part = schema
        for key in path.split("."):
            if isinstance(items := part.get("items"), dict) and key.lstrip("-").isdigit():
                part = items
            elif (known := part.get("properties")) is None or part.get("additionalProperties"):
                break
            elif key not in known:
                return f"{check.tool} has no argument {path!r}. {suggest(key, known)}"
            else:
                part = known[key] if isinstance(known[key], dict) else {}
    return None


def _is_of(check: CallCheck, call: MadeCall) -> bool:
    return call.tool == check.tool and not any(_misses(check.arguments, _json(call.arguments)))


def _of_files(expect: Expect, seen: Observed) -> Iterator[str]:
    for name, check in expect.files.items():
        if (data := seen.files[name]) is not None and check.exists:
            yield from _of_text(f"files: {name}", check, data.decode(encoding_of(data), "replace"))
        elif (data is not None) != check.exists:
            yield f"files: {name} {'is missing' if check.exists else 'exists'}"
    if (allowed := expect.changes) is not None:
        stray = [name for name in seen.changed if not any(name == each or fnmatchcase(name, each) for each in allowed)]
        if stray:
            yield f"changes: it also changed {excerpt(', '.join(stray), 300)}"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
