"""One run's entries, folded into spans.

An entry's time is that of its commit, which follows at once on the work that it records. So a call's start is that
time less the seconds that the entry gives.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal, NamedTuple

from swarm.core.entries import (
    Begun,
    Call,
    Checked,
    Compressed,
    Detached,
    Ended,
    FailedRequest,
    Message,
    Ordered,
    Outage,
    Released,
    Reply,
    SideCall,
    Started,
    Target,
    Tokens,
    ToolResult,
    Waiting,
)
from swarm.core.waits import Wait
from swarm.features.observe.history import Record
from swarm.store.journal import Line

Kind = Literal["run", "iteration", "model", "tool", "compression", "check", "wait"]


@dataclass(slots=True)
class Span:
    id: str
    kind: Kind
    name: str
    start: float
    end: float | None = None  # while it is live
    input: str | None = None
    output: str | None = None
    tokens: Tokens | None = None
    details: dict[str, Any] = field(default_factory=dict)  # what only its kind has
    children: list["Span"] = field(default_factory=list)

    def walk(self) -> Iterator["Span"]:
        yield self
        for child in self.children:
            yield from child.walk()


class Segment(NamedTuple):
    """The part of a run between its start, or a resumption, and an end."""

    number: int
    first_step: int
    start: float


def span_id(run: str, part: str = "run") -> str:
    """The same on any host and at any time, so that a child can name its parent's call without asking."""
    return hashlib.sha256(f"{run}/{part}".encode()).hexdigest()[:16]


def call_span_id(run: str, call: str) -> str:
    return span_id(run, f"call/{call}")


def model_span_id(run: str, line: int) -> str:
    return span_id(run, f"model/{line}")


