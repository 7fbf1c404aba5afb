"""Open models write reasoning and tool calls into their text, and not every server takes them out again.

What is unambiguous is extracted. The rest is a flaw that the model is told about. None of it is the answer.
"""

from collections.abc import Iterator
from functools import partial

from swarm.core.conversation import Conversation
from swarm.core.entries import Call, Reply
from swarm.models.markup import calls, reasoning

_USE_THE_TOOLS = "Make it again as a real tool call, with a tool's name and its arguments as valid JSON."
_AS_AN_EXAMPLE = "If you only meant to show it, put it in a ```text block."
UNREADABLE = f"Your last reply held a tool call that could not be read, so nothing was run. {_USE_THE_TOOLS}"
UNSURE = f"Your last reply held a tool call as text, so nothing was run. {_USE_THE_TOOLS} {_AS_AN_EXAMPLE}"


def extract(reply: Reply, conversation: Conversation) -> bool:
    """Move reasoning and calls out of a reply's text. Gives whether the server had left out the opening tag."""
    if not (original := reply.text):
        return False
    asked_for, quoted = partial(_is_asked_for, conversation), partial(_is_quoted, conversation)
    # With extras, the server has already sent the reasoning separately.
    split = reasoning.split(original, asked_for, quoted, only_leading=reply.extras is not None)
    reply.text, reply.reasoning = split.text, split.reasoning
    if conversation.setup and conversation.setup.tools:
        _take_calls(reply, conversation, {tool["name"] for tool in conversation.setup.tools})
    if reply.text != original and reply.extras and "message" not in reply.extras:
        reply.extras = None  # it is a layout of the reply, which holds the text as it came
    return split.was_opened_by_template


def _take_calls(reply: Reply, conversation: Conversation, tools: set[str]) -> None:
    if (written := calls.find(reply.text, tools)) is None:
        return
    before = reply.text[: written.start].rstrip()
    if reply.calls:  # the server has read them, and left an echo
        reply.text = before if written.is_certain else reply.text
    elif reply.cut:
        reply.text, reply.flaw = before, "Your last call ran into the output limit, and was not run. Make it smaller."
    elif written.calls and written.is_certain and not _is_copied(conversation, written.calls):
        reply.text, reply.calls, reply.flaw = before, written.calls, None  # what follows them is an invented result
    elif not written.may_be_text:
        reply.flaw = UNSURE if written.calls else UNREADABLE
    elif conversation.progress.flaw != UNSURE:  # else it has been told once, and means it as text
        reply.flaw = UNSURE


def _is_asked_for(conversation: Conversation, tag: str) -> bool:
    system = conversation.setup.system if conversation.setup else ""
    return tag in system or any(tag in message.text for message in conversation.live)


def _is_quoted(conversation: Conversation, text: str) -> bool:
    return any(text in seen for seen in _inputs(conversation))


def _is_copied(conversation: Conversation, made: list[Call]) -> bool:
    """Showing a file must not run a call that it holds, however the model spaces it."""
    return any(calls.holds(seen, call) for seen in _inputs(conversation) for call in made if call.name in seen)


def _inputs(conversation: Conversation) -> Iterator[str]:
    return (each.text for each in conversation.messages if not isinstance(each, Reply))
