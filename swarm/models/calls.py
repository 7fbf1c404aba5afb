"""Assembling tool calls from deltas, in which compatible servers deviate in every field.

Whatever is unambiguous is accepted. The rest is kept as it came, fails validation, and so is reported to the model.
"""

import ast
import json
from dataclasses import dataclass, field
from typing import Any

from swarm.core.entries import Call
from swarm.core.schema import unfenced
from swarm.core.text import Json, valid
from swarm.models.encoding import is_object

_LONGEST_LITERAL = 100_000
_JSON_WORDS = {"true": True, "false": False, "null": None}


@dataclass(slots=True)
class PartialCall:
    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: Any = None  # what the server wants back with this call
    named_again: bool = False  # after its arguments were whole: an echo, unless more arguments follow

    @property
    def whole(self) -> bool:
        return bool(self.pieces) and self.pieces[-1].rstrip().endswith("}") and is_object("".join(self.pieces))

    def call(self) -> Call:
        return Call(valid(self.id), valid(self.name).strip(), valid(_arguments(self.pieces)))


class PartialCalls:
    def __init__(self) -> None:
        self.all: list[PartialCall] = []
        self._by_index: dict[str, PartialCall] = {}

    def add(self, delta: Json, *, complete: bool = False) -> str:
        """Gives what is new in the delta."""
        function = delta.get("function") or delta
        id, name, arguments = str(delta.get("id") or ""), str(function.get("name") or ""), function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        index = None if delta.get("index") is None else str(delta["index"])
        extra = delta.get("extra_content")
        draft = None if complete else self._owner(index, id, name)
        if draft is None and not (id or name or arguments):
            return ""
        if draft is None:
            self.all.append(draft := PartialCall(id))
        elif (name or draft.named_again) and draft.name and draft.whole:
            echo = name in ("", draft.name) and (not arguments.strip() or arguments == "".join(draft.pieces))
            if echo:
                draft.named_again, arguments = True, ""
            else:
                self.all.append(draft := PartialCall(id, "" if name else draft.name))
        if index is not None:
            self._by_index[index] = draft
        draft.id, draft.extra = draft.id or id, extra or draft.extra
        named, draft.name = draft.name, name if name.startswith(draft.name) else draft.name + name
        if arguments:
            draft.pieces.append(arguments)
        return draft.name[len(named) :] + arguments

    def _owner(self, index: str | None, id: str, name: str) -> PartialCall | None:
        """The call that a delta continues, or `None` if it starts one."""
        if not self.all:
            return None
        draft = self.all[-1] if index is None else self._by_index.get(index)
        if draft is None and name:
            return None
        if id and not (draft and draft.id in ("", id)):
            if known := next((each for each in reversed(self.all) if each.id == id), None):
                return known
            # Some servers make up an id for each piece of one call's arguments.
            return draft if draft and not name and not draft.whole else None
        if draft is None:
            unfinished = [each for each in self.all if not each.whole]
            return unfinished[0] if len(unfinished) == 1 else None
        return draft


def _arguments(pieces: list[str]) -> str:
    joined = "".join(pieces)
    if not pieces or is_object(joined):
        return joined
    *earlier, last = pieces
    if is_object(last) and (last.startswith("".join(earlier)) or all(map(last.startswith, earlier))):
        return last  # each piece, or the last, repeated all that came before
    if pieces[0] == "{}" and is_object(joined[2:]):
        return joined[2:]  # a placeholder came first
    return repaired(joined) or joined


def repaired(text: str) -> str | None:
    """The JSON object that a text means, if it is only fenced, encoded twice, or written as Python would take it."""
    text = unfenced(text)
    try:
        try:
            value = json.loads(text, strict=False)
        except ValueError:
            if len(text) > _LONGEST_LITERAL or "\\" in text:  # Python reads some escapes otherwise
                return None
            value = ast.literal_eval(_JsonWords().visit(ast.parse(text, mode="eval")))
        if isinstance(value, str):
            return value if is_object(value) else None
        return json.dumps(value, ensure_ascii=False, allow_nan=False) if isinstance(value, dict) else None
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None


class _JsonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_JSON_WORDS[node.id]) if node.id in _JSON_WORDS else node
