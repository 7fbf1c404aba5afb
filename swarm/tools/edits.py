"""Changing a text, and explaining why that failed. This also runs on SSH hosts: Python 3.8's standard library only."""

from __future__ import annotations

import re
import unicodedata
from difflib import SequenceMatcher
from itertools import chain, islice, repeat

from swarm.tools.confinement import Refusal
from swarm.tools.text_files import lines_of

_LINE_END = re.compile(r"\r\n|\r(?!\n)|\n")
_LINES_COMPARED = 200_000
_CHARS_COMPARED = 1500
_LINES_SHOWN = 12
_WIDTH = 300
_NAMES = {" ": "a space", "\t": "a tab", "\n": "a line break"}


def appended(text: str, new: str) -> str:
    """An addition starts on a line of its own."""
    if text and not (text.endswith(("\r", "\n")) or new.startswith(("\r", "\n"))):
        new = f"\n{new}"
    return text + (new if "\r" in new else new.replace("\n", _line_end_near(text, len(text))))


def replaced(path: str, text: str, old: str, new: str, everywhere: bool, most: int) -> tuple[str, int]:
    """The new text, and the number of places. Line ends follow the file's, unless a carriage return is spelled out."""
    is_exact = "\r" in old + new and old in text
    pattern = re.compile(re.escape(old) if is_exact else f"(?:{_LINE_END.pattern})".join(map(re.escape, _split(old))))
    if not (count := sum(1 for _ in pattern.finditer(text))):
        raise Refusal(f"`old` occurs 0 times in {path}, so nothing changed. {_advice(text, old)}")
    if count > 1 and not everywhere:
        lines = dict.fromkeys(str(text.count("\n", 0, each.start()) + 1) for each in islice(pattern.finditer(text), 5))
        raise Refusal(
            f"`old` occurs {count} times in {path} (first at line {', '.join(lines)}), so nothing changed. "
            "Call again with a longer `old`, or with replace_all to change them all."
        )
    if count > 1 and len(text) + count * (len(new) - len(old)) > most:
        raise Refusal(f"That would make {path} larger than files.max_bytes ({most:,}), so nothing changed.")
    *lines_before, last = [new] if is_exact else _split(new)

    def replacement(found: re.Match[str]) -> str:
        if not lines_before:
            return last
        ends = _LINE_END.findall(found[0]) or [_line_end_near(text, found.end())]
        return "".join(map(str.__add__, lines_before, chain(ends, repeat(ends[-1])))) + last

    return pattern.subn(replacement, text)


def _split(text: str) -> list[str]:
    return _LINE_END.split(text)


def _line_end_near(text: str, place: int) -> str:
    """That of the line at `place`, or else of the line before it."""
    reach = 10_000  # so that many places in one endless line take no quadratic time
    if following := _LINE_END.search(text, place, place + reach):
        return "\r\n" if text.startswith("\r\n", following.start()) else following[0]
    return str(["\n", *_LINE_END.findall(text, max(0, place - reach), place)][-1])


def _advice(text: str, old: str) -> str:
    lines = [line.rstrip("\r\n") for line in lines_of(text)[:_LINES_COMPARED]]
    wanted = _split(old.strip("\r\n"))
    if (start := _nearest(lines, wanted)) is None:
        return "Nothing in it comes close. Call again with text from it as `old`, or an empty `old` to add to its end."
    near = [_part_like(line, like) for line, like in zip(lines[start:], wanted)]  # noqa: B905
    index, difference = _first_difference(near, wanted)
    first = max(0, index - _LINES_SHOWN // 2)
    shown = [f"{start + 1 + n}\t{line[:_WIDTH]}" for n, line in enumerate(near) if first <= n < first + _LINES_SHOWN]
    advice = f"In line {start + 1 + index}, {difference}. Call again with the file's own text, without line numbers."
    return "\n".join(["The nearest text is:", *shown, advice]).encode(errors="replace").decode()


def _nearest(lines: list[str], wanted: list[str]) -> int | None:
    """Where the likest lines begin: shared words pick a few places, and a closer look picks among those."""
    if len(wanted) == 1 and (loose := _loosely(wanted[0])):
        for number, line in enumerate(lines):
            if loose in _loosely(line):
                return number
    anchors = sorted(range(len(wanted)), key=lambda index: -len(wanted[index].strip()))[:3]
    words = [(index, _words(wanted[index])) for index in anchors]
    scores: dict[int, float] = {}
    for number, line in enumerate(lines):
        own = _words(line)
        for index, theirs in words:
            if shared := len(own & theirs):
                start = max(0, number - index)
                scores[start] = scores.get(start, 0) + shared + shared / len(own)
    starts = sorted(scores, key=lambda start: -scores[start])[:8] or range(min(len(lines), 50))

    def likeness(start: int) -> float:
        pairs = zip(lines[start : start + _LINES_SHOWN], wanted)  # noqa: B905
        ratios = [
            SequenceMatcher(None, _loosely(_part_like(a, b)[:_WIDTH]), _loosely(b[:_WIDTH])).ratio() for a, b in pairs
        ]
        return sum(ratios) / min(len(wanted), _LINES_SHOWN)

    best = max(starts, key=likeness, default=None)
    return best if best is not None and (scores or likeness(best) > 0.5) else None


def _words(line: str) -> set[str]:
    return set(re.findall(r"\w+", line[:100_000].casefold()))


def _loosely(line: str) -> str:
    return "".join(line[:100_000].casefold().split())


def _part_like(line: str, wanted: str) -> str:
    """Of a long line, the part around the longest word that both have."""
    if len(line) <= max(_WIDTH, 2 * len(wanted)):
        return line
    words = sorted(re.findall(r"\w+", wanted[:_WIDTH]), key=len, reverse=True)
    start = next((line.find(word) - wanted.find(word) for word in words if word in line), 0)
    return line[max(0, start - 40) : max(0, start) + len(wanted) + 40]


def _first_difference(near: list[str], wanted: list[str]) -> tuple[int, str]:
    """`old` may begin and end in the middle of a line."""
    for index, (theirs, ours) in enumerate(zip(near, wanted)):  # noqa: B905
        is_first, is_last = index == 0, index == len(wanted) - 1
        if theirs == ours:
            continue
        if is_first and (words := ours[:_CHARS_COMPARED].split()) and not ours[0].isspace():
            same_words = re.search(r"\s*".join(map(re.escape, words)), theirs, re.IGNORECASE)
            theirs = theirs[same_words.start() :] if same_words else theirs
        matcher = SequenceMatcher(None, theirs[:_CHARS_COMPARED], ours[:_CHARS_COMPARED], autojunk=False)
        for kind, a, b, c, d in matcher.get_opcodes():
            is_margin = kind == "delete" and ((is_first and c == 0) or (is_last and c == len(ours)))
            if kind != "equal" and not is_margin:
                return index, f"the file has {_named(theirs[a:b])} where `old` has {_named(ours[c:d])}"
    return len(near) - 1, "the file differs from `old` at the line's start or end"


def _named(text: str) -> str:
    """What cannot be told apart on a screen is named."""
    if not text:
        return "nothing"
    if len(set(text)) > 1 or (text.isascii() and text[0] not in _NAMES):
        return repr(text[:60])
    name = _NAMES.get(text[0]) or f"U+{ord(text[0]):04X} ({unicodedata.name(text[0], 'unnamed').lower()})"
    return name if len(text) == 1 else f"{name} {len(text)} times"
