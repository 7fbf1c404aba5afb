"""What a compression takes out, and how it words that. Nothing here does I/O. Sizes are in bytes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import orjson

from swarm.core.conversation import ChatMessage, Conversation
from swarm.core.entries import Compressed, Message, Reply, ToolResult
from swarm.core.text import excerpt

# Shares of the room, which is what the threshold leaves beside the system prompt, the tools and the live request.
_TAIL = 0.25
_LATEST_TURN = 0.5
_MIDDLE = 0.3  # with stubs; a longer one is summarised
_SUMMARY = 0.2

_FRAME = 70  # what a wire format puts around a message or a call
_STUB = 300  # a result shorter than this is left alone
_SHORTEST_SUMMARY = 600
_OPENING = "[swarm] Earlier messages were replaced by this summary. It is a record, not a request.\n"
_CLOSING = "\n[swarm] End of the summary. Earlier requests are over; the live one follows."


@dataclass(slots=True)
class Cut:
    stubs: dict[str, str]
    keep: int  # replies in the tail
    middle: list[ChatMessage]  # what a summary is to replace; empty if stubs are enough
    summary_size: int


def size_of(messages: Iterable[ChatMessage]) -> int:
    size = 0
    for message in messages:
        size += _FRAME + len(orjson.dumps(message.text))
        if isinstance(message, Reply):
            size += sum(_FRAME + len(call.name) + len(orjson.dumps(call.arguments)) for call in message.calls)
            size += len(orjson.dumps(message.extras)) if message.extras else 0
    return size


def choose(conversation: Conversation, size: int, allowed: int, *, recall: bool) -> Cut:
    """How to bring a request of `size` well under `allowed`, so that the next compression is far off."""
    messages, live = conversation.messages, set(map(id, conversation.live))
    fixed = size - size_of(each for each in messages if id(each) not in live)
    room = max(allowed - fixed, allowed // 4)
    keep = _replies_within(messages, live, int(room * _TAIL))
    start = conversation.tail_start(keep)
    stubs = _shorten_results(messages[start:], int(room * _LATEST_TURN), recall)
    if size_of(each for each in conversation.after(Compressed(stubs))[start:] if id(each) not in live) > room:
        keep, start = 0, conversation.tail_start(0)  # even the latest turn is too much
        stubs = _shorten_results(messages[start:], int(room * _LATEST_TURN), recall)
    old = {each.call: _stub(each, recall) for each in _results(messages[:start]) if len(each.text) > _STUB}
    left = size_of(each for each in conversation.after(Compressed(old))[:start] if id(each) not in live)
    summary_size = max(int(room * _SUMMARY), _SHORTEST_SUMMARY)
    if left <= max(room * _MIDDLE, summary_size * 1.5):
        return Cut(stubs | old, keep, [], 0)
    return Cut(stubs, keep, messages[:start], summary_size)


def transcript(middle: Sequence[ChatMessage], limit: int) -> str:
    """The middle as text for a summariser. The longest messages give way first, and an earlier summary last."""
    earlier, lines = _earlier_summary(middle), [line for message in middle for line in _lines(message)]
    earlier = earlier and f"Earlier summary:\n{head_and_tail(earlier, limit // 2)}\n\n"
    limit -= len(earlier.encode())
    share = max(_fair_share([len(line.encode()) + 1 for line in lines], limit), 120)
    return earlier + head_and_tail("\n".join(head_and_tail(line, share) for line in lines), limit)


def digest(middle: Sequence[ChatMessage], limit: int) -> str:
    """What stands in for a summary that cannot be had: the earlier one, the requests, and the latest steps."""
    calls = Counter(excerpt(call.name) for each in middle if isinstance(each, Reply) for call in each.calls)
    lines = [excerpt(line, 200) for message in middle for line in _lines(message)]
    parts = [
        head_and_tail(_earlier_summary(middle), limit * 2 // 5),
        "Calls made since: " + ", ".join(f"{name} × {count}" for name, count in calls.most_common(10)) if calls else "",
        head_and_tail("\n".join(line for line in lines if line.startswith(("User", "Agent answered"))), limit // 5),
    ]
    head = "\n".join(filter(None, parts))
    latest: list[str] = []
    left = limit - len(head.encode()) - 20
    while lines and (left := left - len(lines[-1].encode()) - 1) > 0:
        latest.append(lines.pop())
    return "\n".join([head, "Latest steps:", *reversed(latest)]).strip()


def framed(summary: str, *, recall: bool) -> str:
    hint = " `recall` lists the earlier calls and gives back their outputs." if recall else ""
    return f"{_OPENING}{summary}{_CLOSING}{hint}"


def head_and_tail(text: str, limit: int) -> str:
    """The start and the end of a text, in about `limit` bytes."""
    data, half = text.encode(), max(limit // 2 - 4, 1)
    if len(data) <= limit:
        return text
    return f"{data[:half].decode(errors='ignore')} […] {data[-half:].decode(errors='ignore')}"


def _replies_within(messages: Sequence[ChatMessage], live: set[int], limit: int) -> int:
    """How many of the latest replies fit, with all that follows them. At least one."""
    replies = 0
    for message in reversed(messages):
        if id(message) not in live and (limit := limit - size_of([message])) < 0:
            break
        replies += isinstance(message, Reply)
    return max(replies, 1)


def _shorten_results(tail: Sequence[ChatMessage], limit: int, recall: bool) -> dict[str, str]:
    sizes = [(each, len(orjson.dumps(each.text))) for each in _results(tail)]
    share = max(_fair_share([size for _, size in sizes], limit), _STUB)
    stubs = {}
    for each, size in sizes:
        if size > share:
            mark, room = _mark(each, "Cut", recall), share * len(each.text.encode()) // size - 120
            kept = head_and_tail(each.text.removesuffix(f"\n{mark}"), max(room, 2 * _start_of(each)))
            stubs[each.call] = f"{kept}\n{mark}"
    return stubs


def _fair_share(sizes: list[int], total: int) -> int:
    """The highest limit on each under which all of them fit into `total`."""
    for index, size in enumerate(sorted(sizes)):
        if size > (share := total // (len(sizes) - index)):
            return share
        total -= size
    return max(sizes, default=0)


def _results(messages: Iterable[ChatMessage]) -> list[ToolResult | Message]:
    """A background child's result arrives as a message."""
    return [each for each in messages if not isinstance(each, Reply) and each.call]


