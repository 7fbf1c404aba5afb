"""A run and all below it, as one tree of spans."""

from collections.abc import Callable, Iterable
from typing import Any

from swarm.core.entries import Tokens, Unreadable
from swarm.core.users import session_name
from swarm.features.observe import history
from swarm.features.observe.spans import Span, Timeline, call_span_id, span_id
from swarm.store import results
from swarm.store.base import Store


async def tree(store: Store, run: str, mask: Callable[[str], str]) -> Span:
    return (await _branch(store, run, mask))[0]


def as_json(span: Span, chars: int | None) -> dict[str, Any]:
    """Texts longer than `chars` lose their end."""

    def short(text: str | None) -> str | None:
        if text is None or chars is None or len(text) <= chars:
            return text
        return f"{text[:chars]}… [{len(text) - chars} more characters]"

    used = span.tokens
    return {
        "id": span.id,
        "kind": span.kind,
        "name": span.name,
        "start": span.start,
        "end": span.end,
        "input": short(span.input),
        "output": short(span.output),
        "tokens": used and {"input": used.input, "cached": used.cached, "output": used.output},
        "cost": used and used.cost,
        **span.details,
        "children": [as_json(child, chars) for child in span.children],
    }


async def _branch(store: Store, run: str, mask: Callable[[str], str]) -> tuple[Span, str | None]:
    """A run's span, and its parent's call. Each run is a read of its own, so that other readers get their turn."""
    record = await store.read(history.record, run)
    row, timeline = record.row, Timeline(record)
    span = Span(span_id(run), "run", row["agent"], row["created"], row["finished"], children=timeline.steps)
    span.input = timeline.prompt or mask(record.prompt)
    span.output = (await store.read(results.show, run))["output"] if row["finished"] else None
    span.tokens = Tokens(row["input_tokens"], row["cached_tokens"], row["output_tokens"], row["cost"])
    span.details = {"run": run, **{name: row[name] for name in ("status", "reason", "iterations")}}
    span.details["session"] = session_name(row["session"])
    span.details["time"] = _time(span, timeline, row["started"], record.now)
    if unreadable := sum(isinstance(line.entry, Unreadable) for line in record.lines):
        span.details["unreadable"] = unreadable
    own = {each.id: each for each in span.walk()}
    for child in record.children:
        below, call = await _branch(store, child, mask)
        own.get(call_span_id(run, call or ""), span).children.append(below)
    return span, record.call


def _time(run: Span, timeline: Timeline, started: float | None, now: float) -> dict[str, float]:
    """Where a run's time went. The parts add up to its length: whatever is not its own work counts as waiting."""
    end = run.end or now
    parts = {
        "queue": max(0.0, (started or end) - run.start),
        "model": _covered((each.start, each.end or now) for each in run.walk() if each.kind == "model"),
        "tools": _covered(timeline.worked),
    }
    return parts | {"waiting": max(0.0, end - run.start - sum(parts.values()))}


def _covered(periods: Iterable[tuple[float, float]]) -> float:
    """Seconds in which at least one of these was under way."""
    total = reached = 0.0
    for start, end in sorted(periods):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total
