"""A run's events as lines for a person."""

from typing import Any

from swarm.core.text import excerpt


def describe(event: dict[str, Any]) -> str | None:
    depth = event.get("depth", 0)
    return "\n".join("    " * depth + line for line in _lines(event, is_child=depth > 0)) or None


def _lines(event: dict[str, Any], *, is_child: bool) -> list[str]:
    match event["type"]:
        case "accepted" if behind := event["behind"]:
            return [f"Waiting for run {behind}, which is ahead in this session. `swarm cancel {behind}` ends it."]
        case "begun":
            return [f"● {event['agent']} {event['id']}: {excerpt(event['prompt'])}"]
        case "reply" if event["calls"]:
            said = [f"  {excerpt(event['text'], 200)}"] if event["text"].strip() else []
            return said + [f"  → {call['name']} {excerpt(call['arguments'], 200)}" for call in event["calls"]]
        case "tool_result":
            return [f"  {'✗' if event['fault'] else '←'} {excerpt(event['text'], 200)}"]
        case "message":
            return [f"  » {excerpt(event['text'], 200)}"]
        case "waiting" if event["on"] != "child":
            return [f"  … waiting for {event['on']} {event['ref']}"]
        case "ended" if is_child:
            return [f"○ {event['id']} {event['status']}"]
    return []
