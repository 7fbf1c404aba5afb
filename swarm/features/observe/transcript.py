"""A session as a list of messages: all that was said in it, whatever compression has since hidden from the model."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict

from swarm.core.entries import (
    Begun,
    Compressed,
    Entry,
    Forked,
    Imported,
    Message,
    Ordered,
    Reply,
    Setup,
    Target,
    ToolResult,
)
from swarm.core.text import Json
from swarm.store.journal import Line


def messages(lines: Iterable[Line]) -> Iterator[Json]:
    model, is_fork = None, False
    for line in lines:
        if isinstance(line.entry, Target):
            model = line.entry.model
        elif is_fork and isinstance(line.entry, Begun):
            is_fork = False  # its request is among the messages that it took over
        elif isinstance(line.entry, Forked):
            is_fork = True
            yield from messages(line._replace(run=line.entry.run, entry=each) for each in line.entry.messages)
        elif isinstance(line.entry, Imported):
            yield from messages(line._replace(entry=each) for each in line.entry.messages)
        elif message := _message(line.entry, model):
            if images := getattr(line.entry, "images", ()):
                message["images"] = [asdict(image) for image in images]
            yield message | {"run": line.run, "at": line.at}


def _message(entry: Entry, model: str | None) -> Json | None:
    match entry:
        case Setup():
            return {"role": "system", "content": entry.system, "tools": entry.tools}
        case Begun():
            said: Json = {"role": "user", "kind": "task", "content": entry.prompt}
            return said | {"notes": entry.notes, "context": entry.context}
        case Message():
            return {"role": "user", "kind": entry.kind, "content": entry.text}
        case Compressed(summary=str(summary)):
            return {"role": "user", "kind": "summary", "content": summary}
        case Reply():
            said = {"role": "assistant", "kind": entry.purpose, "content": entry.text, "reasoning": entry.reasoning}
            return said | {"calls": [asdict(call) for call in entry.calls], "model": model if entry.digest else None}
        case Ordered():
            calls = [asdict(call) | {"step": step} for call, step in zip(entry.calls, entry.steps, strict=True)]
            return {"role": "assistant", "kind": "steps", "content": "", "calls": calls, "model": None}
        case ToolResult():
            return {"role": "tool", "call": entry.call, "content": entry.text, "fault": entry.fault}
        case _:
            return None