class Timeline:
    """`steps` are the spans directly below the run. Entries that say nothing of time are passed over."""

    def __init__(self, record: Record) -> None:
        self.steps: list[Span] = []
        self.prompt: str | None = None  # as the model saw it, without secrets
        self.ended: Ended | None = None
        self.segment = Segment(0, 0, record.row["created"])  # the latest
        self.worked: list[tuple[float, float]] = []  # when tools ran
        self._run: str = record.row["id"]
        self._clock: float = record.row["started"] or record.row["created"]  # of the previous commit
        self._target: Target | None = None
        self._iterations = 0
        self._unseen: list[str] = []  # what the model has yet to see
        self._open: dict[str, Span] = {}  # by call
        self._begun: set[str] = set()  # the open calls whose start is known
        self._waits: dict[str, Span] = {}  # by call, or by "" for the run itself
        for at, commit in groupby(record.lines, lambda line: line.at):
            self._commit(at, list(commit))
        self._finish(record)

    def _commit(self, at: float, lines: list[Line]) -> None:
        at = max(at, self._clock) if any(line.run == self._run for line in lines) else self._clock
        entries = [line.entry for line in lines]
        # Calls that ran side by side began together, and are committed when the slowest has ended.
        results = [each for each in entries if isinstance(each, ToolResult)]
        ran = (each.seconds for each in results if not self._is_child(each.call))
        tools_began = max(self._clock, at - max(ran, default=0))
        for line in lines:
            match entry := line.entry:
                case Target():
                    self._target = entry
                case Begun():
                    self._resume(at)
                    self.prompt = entry.prompt
                    self._unseen.append(entry.prompt)
                case Message():
                    self._unseen.append(entry.text)
                case Reply():  # one that only reads is committed with its results, and came before them
                    is_answered = any(call.id == each.call for call in entry.calls for each in results)
                    self._reply(entry, line.id, tools_began if is_answered else at)
                case FailedRequest():
                    self._failure(entry, line.id, at)
                case Ordered():
                    self._order(entry, at)
                case Detached():
                    self.steps.append(wait := self._wait(entry.child, "child", line.id, at, entry.child))
                    wait.id = call_span_id(self._run, entry.child)  # the child takes this for its parent's call
                case Checked():
                    self._check(entry, line.id, at)
                case SideCall():
                    self.steps.append(self._model(entry, line.id, at, entry.model))
                case Compressed():
                    self._compress(entry, line.id, at)
                case Started() | Waiting() | Released() if entry.call in self._open:
                    self._advance(entry, line.id, at)
                case ToolResult() if entry.call in self._open:
                    self._result(entry, tools_began, at)
                case ToolResult():
                    self._end_wait(entry.call, at, entry.text)
                case Outage(reason=reason):
                    self.steps.append(self._wait("", "model", line.id, at, reason))
                case Ended():
                    self._resume(at)
                    self.ended = entry
                    self._close(at)
        self._clock = at

    def _resume(self, at: float) -> None:
        if self.ended:
            number = self.segment.number + 1
            id = span_id(self._run, f"pause/{number}")
            self.steps.append(Span(id, "wait", "resume", self._clock, at, self.ended.reason))
            self.segment, self.ended = Segment(number, len(self.steps), at), None

    def _reply(self, reply: Reply, line: int, at: float) -> None:
        spans = []
        if reply.digest:  # else swarm wrote it, and no model was asked
            spans.append(model := self._model(reply, line, at, self._target.name if self._target else None))
            model.input, self._unseen = "\n\n".join([*self._unseen, *filter(None, [reply.notice])]), []
            model.details |= {"calls": [call.id for call in reply.calls], "max_output": reply.max_output}
            model.details |= {"reasoning": reply.reasoning or None, "fault": "bad call" if reply.flaw else None}
        spans += [self._call(call, at) for call in reply.calls]
        if reply.purpose != "turn":
            self.steps += spans
            return
        self._iterations += 1
        self.steps.append(iteration := self._iteration(self._iterations, spans[0].start if spans else at, spans))
        iteration.end, iteration.output, iteration.tokens = at, reply.text, reply.tokens

    def _failure(self, failure: FailedRequest, line: int, at: float) -> None:
        nothing = SideCall(failure.purpose, failure.model, failure.reason, failure.tokens, seconds=failure.seconds)
        model = self._model(nothing, line, at, failure.model)
        model.details["fault"] = failure.cause
        if failure.digest:
            model.input = "\n\n".join([*self._unseen, *filter(None, [failure.notice])])
        if failure.purpose != "turn":
            self.steps.append(model)
            return
        self.steps.append(iteration := self._iteration(self._iterations + 1, model.start, [model]))
        iteration.id, iteration.tokens = span_id(self._run, f"failure/{line}"), failure.tokens
        iteration.details["fault"] = failure.cause  # the next attempt has the same number

    def _call(self, call: Call, at: float) -> Span:
        tool = self._open[call.id] = Span(call_span_id(self._run, call.id), "tool", call.name, at, input=call.arguments)
        tool.details = {"call": call.id, "fault": None}
        return tool

    def _order(self, order: Ordered, at: float) -> None:
        """A plan's steps are below its call, and a graph's nodes below the run."""
        siblings = self._open[order.by].children if order.by in self._open else self.steps
        for call, step in zip(order.calls, order.steps, strict=True):
            siblings.append(tool := self._call(call, at))
            tool.details["step"] = step

    def _check(self, verdict: Checked, line: int, at: float) -> None:
        span = Span(span_id(self._run, f"check/{line}"), "check", "verify", at - verdict.seconds, at)
        span.input, span.output, span.details = verdict.output, verdict.miss, {"passed": not verdict.miss}
        if self.steps and self.steps[-1].details.get("purpose") == "judge":
            span.children.append(judge := self.steps.pop())
            span.start, span.tokens = min(span.start, judge.start), judge.tokens
        self.steps.append(span)

    def _iteration(self, number: int, start: float, spans: list[Span]) -> Span:
        id = span_id(self._run, f"iteration/{number}")
        return Span(id, "iteration", f"iteration {number}", start, details={"iteration": number}, children=spans)

    def _model(self, reply: Reply | SideCall, line: int, at: float, name: str | None) -> Span:
        start = max(self._clock, at - reply.seconds)
        self._end_wait("", start)
        span = Span(model_span_id(self._run, line), "model", name or "model", start, at, None, reply.text)
        span.tokens, span.details = reply.tokens, {"purpose": reply.purpose, "cut": reply.cut}
        if self._target and self._target.name == name:
            span.details |= {"provider": self._target.provider, "model": self._target.model}
        return span

    def _compress(self, entry: Compressed, line: int, at: float) -> None:
        span = Span(span_id(self._run, f"compression/{line}"), "compression", "compression", at, at)
        span.input, span.output = f"about {entry.before} tokens", entry.summary
        span.details = {"before": entry.before, "after": entry.after, "stubs": len(entry.stubs), "fault": entry.failure}
        if entry.summary is not None and self.steps and self.steps[-1].details.get("purpose") == "summary":
            span.children.append(summary := self.steps.pop())
            span.start, span.tokens = summary.start, summary.tokens
        self.steps.append(span)

    def _advance(self, entry: Started | Waiting | Released, line: int, at: float) -> None:
        tool = self._open[entry.call]
        self._start(entry.call, at)
        self._end_wait(entry.call, at, _release(entry) if isinstance(entry, Released) else None)
        if isinstance(entry, Waiting) and entry.on is Wait.CHILD:
            tool.details["child"] = entry.ref
        elif isinstance(entry, Waiting) and entry.on is not Wait.STEPS:
            tool.children.append(self._wait(entry.call, entry.on, line, at, entry.ref))

    def _result(self, result: ToolResult, began: float, at: float) -> None:
        ran = result.seconds and not self._is_child(result.call)
        end = min(at, began + result.seconds) if ran else at
        self._start(result.call, began if ran else at)
        self._end_wait(result.call, began if ran else at)
        if ran:
            self.worked.append((began, end))
        tool = self._open.pop(result.call)
        tool.end, tool.output, tool.details["fault"] = max(tool.start, end), result.text, result.fault
        if "step" not in tool.details:
            self._unseen.append(f"[the result of {tool.name}, {result.call}]")

    def _is_child(self, call: str) -> bool:
        return "child" in self._open[call].details if call in self._open else call in self._waits

    def _start(self, call: str, at: float) -> None:
        if call not in self._begun:
            self._begun.add(call)
            self._open[call].start = at

    def _wait(self, key: str, on: str, line: int, at: float, about: str) -> Span:
        self._end_wait(key, at)
        self._waits[key] = Span(span_id(self._run, f"wait/{line}"), "wait", on, at, input=about)
        return self._waits[key]

    def _end_wait(self, key: str, at: float, outcome: str | None = None) -> None:
        if wait := self._waits.pop(key, None):
            wait.end, wait.output = at, outcome

    def _close(self, at: float) -> None:
        """A run that ends with no worker, as when it is cancelled while parked, leaves its calls without results."""
        for key in list(self._waits):
            self._end_wait(key, at)
        for tool in self._open.values():
            tool.end, tool.details["fault"] = at, "interrupted"
        self._open = {}

    def _finish(self, record: Record) -> None:
        row = record.row
        is_working = row["status"] == "running" and not self.ended
        if row["finished"] and not self.ended:
            self._close(max(self._clock, row["finished"]))
        for call in self._open:
            self._start(call, self._clock)
        if is_working and row["reserved_input"]:
            self._in_flight(bool(row["reserved_iterations"]))
        elif is_working and any(not (self._is_child(id) or id in self._waits) for id in self._open):
            self.worked.append((self._clock, record.now))
        for step in self.steps:
            if step.kind == "iteration" and step.children:
                ends = [child.end for child in step.children]
                step.end, step.input = None if None in ends else max(filter(None, ends)), step.children[0].input

    def _in_flight(self, is_turn: bool) -> None:
        name = self._target.name if self._target and is_turn else "model"
        model = Span(span_id(self._run, "model/live"), "model", name, self._clock)
        model.input = "\n\n".join(self._unseen) if is_turn else None
        self.steps.append(self._iteration(self._iterations + 1, self._clock, [model]) if is_turn else model)


def _release(entry: Released) -> str | None:
    reach = {"session": ", for its session", "always": ", for always"}.get(entry.span, "")
    return f"released by {entry.by}{reach}" if entry.by else None
