"""A run in words, for the protocols whose callers get text and not swarm's result."""

import re
from datetime import UTC, datetime

from swarm.core.text import Json, excerpt
from swarm.core.users import RESERVED_SESSIONS

INLINE_BYTES = 1 << 20  # a sent file of more is only named. It is one page of the operation `files.read`
_YES = ("yes", "y", "yes please", "ok", "okay", "approve", "approved", "allow", "👍")
_NO = ("no", "n", "no thanks", "no thank you", "deny", "denied", "👎")
_NO_PART_OF_A_WORD = re.compile("[,.!`*\ufe0f\U0001f3fb-\U0001f3ff]")  # the last are an emoji's style and skin tones


def verdict_in(text: str) -> bool | None:
    """A plain yes or no. "Yes, but not in /etc" is neither."""
    words = " ".join(_NO_PART_OF_A_WORD.sub(" ", text).lower().split()) if len(text) < 100 else ""
    return True if words in _YES else False if words in _NO else None


def takes_tasks(session: str) -> bool:
    """Whoever may submit to a conversation may answer its questions and decline its calls."""
    return not session.startswith(RESERVED_SESSIONS)


def progress_in(event: Json) -> str | None:
    """Only the names of tools: a front end may show this to people whom their arguments are not for."""
    if event["type"] in ("reply", "steps") and event["calls"]:
        return f"{event['agent']} uses {excerpt(', '.join(dict.fromkeys(call['name'] for call in event['calls'])))}"
    if event["type"] in ("outage", "capped"):
        return f"{event['agent']} waits: {excerpt(event['reason'], 200)}"
    return None


def request_text(request: Json, *, is_shown: bool) -> str:
    """What a run waits for. A call that `is_shown` is fenced, so that Markdown hides none of it."""
    who, id = request["agent"], request["id"]
    if request["kind"] == "question":
        return f"{who} has a question ({id}):\n\n{request['text']}"
    return f"{who} needs an approval ({id})" + (f":\n\n```\n{request['text']}\n```" if is_shown else ".")


def failure_text(result: Json) -> str:
    """For a run that has ended, and has not completed."""
    ending = {"failed": "failed", "exhausted": "stopped early", "cancelled": "was cancelled"}[result["status"]]
    return f"Run {result['id']} {ending}: {str(result['reason']).rstrip('.')}."


def timestamp(instant: float) -> str:
    return datetime.fromtimestamp(instant, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
