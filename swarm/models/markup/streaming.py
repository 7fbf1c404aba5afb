"""What of a reply may be shown while it streams."""

import re

from swarm.models.base import OnText
from swarm.models.markup.calls import MARKERS
from swarm.models.markup.reasoning import TAGS

_OPENERS = (*TAGS, "</think>", *MARKERS, "<tools>", '{"name"', '{\n  "name"', "```json\n{")
_OPENER = re.compile("|".join(map(re.escape, _OPENERS)))
_PREFIXES = frozenset(each[:length] for each in _OPENERS for length in range(1, len(each)))
_FIRST_CHARACTER = re.compile(f"[{re.escape(''.join({each[0] for each in _OPENERS}))}]")
_LONGEST = max(map(len, _OPENERS))


class MarkupFilter:
    """Skips leading reasoning, and stops at anything else that may be markup. `finish` shows what it held back."""

    def __init__(self, on_text: OnText, *, in_reasoning: bool = False) -> None:
        self._on_text = on_text
        self._closer = "</think>" if in_reasoning else None
        self._shown: list[str] = []
        self._held = ""
        self._stopped = False

    def feed(self, piece: str) -> None:
        if self._stopped or not piece:
            return
        text, self._held = self._held + piece, ""
        while not self._shown:
            if self._closer:
                _, closed, after = text.partition(self._closer)
                if not closed:
                    self._held = text[-_LONGEST:]
                    return
                text, self._closer = after, None
            text = text.lstrip()
            if not (tag := next((tag for tag in TAGS if text.startswith(tag)), None)):
                break
            text, self._closer = text[len(tag) :], TAGS[tag]
        if _FIRST_CHARACTER.search(text):
            text = self._hold_back(text)
        if text:
            self._shown.append(text)
            self._on_text(text)

    def finish(self, text: str) -> None:
        """`text` is the reply's, without any markup."""
        text, shown = text.lstrip(), "".join(self._shown)
        if len(text) > len(shown) and text.startswith(shown):
            self._on_text(text[len(shown) :])

    def _hold_back(self, text: str) -> str:
        if found := _OPENER.search(text):
            self._stopped = True
            return text[: found.start()]
        starts = range(max(0, len(text) - _LONGEST), len(text))
        safe = next((start for start in starts if text[start:] in _PREFIXES), len(text))
        self._held = text[safe:]
        return text[:safe]
