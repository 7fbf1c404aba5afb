"""A run in words, for the protocols whose callers get text and not swarm's result."""

from datetime import UTC, datetime

from swarm.core.text import Json, excerpt

INLINE_BYTES = 1 << 20  # a sent file of more is only named. It is one page of the operation `files.read`


def progress_in(event: Json) -> str | None:
    """Only the names of tools: a front end may show this to people whom their arguments are not for."""
    if event["type"] in ("reply", "steps") and event["calls"]:
        return f"{event['agent']} uses {excerpt(', '.join(dict.fromkeys(call['name'] for call in event['calls'])))}"
    if event["type"] in ("outage", "capped"):
        return f"{event['agent']} waits: {excerpt(event['reason'], 200)}"
    return None


def request_text(request: Json, *, is_shown: bool) -> str:
    """What a run waits for. A call is fenced, so that a front end that renders Markdown shows all of it."""
    who, id = request["agent"], request["id"]
    if request["kind"] == "question":
        return f"{who} has a question ({id})" + (f":\n\n{request['text']}" if is_shown else ".")
    return f"{who} needs an approval ({id})" + (f":\n\n```\n{request['text']}\n```" if is_shown else ".")


def failure_text(result: Json) -> str:
    """For a run that has ended, and has not completed."""
    ending = {"failed": "failed", "exhausted": "stopped early", "cancelled": "was cancelled"}[result["status"]]
    return f"Run {result['id']} {ending}: {str(result['reason']).rstrip('.')}."


def timestamp(instant: float) -> str:
    return datetime.fromtimestamp(instant, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
