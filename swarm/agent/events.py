"""A run's progress as JSON, for whoever follows it."""

from dataclasses import asdict

from swarm.agent.run import Delta
from swarm.core import entries
from swarm.core.text import Json, excerpt
from swarm.core.waits import Wait
from swarm.store.feed import Item
from swarm.store.leases import Lease

_LONGEST_TEXT = 2000


def event_of(run: Lease | Item, entry: entries.Entry | Delta) -> Json | None:
    """The event for an entry, if it makes one. Long texts are cut; the journal has them whole."""
    fields: Json
    match entry:
        case Delta():
            fields = {"type": "delta", "text": entry.text}
        case entries.Begun():
            fields = {"type": "begun", "prompt": _short(entry.prompt)}
        case entries.Reply():
            calls = [_call(call) for call in entry.calls]
            fields = {"type": "reply", "purpose": entry.purpose, "text": _short(entry.text), "calls": calls}
            fields |= {"tokens": asdict(entry.tokens), "seconds": entry.seconds, "flaw": entry.flaw}
        case entries.FailedRequest():
            fields = {"type": "failed_request", "model": entry.model, "cause": entry.cause, "reason": entry.reason}
        case entries.Ordered():
            calls = [_call(call) | {"step": step} for call, step in zip(entry.calls, entry.steps, strict=True)]
            fields = {"type": "steps", "calls": calls}
        case entries.SideCall():
            fields = {"type": "aside", "purpose": entry.purpose, "model": entry.model, "text": _short(entry.text)}
            fields |= {"tokens": asdict(entry.tokens), "seconds": entry.seconds}
        case entries.Compressed():
            fields = {"type": "compressed", "before": entry.before, "after": entry.after, "stubs": len(entry.stubs)}
            fields |= {"summarised": entry.summary is not None, "failure": entry.failure}
        case entries.Outage():
            fields = {"type": "outage", "reason": entry.reason, "limit": entry.limit}
        case entries.Capped():
            fields = {"type": "capped", "reason": entry.reason}
        case entries.ToolResult():
            fields = {"type": "tool_result", "call": entry.call, "text": _short(entry.text), "fault": entry.fault}
        case entries.Waiting() if entry.on is not Wait.STEPS:
            fields = {"type": "waiting", "call": entry.call, "on": entry.on, "ref": entry.ref}
        case entries.Message():
            fields = {"type": "message", "kind": entry.kind, "text": _short(entry.text)}
        case entries.Ended():
            fields = {"type": "ended", "status": entry.status, "reason": entry.reason}
        case _:
            return None
    if not isinstance(entry, Delta):  # there is a delta for every few characters
        of_task = {"user": run.user, "metadata": run.metadata if isinstance(run, Item) else run.task.metadata}
        fields |= {name: value for name, value in of_task.items() if value is not None}
    return {"id": run.id, "agent": run.agent, "root": run.root, "depth": run.depth} | fields


def _call(call: entries.Call) -> dict[str, str]:
    return {"id": call.id, "name": call.name, "arguments": _short(call.arguments)}


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else excerpt(text, _LONGEST_TEXT)
