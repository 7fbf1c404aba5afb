"""Old messages as entries of a journal. Their formats are OpenAI's, or close to it."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from swarm.core.entries import Call, Entry, Message, Reply, ToolResult, Untrusted
from swarm.core.text import clip, counted
from swarm.features.importing import outline
from swarm.features.importing.plan import Plan
from swarm.features.importing.source import Value
from swarm.features.memory.transcripts import Transcript

MAX_CHARS = 200_000
_SOURCES = {"mcp": "mcp", "web": "web", "browser": "web"}  # by the start of a tool's name


def transcript(plan: Plan, name: str, user: str, messages: Iterable[Value]) -> Transcript:
    """An empty message stands for one that cannot be read."""
    entries: list[tuple[float, Entry]] = []
    marked, messages = set[str](), list(messages)
    for at, message in zip(_times(plan, name, messages), messages, strict=True):
        if not message["role"]:
            plan.report.left_out(f"part of the transcript {name}", "some of its lines are damaged")
        tool = (message["toolName"] or message["name"]).word
        for source in {each for start, each in _SOURCES.items() if tool.startswith(start)} - marked:
            marked.add(source)
            entries.append((at, Untrusted(source)))
        if entry := _entry_of(plan, message):
            entries.append((at, entry))
    return Transcript(f"{plan.program}:{name}", user, entries)


def _times(plan: Plan, name: str, messages: list[Value]) -> Iterator[float]:
    """A message with no date that can be read takes its neighbour's. 0 stands for the time of the import."""
    times = [instant(message["timestamp"]) for message in messages]
    at = next(filter(None, times), 0.0)
    unread = [each["timestamp"] for each, time in zip(messages, times, strict=True) if each["role"] and not time]
    if unread := [each for each in unread if each or not at]:
        example = f", such as {unread[0].text[:40]!r}" * bool(unread[0].text)
        instead = "that of the message beside it" if at else "that of the import"
        why = f"{counted(len(unread), 'message')} with no date that can be read{example}. Each has {instead}"
        plan.report.left_out(f"dates in {name}", why)
    for time in times:
        yield (at := time or at)


def notes(plan: Plan, name: str, texts: Iterable[str], at: float) -> Transcript:
    """An agent's own notes, each as a message."""
    return transcript(
        plan, name, "", (Value({"role": "assistant", "content": each, "timestamp": at}) for each in texts)
    )


def note_files(plan: Plan, workspace: Path, paths: Iterable[Path]) -> Iterator[Transcript]:
    for path in sorted(paths):
        if text := plan.read_notes(path, workspace):
            name, at = str(path.relative_to(workspace)), instant(Value(path.name[: len("2026-01-31")]))
            if not at and re.match(r"\d+-\d+-\d+", path.name):
                plan.report.left_out(f"dates in {name}", "its name is no date, so it has that of its last change")
            entries = map(outline.text_of, outline.parse(text.split("\n")).entries())
            yield notes(plan, name, entries, at or path.stat().st_mtime)


def instant(written: Value) -> float | None:
    """From seconds, milliseconds or an ISO time, which is local unless it has an offset."""
    with suppress(ValueError, OverflowError, OSError):
        at = float(written.text) if written.number else datetime.fromisoformat(written.text).timestamp()
        return at / 1000 if 1e11 < at < 1e14 else at if 0 < at < 1e11 else None
    return None


def _entry_of(plan: Plan, message: Value) -> Entry | None:
    def cleaned(text: str) -> str:
        if (masked := plan.masked(text)) != text:
            plan.report_secrets("transcripts")
        return clip(masked, MAX_CHARS, "the limit of an imported message")

    parts = message["content"].items
    text = cleaned("\n".join(filter(None, (part.text or part["text"].text for part in parts))))
    match message["role"].word:
        case "user" if text:
            return Message(text, "task")
        case "assistant":
            written = [*message["tool_calls"].items, *(part for part in parts if part["type"].word == "toolcall")]
            calls = [
                Call(each["id"].text, (each["function"] or each)["name"].text, cleaned(_arguments(each)))
                for each in written
            ]
            return Reply(text, calls) if text or calls else None
        case "tool" | "toolresult" if text:
            return ToolResult(message["tool_call_id"].text, text)
    return None


def _arguments(call: Value) -> str:
    arguments = (call["function"] or call)["arguments"]
    return arguments.text or json.dumps(arguments.data or {})
