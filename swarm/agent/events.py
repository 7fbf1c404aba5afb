"""A run's progress as JSON, for whoever follows it."""

from dataclasses import asdict
from typing import Any

from swarm.agent.harness import Delta
from swarm.core.entries import (
    Aside,
    Begun,
    Call,
    Compressed,
    Ended,
    Entry,
    FailedRequest,
    Message,
    Note,
    Ordered,
    Reply,
    ToolResult,
    Waiting,
)
from swarm.core.text import excerpt
from swarm.store.leases import Lease

_LONGEST_TEXT = 2000


def event_of(lease: Lease, entry: Entry | Delta) -> dict[str, Any] | None:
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
        case Aside():
            fields = {"type": "aside", "purpose": entry.purpose, "model": entry.model, "text": _short(entry.text)}
            fields |= {"tokens": asdict(entry.tokens), "seconds": entry.seconds}
        case Compressed():
            fields = {"type": "compressed", "before": entry.before, "after": entry.after, "stubs": len(entry.stubs)}
            fields |= {"summarised": entry.summary is not None, "failure": entry.failure}
        case Note(topic="outage") if entry.data:
            fields = {"type": "outage", "reason": entry.data["reason"], "limit": entry.data["limit"]}
        case Note(topic="capped"):
            fields = {"type": "capped", "reason": entry.data}
        case ToolResult():
            fields = {"type": "tool_result", "call": entry.call, "text": _short(entry.text), "fault": entry.fault}
        case Waiting() if entry.on != "plan":
            fields = {"type": "waiting", "call": entry.call, "on": entry.on, "ref": entry.ref}
        case Message():
            fields = {"type": "message", "kind": entry.kind, "text": _short(entry.text)}
        case Ended():
            fields = {"type": "ended", "status": entry.status, "reason": entry.reason}
        case _:
            return None
    return {"id": lease.id, "agent": lease.agent, "root": lease.root, "depth": lease.depth} | fields


def _call(call: Call) -> dict[str, str]:
    return {"id": call.id, "name": call.name, "arguments": _short(call.arguments)}


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else excerpt(text, _LONGEST_TEXT)
