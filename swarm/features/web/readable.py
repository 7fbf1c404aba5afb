"""HTML as plain text, with its headings, lists, tables and links."""

import re
from html.parser import HTMLParser
from urllib.parse import urljoin

_UNSEEN = {"script", "style", "template", "svg", "nav", "select", "iframe"}
_PARAGRAPHS = {"p", "pre", "blockquote", "table", "ul", "ol", "dl", "section", "article", "title", "hr"}
_HEADINGS = {f"h{level}": f"\n\n{'#' * level} " for level in range(1, 7)}
_LINES = {"div", "br", "tr", "dt", "dd", "header", "footer", "main", "aside", "figure", "form", "summary"}


def readable(html: str, base: str = "") -> str:
    reader = _Reader(base)
    html = re.sub(r"&#[0-9]{100,};?", "\ufffd", html)  # the parser would raise at a number of thousands of digits
    # Never closed: that takes quadratic time on unfinished tags. The final tag flushes the text before it.
    reader.feed(html.replace("<![", "<!-[") + "<p>")  # the parser would raise at an unknown `<![section`
    lines = (line.rstrip() for line in "".join(reader.parts).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


class _Reader(HTMLParser):
    def __init__(self, base: str) -> None:
        super().__init__()
        self.parts = ["\n"]
        self._base = base
        self._unseen = dict.fromkeys(_UNSEEN, 0)
        self._verbatim = False
        self._link = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _UNSEEN:
            self._unseen[tag] += 1
        elif tag in _HEADINGS:
            self._add(_HEADINGS[tag])
        elif tag == "li":
            self._break(tag)
            self._add("- ")
        elif tag in ("td", "th"):
            self._add("" if self.parts[-1].endswith("\n") else " | ")
        elif tag == "a":
            self._link = self._target(dict(attrs).get("href") or "")
        elif tag == "img":
            self.handle_data(dict(attrs).get("alt") or "")
        else:
            self._verbatim |= tag == "pre"
            self._break(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag in _UNSEEN:
            self._unseen[tag] = max(0, self._unseen[tag] - 1)
        elif tag == "a":
            self._add(self._link and f" <{self._link}>")
            self._link = ""
        else:
            self._verbatim &= tag != "pre"
            self._break(tag)

    def handle_data(self, data: str) -> None:
        if not self._verbatim:
            data = re.sub(r"\s+", " ", data)
            data = data.lstrip() if self.parts[-1].endswith((" ", "\n")) else data
        self._add(data)

    def _add(self, text: str) -> None:
        if text and not any(self._unseen.values()):
            self.parts.append(text)

    def _break(self, tag: str) -> None:
        if tag in _PARAGRAPHS or tag in _HEADINGS:
            self._add("\n\n")
        elif (tag in _LINES or tag == "li") and not self.parts[-1].endswith("\n"):
            self._add("\n")

    def _target(self, href: str) -> str:
        try:
            url = urljoin(self._base, href.strip())
        except ValueError:
            return ""
        return url if href[:1] not in ("", "#") and url.startswith(("http://", "https://")) else ""
