"""`swarm trace`."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from typing import Annotated, Any, NamedTuple

import typer

from swarm.cli.common import call, say, say_json
from swarm.cli.options import AsJson, RunId
from swarm.client import Client, Disconnected
from swarm.core.text import counted, excerpt

Span = dict[str, Any]
_WIDTH = 160  # of a text on one line
_INDENT = "  "


class TreeNode(NamedTuple):
    span: Span
    run: str
    parent: str | None = None
    depth: int = 0


def trace(
    id: RunId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Print each step as it happens, to the end.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Show whole inputs and outputs.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show every step of a run and its children: what went in, what came out, what it cost and how long it took."""
    chars = None if full or as_json else 4 * _WIDTH
    if follow:
        asyncio.run(_follow_as_json(id) if as_json else _follow(id, chars, full))
        return
    top = call("observe.trace", id=id, chars=chars)
    if as_json:
        say_json(top)
        return
    tree = list(_walk(TreeNode(top, id)))
    say("\n".join(_describe(each, full) for each in tree))
    if len(runs := [each.span for each in tree if each.span["kind"] == "run"]) > 1:
        tokens = {name: sum(run["tokens"][name] for run in runs) for name in top["tokens"]}
        spent = _spent({"tokens": tokens, "cost": sum(run["cost"] or 0 for run in runs) or None})
        iterations = counted(sum(run["iterations"] for run in runs), "iteration")
        say(f"\nIn all: {counted(len(runs), 'run')}, {iterations}, {spent}")


async def _follow(id: str, chars: int | None, full: bool) -> None:
    latest, iterations = id, set()
    async for node in _updates(id, chars):
        span, kind = node.span, node.span["kind"]
        if (kind == "model" and span["end"] is None) or span["id"] in iterations:
            continue
        if node.run != latest and kind != "run":
            say(f"{_INDENT * (node.depth - 1)}({node.run})")
        latest = node.run
        if kind == "iteration":  # only a heading, as its steps follow one by one
            iterations.add(span["id"])
            say(_INDENT * node.depth + span["name"])
        else:
            say(_describe(node, full))


async def _follow_as_json(id: str) -> None:
    async for span, run, parent, _ in _updates(id, None):
        if span["end"] is not None:
            fields = {name: value for name, value in span.items() if name != "children"}
            say_json(fields | {"run": run, "parent": parent})


async def _updates(id: str, chars: int | None) -> AsyncIterator[TreeNode]:
    """Each span when it is first seen live, and when it has ended. This outlasts restarts of the daemon."""
    seen: set[tuple[str, bool]] = set()
    while True:
        try:
            async with Client() as client:
                async for top in client.stream("observe.follow", id=id, chars=chars):
                    for node in _walk(TreeNode(top, id), ends_last=True):
                        if (key := (node.span["id"], node.span["end"] is None)) not in seen:
                            seen.add(key)
                            yield node
            return
        except Disconnected:
            continue


def _walk(node: TreeNode, *, ends_last: bool = False) -> Iterator[TreeNode]:
    span = node.span
    is_last = ends_last and span["kind"] in ("run", "tool") and span["end"] is not None
    if not is_last:
        yield node
    for child in span["children"]:
        yield from _walk(TreeNode(child, child.get("run", node.run), span["id"], node.depth + 1), ends_last=ends_last)
    if is_last:
        yield node


def _describe(node: TreeNode, full: bool) -> str:
    span, kind = node.span, node.span["kind"]
    length = _seconds((span["end"] or time.time()) - span["start"]) + ("" if span["end"] else " so far")
    lines = ["  ".join(filter(None, [_title(span), length, _spent(span), f"[{span['id']}]"]))]
    if kind == "run":
        lines.append("  time: " + ", ".join(f"{part} {_seconds(each)}" for part, each in span["time"].items()))
        if unreadable := span.get("unreadable"):
            lines.append(f"  {unreadable} of its journal entries cannot be read, and are left out")
        elif unseen := _tokens(span) - sum(_tokens(step) for step in span["children"] if step["kind"] != "run"):
            lines.append(f"  {unseen:,} of its tokens went to calls that failed, were cut short or came after its end")
    if kind != "iteration":
        for label, text in (("in", span["input"]), ("why", span.get("reasoning")), ("out", span["output"])):
            if text:
                shown = text.replace("\n", "\n  |    ") if full else excerpt(text, _WIDTH)
                lines += f"  {label + ':':<5}{shown}".split("\n")
    return "\n".join(_INDENT * node.depth + line for line in lines)


def _title(span: Span) -> str:
    kind, name = span["kind"], excerpt(span["name"], 64)
    match kind:
        case "run":
            reason = f": {excerpt(span['reason'], 400)}" if span["reason"] not in (None, span["status"]) else ""
            return f"run {span['run']} ({name}) {span['status']}{reason}"
        case "model":
            purpose = "" if span.get("purpose", "turn") == "turn" else f" ({span['purpose']})"
            fault = span.get("fault") or (span.get("cut") and "cut off")
            return f"model {name}{purpose}" + (f" ✗ {fault}" if fault else "")
        case "iteration" if span.get("fault"):
            return f"{name} ✗ failed"
        case "tool":
            step = f"step {span['step']}: " if "step" in span else ""
            return f"{step}tool {name} {span['call']}" + (f" ✗ {span['fault']}" if span["fault"] else "")
        case "check":
            return "verify passed" if span["passed"] else "verify ✗ missed"
        case "compression":
            fault = f" ✗ {excerpt(span['fault'])}" if span["fault"] else ""
            return f"compression to about {span['after']:,} tokens{fault}"
        case "wait":
            return f"wait for {name}"
    return name


def _spent(span: Span) -> str:
    if not (tokens := span["tokens"]):
        return ""
    cost = "" if span["cost"] is None else f", cost {span['cost']:.4f}"
    return f"{tokens['input']:,} tokens in ({tokens['cached']:,} cached), {tokens['output']:,} out{cost}"


def _tokens(span: Span) -> int:
    return int(span["tokens"]["input"] + span["tokens"]["output"]) if span["tokens"] else 0


def _seconds(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
