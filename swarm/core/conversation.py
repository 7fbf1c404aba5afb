"""A journal, folded: what the model is to see, and where the current run stands."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, assert_never

from swarm.core.entries import (
    Begun,
    Call,
    Ended,
    Entry,
    Message,
    Note,
    Released,
    Reply,
    Setup,
    Started,
    Target,
    ToolResult,
    Waiting,
)

Spoken = Message | Reply | ToolResult
_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


@dataclass(slots=True)
class OpenCall:
    """A call of the latest reply, and how far it has come."""

    call: Call
    started: bool = False
    waiting: Waiting | None = None
    released: Released | None = None
    result: ToolResult | None = None


@dataclass(slots=True)
class Progress:
    """What the current run has done since it began or resumed."""

    begun: Begun | None = None
    ended: Ended | None = None
    iterations: int = 0
    tool_calls: int = 0
    bad_turns: int = 0  # in a row: an invalid call, or a reply that was empty or cut off
    failures: int = 0  # tool calls in a row that failed
    recent: deque[list[OpenCall]] = field(default_factory=lambda: deque(maxlen=24))
    lapse: Literal["cut", "empty"] | None = None  # what was wrong with the latest reply
    partial: str = ""  # the start of an answer that ran into the output limit
    answer: str | None = None
    report: str | None = None  # the closing report, once it is made
    notes: dict[str, Any] = field(default_factory=dict)


class Conversation:
    """Applies entries in order, each in constant time.

    `messages` only grows until `generation` changes, and is valid for any provider whenever no call
    is open: a reply's results follow it in the order of its calls, whenever and however they came.
    """

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.setup: Setup | None = None
        self.target: Target | None = None
        self.generation = 0
        self.messages: list[Spoken] = []
        self.turn: dict[str, OpenCall] = {}  # empty unless some call lacks its result
        self.progress = Progress()
        self.notes: dict[str, Any] = {}  # across the session's runs
        self._held: list[Message] = []
        self._call_ids: set[str] = set()
        for entry in entries:
            self.apply(entry)

    @property
    def open_calls(self) -> list[OpenCall]:
        return [each for each in self.turn.values() if each.result is None]

    def apply(self, entry: Entry) -> None:
        match entry:
            case Reply():
                self._replied(entry)
            case Started() | Waiting() | Released() | ToolResult():
                self._advance(entry)
            case Message():
                self._say(entry)
            case Begun():
                self.progress = Progress(begun=entry)
                self._say(Message(f"{entry.prompt}\n\n{entry.notes}" if entry.notes else entry.prompt, "task"))
            case Setup():
                self.setup = entry
                self.generation += 1
            case Target():
                self.target = entry
                self.generation += 1
            case Note():
                self.notes[entry.topic] = self.progress.notes[entry.topic] = entry.data
            case Ended():
                self.progress.ended = entry
            case _:
                assert_never(entry)

    def make_ids_unique(self, calls: list[Call]) -> None:
        """Give a new reply's calls ids that every provider accepts and this session has not seen."""
        taken: set[str] = set()
        number = len(self._call_ids)
        for call in calls:
            while call.id in self._call_ids or call.id in taken or not _CALL_ID.fullmatch(call.id):
                number += 1
                call.id = f"call_{number:04}"
            taken.add(call.id)

    def _say(self, message: Message) -> None:
        self.progress.answer = None
        (self._held if self.turn else self.messages).append(message)

    def _replied(self, reply: Reply) -> None:
        progress = self.progress
        said = bool(reply.text.strip())
        if said or reply.calls:
            # A notice passes, unless the roles would not alternate without it.
            if reply.notice and self.messages and isinstance(self.messages[-1], Reply):
                self.messages.append(Message(reply.notice))
            self.messages.append(reply)
        self._call_ids.update(call.id for call in reply.calls)
        self.turn = {call.id: OpenCall(call) for call in reply.calls}
        if reply.purpose == "closing":
            progress.report = reply.text
        if reply.purpose != "turn":
            return
        progress.iterations += 1
        progress.lapse = None
        if reply.calls:
            progress.partial = ""
        elif reply.cut or not said:
            progress.bad_turns += 1
            progress.partial += reply.text
            progress.lapse = "cut" if reply.cut else "empty"
        else:
            progress.answer, progress.partial, progress.bad_turns = progress.partial + reply.text, "", 0

    def _advance(self, entry: Started | Waiting | Released | ToolResult) -> None:
        call = self.turn.get(entry.call)
        if call is None or call.result is not None:
            return  # a call has exactly one result: the first
        match entry:
            case Started():
                call.started = True
            case Waiting():
                call.waiting = entry
            case Released():
                call.waiting, call.released = None, entry
            case ToolResult():
                call.result = entry
                self.progress.tool_calls += entry.fault not in ("invalid", "skipped")
                if all(each.result for each in self.turn.values()):
                    self._close_turn()

    def _close_turn(self) -> None:
        progress, calls = self.progress, list(self.turn.values())
        results = [call.result for call in calls if call.result]
        for result in results:
            progress.failures = progress.failures + 1 if result.fault else 0
        progress.bad_turns = progress.bad_turns + 1 if any(each.fault == "invalid" for each in results) else 0
        progress.recent.append(calls)
        self.messages += results
        self.messages += self._held
        self.turn, self._held = {}, []
