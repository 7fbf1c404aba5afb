"""Making text from anywhere valid and bounded."""

import codecs
import json
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import quote

Json = dict[str, Any]

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def encoding_of(data: bytes) -> str:
    """The codec that reads a file as editors save it: UTF-8 unless a byte order mark says otherwise."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"


def as_text(data: bytes) -> str | None:
    """A file's text, or `None` if it is binary or in a legacy encoding."""
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text


def valid(text: str) -> str:
    """Replace what JSON and the databases cannot hold: lone surrogates and NUL."""
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", "\ufffd")


def harmless(text: str) -> str:
    """Replace the control characters that a terminal would act on."""
    return _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n"))


def clip(text: str, limit: int, setting: str, keep_start: bool = False) -> str:
    """Keep the head and tail of a long text, or only its head, with a mark that names the limit's setting."""
    if len(text) <= limit:
        return text
    ending = 0 if keep_start else limit // 2
    head, tail = text[: limit - ending], text[len(text) - ending :]
    if keep_start and (line_end := text.rfind("\n", limit * 9 // 10, limit + 1)) > 0:  # half a row misleads
        head = text[:line_end]
    return f"{head}\n[{len(text) - len(head) - ending} characters cut: {setting} is {limit}]\n{tail}"


def excerpt(text: str, limit: int = 100) -> str:
    """The start of a text, on one line."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def estimate_tokens(size: int) -> int:
    """Tokens in `size` bytes of JSON-encoded text, before any provider has counted them."""
    return size // 4 + 1


class Masker:
    """Hides known secrets in text, also as JSON or a URL spells them. Masking again changes nothing."""

    SHORTEST = 6  # anything shorter would match ordinary words
    MARK = "[secret]"

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._spellings: frozenset[str] = frozenset()
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        long_enough = {each.strip() for each in secrets if len(each.strip()) >= self.SHORTEST}
        self._spellings = self._spellings | {spelling for each in long_enough for spelling in spellings(each)}

    def __call__(self, text: str) -> str:
        if not (found := [each for each in self._spellings if each in text]):
            return text
        return re.sub("|".join(map(re.escape, sorted([*found, self.MARK], key=len, reverse=True))), self.MARK, text)


def spellings(secret: str) -> list[str]:
    escaped = [json.dumps(secret, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)]
    return [secret, *escaped, quote(secret, safe="", errors="replace")]


def fits(pattern: str, text: str) -> bool:
    """`*` stands for any text, and nothing else is special."""
    return fnmatchcase(text, re.sub(r"[\[?]", r"[\g<0>]", pattern))
