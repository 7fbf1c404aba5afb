"""A request to a person, and the text that shows it."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["call", "question"]

# Printable to Python, yet drawn as nothing: fillers, variation selectors and the blank Braille cell.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    """As listed, and as the payload of an outbox message of the kind `approval`."""

    id: str
    run: str
    root: str
    agent: str
    kind: Kind
    tool: str
    text: str  # all of the call or question. Show it whole, and as plain text
    created: float
    expires: float
    arguments: dict[str, Any] | None = None  # for programs, with secrets masked. Older requests have none
    untrusted: Sequence[str] = ()  # the sources of untrusted text that are the reason for asking
    user: str | None = None  # for whom the run works
    metadata: dict[str, Any] | None = None  # of its top-level task
    grantable: bool = False  # it may be approved for the session or for always


@dataclass(frozen=True, slots=True)
class Draft:
    """What a run says of a request that it opens."""

    id: str
    call: str
    kind: Kind
    tool: str
    text: str
    arguments: dict[str, Any]
    untrusted: Sequence[str] = ()
    digest: str | None = None  # of a call that a grant may stand for


def commands_for(kind: Kind, id: str) -> str:
    """The commands that settle a request."""
    agree = f"answer {id} TEXT" if kind == "question" else f"approve {id}"
    return f"`swarm {agree}` or `swarm deny {id}`"


def show_call(tool: str, arguments: dict[str, Any]) -> str:
    """The tool, then one line for each argument. No value can forge a line or hide a part of itself."""
    lines = [f"  {_json(name)[1:-1]}: {_json(value)}" for name, value in arguments.items()]
    return "\n".join([tool, *lines])


def show_question(question: str) -> str:
    """Each line is marked as quoted, so that none can pass for swarm's own."""
    return "\n".join(f"> {visible(line)}" for line in question.replace("\t", "    ").splitlines() if line.strip())


def visible(text: str) -> str:
    """Spell out what a screen would not show, or what would move other text out of sight."""
    if not text.isprintable():
        text = "".join(char if char.isprintable() else _escape(char) for char in text)
    text = _BLANK.sub(lambda blank: _escape(blank[0]), text).replace("```", _escape("`") * 3)
    return re.sub(" {41,}", lambda spaces: f"\\<{len(spaces[0])} spaces>", text)


def _json(value: Any) -> str:
    return visible(json.dumps(value, ensure_ascii=False))


def _escape(char: str) -> str:
    return f"\\u{ord(char):04x}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08x}"
