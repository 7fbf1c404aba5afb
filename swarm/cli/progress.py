"""A run's events as lines for a person."""

from swarm.core.periods import RENEWALS
from swarm.core.text import Json, excerpt


def describe(event: Json) -> str | None:
    depth = event.get("depth", 0)
    return "\n".join("    " * depth + line for line in _lines(event, is_child=depth > 0)) or None


def _lines(event: Json, *, is_child: bool) -> list[str]:
    match event["type"]:
        case "accepted" if behind := event["behind"]:
            return [f"Waiting for run {behind}, which is ahead in this session. `swarm cancel {behind}` ends it."]
        case "begun":
            return [f"● {event['agent']} {event['id']}: {excerpt(event['prompt'])}"]
        case "reply":
            said = [f"  {excerpt(event['text'], 200)}"] if event["calls"] and event["text"].strip() else []
            calls = [f"  → {call['name']} {excerpt(call['arguments'], 200)}" for call in event["calls"]]
            flaw = [f"  ✗ {excerpt(event['flaw'], 200)}"] if event.get("flaw") else []
            return [f"  · {_tokens(event['tokens'])}", *said, *calls, *flaw]
        case "failed_request":
            return [f"  ✗ model {event['model']}: {excerpt(event['reason'], 200)}"]
        case "steps":
            return [f"  → {call['step']}: {call['name']} {excerpt(call['arguments'], 200)}" for call in event["calls"]]
        case "aside":
            return [f"  · {event['purpose']}: {_tokens(event['tokens'])}"]
        case "compressed":
            how = f" No summary, so a digest stands in: {event['failure']}" if event["failure"] else ""
            return [f"  ≡ compressed from about {event['before']:,} to {event['after']:,} tokens.{how}"]
        case "outage":
            limit = f"up to {event['limit']:g} s (outage_seconds)" if event["limit"] else "with no time limit"
            return [f"  … waiting {limit}: {event['reason']}"]
        case "capped":
            renewal = RENEWALS["month" if "monthly." in event["reason"] else "day"]
            return [f"  … queued until {renewal}: {event['reason']}"]
        case "tool_result":
            return [f"  {'✗' if event['fault'] else '←'} {excerpt(event['text'], 200)}"]
        case "message":
            return [f"  » {excerpt(event['text'], 200)}"]
        case "waiting" if event["on"] != "child":
            return [f"  … waiting for {event['on']} {event['ref']}".rstrip()]
        case "ended" if is_child:
            return [f"○ {event['id']} {event['status']}"]
    return []


def _tokens(tokens: Json) -> str:
    return f"{tokens['input']:,} tokens in ({tokens['cached']:,} cached), {tokens['output']:,} out"
