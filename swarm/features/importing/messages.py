"""Old messages as entries of a journal. Their formats are OpenAI's, or close to it."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from swarm.core.entries import Call, Entry, Message, Reply, ToolResult, Untrusted
from swarm.core.text import clip
from swarm.features.importing.plan import Plan
from swarm.features.importing.source import Value
from swarm.features.memory.transcripts import Transcript

MAX_CHARS = 200_000
_SOURCES = {"mcp": "mcp", "web": "web", "browser": "web"}  # by the start of a tool's name


def transcript(plan: Plan, name: str, user: str, messages: Iterable[Value]) -> Transcript:
    """An empty message stands for one that cannot be read. One with no time takes that of the one before."""
    entries: list[tuple[float, Entry]] = []
    at, marked = 0.0, set[str]()
    for message in messages:
        if not message["role"]:
            plan.report.left_out(f"part of the transcript {name}", "some of its lines are damaged")
        at = instant(message["timestamp"]) or at
        tool = (message["toolName"] or message["name"]).word
        for source in {each for start, each in _SOURCES.items() if tool.startswith(start)} - marked:
            marked.add(source)
            entries.append((at, Untrusted(source)))
        if entry := _entry_of(plan, message):
            entries.append((at, entry))
    return Transcript(f"{plan.program}:{name}", user, entries)


def notes(plan: Plan, name: str, text: str, at: float) -> Transcript:
    """An agent's own notes, each paragraph as a message."""
    paragraphs = (Value({"role": "assistant", "content": each, "timestamp": at}) for each in text.split("\n\n"))
    return transcript(plan, name, "", paragraphs)


def note_files(plan: Plan, workspace: Path, paths: Iterable[Path]) -> Iterator[Transcript]:
    for path in sorted(paths):
        if text := plan.read_notes(path, workspace):
            at = instant(Value(path.name[: len("2026-01-31")])) or path.stat().st_mtime
            yield notes(plan, str(path.relative_to(workspace)), text, at)


def instant(written: Value) -> float | None:
    """From seconds, milliseconds or an ISO time, which is local unless it has an offset."""
    with suppress(ValueError, OverflowError, OSError):
        at = float(written.text) if written.number else datetime.fromisoformat(written.text).timestamp()
        return at / 1000 if 1e11 < at < 1e14 else at if 0 < at < 1e11 else None
    return None


def _entry_of(plan: Plan, message: Value) -> Entry | None:
    def cleaned(text: str) -> str:
        return clip(plan.report.mask(text), MAX_CHARS, "the limit of an imported message")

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
