"""Text with its styles held apart from it, so that it can be cut anywhere and no character passes for markup."""

import html
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple, Self

Kind = Literal["bold", "italic", "strike", "code", "pre", "link", "quote"]

_LONGEST_PART = 32_768  # characters; no platform takes more
_TAGS = {"bold": "b", "italic": "i", "strike": "s", "code": "code", "quote": "blockquote"}


class Style(NamedTuple):
    kind: Kind
    detail: str = ""  # a link's address, or a code block's language


Styles = tuple[Style, ...]  # the outermost first
Escape = Callable[[str], str]
Wrap = Callable[[Style, str], str]


@dataclass(frozen=True, slots=True)
class Styled:
    text: str = ""
    styles: tuple[Styles, ...] = ()  # one for each character

    @classmethod
    def of(cls, text: str, *styles: Style) -> Self:
        return cls(text, (styles,) * len(text))

    def __add__(self, other: "Styled") -> "Styled":
        return Styled(self.text + other.text, self.styles + other.styles)

    def __getitem__(self, where: slice) -> "Styled":
        return Styled(self.text[where], self.styles[where])

    def __len__(self) -> int:
        return len(self.text)

    def spans(self) -> Iterator[tuple[str, Styles]]:
        """Runs of text that have the same styles."""
        start = 0
        for styles, run in groupby(self.styles):
            end = start + len(list(run))
            yield self.text[start:end], styles
            start = end

    def render(self, escape: Escape, wrap: Wrap, escape_code: Escape | None = None) -> str:
        """In some markup, in which every style that opens is closed."""

        def level(spans: list[tuple[str, Styles]], depth: int) -> Iterator[str]:
            for style, group in groupby(spans, key=lambda span: span[1][depth : depth + 1]):
                if style:
                    yield wrap(style[0], "".join(level(list(group), depth + 1)))
                else:
                    yield from (((escape_code or escape) if _is_code(of) else escape)(text) for text, of in group)

        return "".join(level(list(self.spans()), 0))

    @property
    def plain(self) -> str:
        """Without markup, and with the addresses of links spelt out."""
        return self.render(str, _spell_link)

    def stripped(self) -> "Styled":
        """Without blank lines around it. The first line keeps its indent."""
        blank = len(self.text) - len(self.text.lstrip())
        return self[self.text.rfind("\n", 0, blank) + 1 : len(self.text.rstrip())]


def escape_html(text: str) -> str:
    return html.escape(text, quote=False)


def wrap_html(style: Style, inner: str) -> str:
    if style.kind == "link":
        return f'<a href="{html.escape(style.detail)}">{inner}</a>'
    if style.kind == "pre":
        language = f' class="language-{style.detail}"' if style.detail else ""
        return f"<pre><code{language}>{inner}</code></pre>"
    return f"<{_TAGS[style.kind]}>{inner}</{_TAGS[style.kind]}>"


def as_html(text: Styled) -> str:
    return text.render(lambda words: escape_html(words).replace("\n", "<br>"), wrap_html, escape_html)


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def split(whole: Styled, fits: Callable[[Styled], bool]) -> Iterator[Styled]:
    """Parts that fit. A code block is cut only if no part can hold it, and then between its lines."""
    while whole := whole.stripped():
        room = _room(whole, fits)
        cut = room if room == len(whole) else _best_cut(whole, room, fits)
        if part := whole[:cut].stripped():
            yield part
        whole = whole[cut:]


def _room(whole: Styled, fits: Callable[[Styled], bool]) -> int:
    if len(whole) <= _LONGEST_PART and fits(whole):
        return len(whole)
    sizes = range(1, min(len(whole), _LONGEST_PART) + 1)
    return max(1, bisect_left(sizes, True, key=lambda size: not fits(whole[:size])))


def _best_cut(whole: Styled, room: int, fits: Callable[[Styled], bool]) -> int:
    start = 0
    for text, styles in whole[: room + _LONGEST_PART].spans():
        if start + len(text) > room:
            if start and _is_code(styles) and fits(Styled.of(text, *styles)):
                return start
            break
        start += len(text)
    for gap, earliest in (("\n\n", room // 2), ("\n", room // 4), (" ", room // 2)):
        if (found := whole.text.rfind(gap, earliest, room)) > 0:
            return found + len(gap)
    return next((cut for cut in range(room, room // 2, -1) if not _is_joined(*whole.text[cut - 1 : cut + 1])), room)


def _is_joined(before: str, after: str) -> bool:
    """Whether two characters are drawn as one: a letter and its accent, or the pieces of an emoji."""
    return "\u200d" in (before, after) or unicodedata.category(after) in ("Mn", "Mc", "Me", "Sk")


def _is_code(styles: Styles) -> bool:
    return bool(styles) and styles[-1].kind in ("code", "pre")


def _spell_link(style: Style, inner: str) -> str:
    is_hidden = style.kind == "link" and inner != style.detail.removeprefix("mailto:")
    return f"{inner} ({style.detail})" if is_hidden else inner
