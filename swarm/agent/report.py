"""An account of a run that is built from its journal, for when no model call may be made."""

from collections import Counter

from swarm.core.conversation import Conversation, OpenCall
from swarm.core.entries import Message, Reply
from swarm.core.text import clip, excerpt

_LATEST_TURNS = 3
_HEADING = 200  # characters for a step's name, and the mark of a cut


def report(conversation: Conversation) -> str:
    progress = conversation.progress
    replies: list[Reply] = []
    for message in reversed(conversation.messages):
        if isinstance(message, Message) and message.kind == "task":
            break
        if isinstance(message, Reply):
            replies.append(message)
    lines = [f"Stopped before the task was finished, after {progress.iterations} iterations."]
    made = [*(call for reply in replies for call in reply.calls), *(each.call for each in progress.ordered)]
    if calls := Counter([*progress.dropped_calls, *(call.name for call in made)]):
        lines.append("Calls made: " + ", ".join(f"{excerpt(name)} × {count}" for name, count in calls.most_common(20)))
    for turn in [progress.ordered[-5:], *list(progress.recent)[-_LATEST_TURNS:]]:
        for each in turn[:5]:
            result = excerpt(each.result.text, 200) if each.result else ""
            lines.append(f"- {excerpt(each.call.name)} {excerpt(each.call.arguments)} → {result}")
    if said := next((reply.text for reply in replies if reply.text.strip() and not reply.flaw), None):
        lines.append(f"Last said: {excerpt(said, 1000)}")
    return "\n".join(lines)


def account(run_calls: list[OpenCall], plan: str, limit: int) -> str:
    """The results of a plan's steps, in about `limit` characters. Short ones leave their room to the long."""
    results = [(each, each.result) for each in run_calls if each.by == plan and each.result]
    room, share = limit - _HEADING * (len(results) + 2), limit
    for done, size in enumerate(sorted(len(result.text) for _, result in results)):
        if size > (share := max(room // (len(results) - done), _HEADING)):
            break
        room -= size
    return "\n\n".join(
        f"## {each.step} ({each.call.id})\n{clip(result.text, share, 'its share of limits.tool_output_chars')}"
        for each, result in results
    )
