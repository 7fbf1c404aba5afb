"""A report on a run, built from its journal, for when no model call may be made."""

from collections import Counter

from swarm.core.conversation import Conversation
from swarm.core.entries import Message, Reply
from swarm.core.text import excerpt

_LATEST_TURNS = 3


def report(conversation: Conversation) -> str:
    progress = conversation.progress
    replies: list[Reply] = []
    for message in () if progress.hidden else reversed(conversation.messages):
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
