"""A Markdown file as entries. Changing one leaves every other byte as it was.

An entry is a list item with its indented continuation, or any other line that is not blank.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher

from swarm.core.checklists import active_section
from swarm.core.errors import Conflict, Refused
from swarm.core.text import valid
from swarm.tools.text_files import encoding

NOT_UTF8 = "%s is not UTF-8, so the model cannot read some of its characters. Save it as UTF-8."
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_MARKER = re.compile(r"[ \t]*(?:[-*+•]|\d{1,9}[.)])[ \t]+")


@dataclass(slots=True)
class Item:
    start: int
    end: int
    marker: str
    text: str

    def is_quoted_by(self, text: str) -> bool:
        return _comparable(text) in (_comparable(self.text), _comparable(self.marker + self.text))


class Notes:
    def __init__(self, content: bytes | None) -> None:
        content = content or b""
        self._bom, self._codec = encoding(content)
        # Bytes of a legacy encoding pass through unharmed.
        self._errors = "surrogateescape" if self._codec == "utf-8" else "surrogatepass"
        try:
            text = content[len(self._bom) :].decode(self._codec, self._errors)
        except UnicodeDecodeError as error:
            raise Refused(f"The file is not valid {self._codec} (byte {error.start}). Save it as UTF-8.") from None
        self.lines: list[str] = _LINE.findall(text)
        self.newline = found[0] if (found := re.search(r"\r\n|\r|\n", text)) else "\n"

    def __bytes__(self) -> bytes:
        return self._bom + "".join(self.lines).encode(self._codec, self._errors)

    @property
    def text(self) -> str:
        """For reading: valid, and with plain line ends."""
        return valid(re.sub(r"\r\n?", "\n", "".join(self.lines)))

    @property
    def is_garbled(self) -> bool:
        """Whether `text` lacks characters, which were saved in a legacy encoding."""
        return self._codec == "utf-8" and any(re.search("[\udc80-\udcff]", line) for line in self.lines)

    @property
    def items(self) -> list[Item]:
        items: list[Item] = []
        for number, line in enumerate(self.lines):
            if not line.strip():
                continue
            marker = _MARKER.match(line)
            if not marker and line[0] in " \t" and items and items[-1].marker and items[-1].end == number:
                items[-1].end += 1
                items[-1].text += " " + " ".join(valid(line).split())
            else:
                items.append(Item(number, number + 1, marker[0] if marker else "", plain(line)))
        return items

    def add(self, text: str, *, is_task: bool = False) -> None:
        """Append an entry in the style of the last list, unless it is there. A task goes where a heartbeat reads it."""
        within = active_section(self.lines) if is_task else slice(0, len(self.lines))
        items = [item for item in self.items if within.start <= item.start < within.stop]
        if not any(item.is_quoted_by(text) for item in items):
            marker = next((item.marker for item in reversed(items) if item.marker[:1].strip()), "- ")
            marker = re.sub(r"\d+", lambda number: str(int(number[0]) + 1), marker)
            end = items[-1].end if items and within.stop < len(self.lines) else within.stop
            self.splice(end, end, [_marked(marker, text)])

    def replace(self, item: Item, text: str) -> None:
        self.splice(item.start, item.end, [_marked(item.marker, text)])

    def remove(self, item: Item) -> None:
        self.splice(item.start, item.end, [])

    def rewrite(self, text: str) -> None:
        """Take on an edited `text`. Each line that reads as it did keeps its bytes."""
        before, after = [valid(line) for line in _bare(self)], _bare(Notes(valid(text).encode()))
        for kind, start, end, first, last in reversed(SequenceMatcher(None, before, after, False).get_opcodes()):
            if kind != "equal":
                self.splice(start, end, after[first:last])

    def find(self, quoted: str, seen: Container[str] = ()) -> Item:
        """The entry that is quoted whole. A part will do only for one that the caller has `seen` as it is now."""
        wanted, items = _comparable(quoted), self.items
        if whole := [item for item in items if item.is_quoted_by(quoted)]:
            return whole[0]
        holders = [item for item in items if wanted in _comparable(item.marker + item.text)]
        if len(holders) == 1 and holders[0].text in seen:
            return holders[0]
        why = "several entries hold that text" if holders[1:] else "no entry reads so now; it may have been changed"
        raise Conflict(f"Conflict: {why}. Quote one whole entry. The present text:\n{self.text or '(empty)'}")

    def splice(self, start: int, end: int, lines: list[str]) -> None:
        if lines and start and not self.lines[start - 1].endswith(("\r", "\n")):
            self.lines[start - 1] += self.newline
        self.lines[start:end] = [line + self.newline for line in lines]


def plain(text: str) -> str:
    """An entry on one line, without its list marker."""
    line = " ".join(valid(text).split())
    return line[marker.end() :] if (marker := _MARKER.match(line)) else line


def _unbulleted(text: str) -> str:
    """A leading number stays: it may be part of the fact, as in "3. März"."""
    line = " ".join(valid(text).split())
    return line if line[:1].isdigit() else plain(line)


def _marked(marker: str, text: str) -> str:
    line = _unbulleted(text)
    return marker + (line.removeprefix(f"{marker.strip()} ") if marker.strip()[:1].isdigit() else line)


def _comparable(text: str) -> str:
    """An accent may be typed as a character of its own, and a model quotes it composed."""
    return unicodedata.normalize("NFC", _unbulleted(text))


def diff(old: bytes | None, new: bytes | None) -> str:
    """The lines that went and the lines that came."""
    before, after = (Counter(filter(str.strip, Notes(content).text.split("\n"))) for content in (old, new))
    return "\n".join([*(f"-{line}" for line in before - after), *(f"+{line}" for line in after - before)])


def summary(name: str, old: bytes | None, new: bytes | None) -> str:
    """What the log shows of a change. A skill's other files need not be text."""
    if name.lower().endswith(".md"):
        with suppress(Refused):
            return diff(old, new)
    return "\n".join(f"{sign}{len(each):,} bytes" for sign, each in (("-", old), ("+", new)) if each is not None)


def merge(old: bytes | None, new: bytes | None, onto: bytes | None) -> bytes | None:
    """Make the change from `old` to `new` in `onto`, which also descends from `old`."""
    if onto == old:
        return new
    merged = Notes(onto)
    base, changed, present = (_bare(each) for each in (Notes(old), Notes(new), merged))
    blocks = SequenceMatcher(None, base, present, autojunk=False).get_matching_blocks()
    places = {block.a + offset: block.b + offset for block in blocks for offset in range(block.size)}
    for kind, start, end, first, last in reversed(SequenceMatcher(None, base, changed, autojunk=False).get_opcodes()):
        if kind == "equal":
            continue
        if lost := [base[number] for number in range(start, end) if number not in places]:
            raise Conflict(f"Conflict: this line has been changed since: {valid(lost[0])}")
        for number in reversed(range(start, end)):
            merged.splice(places[number], places[number] + 1, [])
        at = places[start] if start < end else max((places[n] + 1 for n in places if n < start), default=0)
        if changed[first:last] != _bare(merged)[at : at + last - first]:
            merged.splice(at, at, changed[first:last])
    return bytes(merged)


def _bare(notes: Notes) -> list[str]:
    return [line.rstrip("\r\n") for line in notes.lines]
