"""Web pages as text. resiliparse parses them as a browser does, finds the main content, and lays out the text."""

import re
from collections import Counter
from typing import Any

from swarm.tools.parsing.markup import LINK, PADDING, address_of, annotate, select, text_of, texts_in, without_marks

_LITTLE_TEXT = 200
_REST = "[The rest of the page]"
NEEDS_BROWSER = "is filled by scripts, which web_fetch does not run. It needs a browser"


def read(html: str, url: str, room: int) -> tuple[str, bool]:
    """The title, the main content and then all else; and whether only scripts could give the page any text.

    Addresses stand beside their links if the main content then still fits in `room`, or else in a list at the end.
    """
    from resiliparse.parse.html import HTMLTree

    tree: Any = HTMLTree.parse(without_marks(html))
    title, has_scripts = " ".join((tree.title or "").split()), _has_scripts(tree)
    without_scripts = " ".join(each.text for each in select(tree.document, "noscript"))
    others = _other_pages(tree, url := _base(tree, url))
    addresses = annotate(tree, url)
    whole, main = text_of(tree), _main_content(tree)
    if len(whole) < _LITTLE_TEXT and len(without_scripts) > _LITTLE_TEXT:  # as forums do, for those who run none
        main, whole = "", text_of(tree, noscript=True)
    main, rest = (main, _without(whole, main)) if main else (whole, "")
    if has_scripts and not (whole or others):
        return title, True
    note = f"[There is little text here. Perhaps the page {NEEDS_BROWSER}.]"
    parts = [title, main, note * (has_scripts and len(LINK.sub("", main)) < _LITTLE_TEXT), *others]
    text = "\n\n".join(filter(None, [*parts, rest and f"{_REST}\n{rest}"]))
    inline = len(_beside(main, addresses)) + len(title) < room
    return _beside(text, addresses) if inline else _listed(text, addresses), False


def whole_text(html: str) -> str:
    """Of a document, where all is content."""
    from resiliparse.parse.html import HTMLTree

    addresses = annotate(tree := HTMLTree.parse(without_marks(html)), "", arranges=False)
    return _beside(text_of(tree), addresses)


def _main_content(tree: Any) -> str:
    """resiliparse takes a lone € or minus sign for an icon, and a short list near the top of the tree for a menu."""
    if tree.body is None:
        return ""
    for node in texts_in(tree.body):
        if len(node.text.strip()) == 1:
            node.text = node.text.replace(node.text.strip(), node.text.strip() + PADDING)
    for items in select(tree.body, "ul:not(:has(a))"):
        for _ in range(3):
            items.before(wrapper := tree.create_element("div"))
            wrapper.append(items)
    return text_of(tree, main_content=True)


def _without(whole: str, main: str) -> str:
    shown, rest = Counter(line.strip() for line in main.split("\n")), []
    for line in filter(None, map(str.strip, whole.split("\n"))):
        shown[line] -= 1
        if shown[line] < 0:
            rest.append(line)
    return "\n".join(rest)


def _beside(text: str, addresses: list[str]) -> str:
    return LINK.sub(lambda link: f" <{addresses[int(link[1])]}>", text)


def _listed(text: str, addresses: list[str]) -> str:
    numbers: dict[str, int] = {}
    text = LINK.sub(lambda link: f" [L{numbers.setdefault(addresses[int(link[1])], len(numbers) + 1)}]", text)
    listing = "".join(f"\n[L{number}] {address}" for address, number in numbers.items())
    return f"[Links are numbered, and their addresses are at the end.]\n{text}\n{listing}" if numbers else text


def _has_scripts(tree: Any) -> bool:
    return any("json" not in each.getattr("type", "") for each in select(tree.document, "script"))


def _base(tree: Any, url: str) -> str:
    base = tree.document.query_selector("base[href]")
    return url if base is None else address_of(url, base["href"]) or url


def _other_pages(tree: Any, base: str) -> list[str]:
    """What a browser would go on to load."""
    refreshes = (each["content"] for each in select(tree.document, 'meta[http-equiv="refresh" i][content]'))
    targets = [found[1] for each in refreshes if (found := re.search(r"""url\s*=\s*['"]?([^'"]+)""", each, re.I))]
    frames = [each["src"] for each in select(tree.document, "frame[src], iframe[src]")]
    lines = [("The page leads on to", each) for each in targets] + [("A frame shows", each) for each in frames[:5]]
    return [f"[{words} {address}]" for words, href in lines if (address := address_of(base, href))]
