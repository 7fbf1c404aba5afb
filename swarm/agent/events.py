"""A run's progress as JSON, for whoever follows it."""

from dataclasses import asdict
from typing import Any

from swarm.agent.run import Delta
from swarm.core.entries import (
    Begun,
    Call,
    Capped,
    Compressed,
    Ended,
    Entry,
    FailedRequest,
    Message,
    Ordered,
    Outage,
    Reply,
    SideCall,
    ToolResult,
    Waiting,
)
from swarm.core.text import excerpt
from swarm.core.waits import Wait
from swarm.store.feed import Item
from swarm.store.leases import Lease

_LONGEST_TEXT = 2000


def event_of(run: Lease | Item, entry: Entry | Delta) -> dict[str, Any] | None:
    """The event for an entry, if it makes one. Long texts are cut; the journal has them whole."""
    fields: dict[str, Any]
    match entry:
        case Delta():
            fields = {"type": "delta", "text": entry.text}
        case Begun():
            fields = {"type": "begun", "prompt": _short(entry.prompt)}
        case Reply():
            calls = [_call(call) for call in entry.calls]
            fields = {"type": "reply", "purpose": entry.purpose, "text": _short(entry.text), "calls": calls}
            fields |= {"tokens": asdict(entry.tokens), "seconds": entry.seconds, "flaw": entry.flaw}
        case FailedRequest():
            fields = {"type": "failed_request", "model": entry.model, "cause": entry.cause, "reason": entry.reason}
        case Ordered():
            calls = [_call(call) | {"step": step} for call, step in zip(entry.calls, entry.steps, strict=True)]
            fields = {"type": "steps", "calls": calls}
        case SideCall():
            fields = {"type": "aside", "purpose": entry.purpose, "model": entry.model, "text": _short(entry.text)}
            fields |= {"tokens": asdict(entry.tokens), "seconds": entry.seconds}
        case Compressed():
            fields = {"type": "compressed", "before": entry.before, "after": entry.after, "stubs": len(entry.stubs)}
            fields |= {"summarised": entry.summary is not None, "failure": entry.failure}
        case Outage():
            fields = {"type": "outage", "reason": entry.reason, "limit": entry.limit}
        case Capped():
            fields = {"type": "capped", "reason": entry.reason}
        case ToolResult():
            fields = {"type": "tool_result", "call": entry.call, "text": _short(entry.text), "fault": entry.fault}
        case Waiting() if entry.on is not Wait.STEPS:
            fields = {"type": "waiting", "call": entry.call, "on": entry.on, "ref": entry.ref}
        case Message():
            fields = {"type": "message", "kind": entry.kind, "text": _short(entry.text)}
        case Ended():
            fields = {"type": "ended", "status": entry.status, "reason": entry.reason}
        case _:
            return None
    return {"id": run.id, "agent": run.agent, "root": run.root, "depth": run.depth} | fields


def _call(call: Call) -> dict[str, str]:
    return {"id": call.id, "name": call.name, "arguments": _short(call.arguments)}


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else excerpt(text, _LONGEST_TEXT)
