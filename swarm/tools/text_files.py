"""A file's bytes as text. This also runs on SSH hosts: Python 3.8's standard library only."""

from __future__ import annotations

import codecs
import io

# An edit must write back the very byte order that it read, which the codecs that take a mark do not.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_ANY_MARK = tuple(mark for mark, _ in _MARKS)
_SAMPLE = 8192


def encoding(data: bytes, unmarked: str = "utf-8") -> tuple[bytes, str]:
    """The byte order mark, if there is one, and the codec for what follows it."""
    return next(each for each in _MARKS if data.startswith(each[0])) if data.startswith(_ANY_MARK) else (b"", unmarked)


def decoded(data: bytes, unmarked: str = "utf-8") -> str | None:
    """With U+FFFD for what cannot be read. `None` if it is not text."""
    mark, codec = encoding(data, unmarked)
    if data.startswith(b"%PDF-") or "\0" in data[len(mark) : _SAMPLE].decode(codec, "replace"):
        return None
    return data[len(mark) :].decode(codec, "replace")


def is_garbled(text: str, data: bytes, unmarked: str = "utf-8") -> bool:
    """Whether decoding put a U+FFFD in `text`."""
    if "\ufffd" in text:
        try:
            data.decode(encoding(data, unmarked)[1])
        except UnicodeError:
            return True
    return False


def lines_of(text: str) -> list[str]:
    """As editors count them: `splitlines` would also break at a form feed."""
    return io.StringIO(text, newline="").readlines()


def chosen_lines(text: str, start: int, end: int | None, numbered: bool) -> str:
    """Raises `ValueError` if the range is empty."""
    if start == 1 and end is None and not numbered:
        return text
    lines = lines_of(text)
    if not (chosen := lines[start - 1 : end]):
        raise ValueError(f"that range is empty, as it has {len(lines)} lines")
    return "".join([f"{number}\t{line}" for number, line in enumerate(chosen, start)] if numbered else chosen)
