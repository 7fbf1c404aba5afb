"""Spans mapped to OpenTelemetry's GenAI semantic conventions, version 0.1.0."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import orjson

from swarm.config.models import Model
from swarm.core.entries import Ended
from swarm.core.users import session_name
from swarm.features.observe.history import Record
from swarm.features.observe.spans import Span, Timeline, call_span_id, span_id

Attributes = dict[str, Any]
_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(?:-.*)?")


class TraceContext(NamedTuple):
    trace: str
    parent: str  # empty at the top of a trace
    sampled: bool = True


class OtelSpan(NamedTuple):
    trace: str
    id: str
    parent: str
    name: str
    start: float
    end: float
    attributes: Attributes  # `None` leaves one out; `error.type` marks a failure


def context_of(root: str, traceparent: str | None) -> TraceContext:
    """The caller's trace, or else one that is the tree's own. As W3C asks, a malformed header counts as none."""
    if given := _TRACEPARENT.fullmatch((traceparent or "").strip().lower()):
        return TraceContext(given[1], given[2], bool(int(given[3], 16) & 1))
    return TraceContext(hashlib.sha256(root.encode()).hexdigest()[:32], "")


class SpanMapper:
    """`content` makes a text fit to send. Without it, no text of a user, model or tool is sent."""

    def __init__(self, models: Mapping[str, Model], content: Callable[[str], str] | None) -> None:
        self._models, self._content = models, content

    def spans(self, record: Record) -> Iterator[OtelSpan]:
        """The spans of a run's latest segment, which has ended. Its children's come with their own ends."""
        row, timeline = record.row, Timeline(record)
        context, segment = context_of(row["root"], record.traceparent), timeline.segment
        if not context.sampled or timeline.ended is None:
            return
        id = span_id(row["id"], f"resumed/{segment.number}") if segment.number else span_id(row["id"])
        run = Span(id, "run", row["agent"], segment.start, record.lines[-1].at, timeline.prompt, timeline.ended.output)
        run.children = timeline.steps[segment.first_step :]
        shared = {
            "gen_ai.agent.name": row["agent"],
            "gen_ai.conversation.id": session_name(row["session"]),
            "swarm.run": row["id"],
        }
        parents = {child.id: span.id for span in run.walk() for child in span.children}
        parents[id] = call_span_id(row["parent"], record.call or "") if row["parent"] else context.parent
        for span in run.walk():
            name, attributes = self._run(span, timeline.ended) if span is run else self._step(span)
            end = max(span.start, span.end or 0)
            yield OtelSpan(context.trace, span.id, parents[span.id], name, span.start, end, shared | attributes)

    def _run(self, span: Span, ended: Ended) -> tuple[str, Attributes]:
        used = [each.tokens for each in span.walk() if each.kind == "model" and each.tokens]
        costs = [each.cost for each in used if each.cost is not None]
        return f"invoke_agent {span.name}", {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.usage.input_tokens": sum(each.input for each in used),
            "gen_ai.usage.output_tokens": sum(each.output for each in used),
            "swarm.cost": sum(costs) if costs else None,
            "swarm.status": ended.status,
            "swarm.reason": self._text(ended.reason),
            "error.type": (ended.cause or ended.status) if ended.status in ("failed", "exhausted") else None,
            **self._messages(span),
        }

    def _step(self, span: Span) -> tuple[str, Attributes]:
        match span.kind:
            case "model":
                return self._model(span)
            case "tool":
                return f"execute_tool {span.name[:128]}", self._tool(span)
            case "iteration":
                return "iteration", {"swarm.iteration": span.details["iteration"]}
            case "compression":
                return "compression", {f"swarm.tokens_{when}": span.details[when] for when in ("before", "after")}
            case "check":
                return "verify", {"swarm.passed": span.details["passed"]}
            case _:
                return f"wait {span.name}", {}

    def _model(self, span: Span) -> tuple[str, Attributes]:
        details, used, known = span.details, span.tokens, self._models.get(span.name)
        assert used is not None
        model = details.get("model") or (known.model if known else span.name)
        fault = details.get("fault")
        finish = "error" if fault else "length" if details["cut"] else "tool_call" if details.get("calls") else "stop"
        return f"chat {model}", {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": details.get("provider") or (known.provider if known else "unknown"),
            "gen_ai.request.model": model,
            "gen_ai.request.max_tokens": details.get("max_output"),
            "gen_ai.response.finish_reasons": [finish],
            "gen_ai.usage.input_tokens": used.input,
            "gen_ai.usage.output_tokens": used.output,
            "gen_ai.usage.cache_read.input_tokens": used.cached or None,
            "gen_ai.usage.cache_write.input_tokens": used.cache_written or None,
            "swarm.cost": used.cost,
            "swarm.purpose": details["purpose"],
            "error.type": fault,
            **self._messages(span),
        }

    def _tool(self, span: Span) -> Attributes:
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": span.name[:128],
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": span.details["call"],
            "swarm.step": span.details.get("step"),
            "gen_ai.tool.call.arguments": _as_object(self._text(span.input)),
            "gen_ai.tool.call.result": _as_object(self._text(span.output)),
            "error.type": span.details["fault"],
        }

    def _messages(self, span: Span) -> Attributes:
        sides = (("input", "user", span.input), ("output", "assistant", span.output))
        return {
            f"gen_ai.{side}.messages": [{"role": role, "parts": [{"type": "text", "content": text}]}]
            for side, role, whole in sides
            if (text := self._text(whole))
        }

    def _text(self, text: str | None) -> str | None:
        return self._content(text) if self._content and text else None


def _as_object(text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        value = None
    return value if isinstance(value, dict) else {"text": text}