def _stub(result: ToolResult | Message, recall: bool) -> str:
    return f"{excerpt(result.text, _start_of(result))}\n{_mark(result, 'Removed', recall)}"


def _start_of(result: ToolResult | Message) -> int:
    """Characters that always stay. Those of a child's message reach as far as its status."""
    return 150 if isinstance(result, Message) else 80


def _mark(result: ToolResult | Message, what: str, recall: bool) -> str:
    hint = f'; recall with id "{result.call}" has all of it' if recall else ""
    return f"[{what} to save room{hint}]"


def _earlier_summary(middle: Sequence[ChatMessage]) -> str:
    if middle and isinstance(middle[0], Message) and middle[0].kind == "summary":
        return middle[0].text.removeprefix(_OPENING).rpartition(_CLOSING)[0]
    return ""


def _lines(message: ChatMessage) -> list[str]:
    match message:
        case Message(kind="summary" | "carried"):
            return []
        case Message():
            return [f"User ({message.kind}): {message.own_text}"]
        case ToolResult():
            return [f"{'Error' if message.fault else 'Result'} of {message.call}: {message.text}"]
        case Reply():
            said = [f"Agent {'said' if message.calls else 'answered'}: {message.text}"] if message.text.strip() else []
            return said + [f"Call {call.id}: {call.name} {call.arguments}" for call in message.calls]
