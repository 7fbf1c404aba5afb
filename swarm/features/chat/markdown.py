"""Reading a model's Markdown. What chat platforms lack becomes what they have, and HTML stays text."""

import re
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node

from swarm.features.chat.styled import Kind, Style, Styled, Styles

_DEEPEST = 40
_PARSER = MarkdownIt("commonmark", {"html": False, "maxNesting": _DEEPEST}).enable(["strikethrough", "table"])
_EMPHASIS: dict[str, Kind] = {"strong": "bold", "em": "italic", "s": "strike"}
_LINKABLE = re.compile(r"(https?://|mailto:)\S{1,1000}", re.IGNORECASE)  # other schemes can mention a user
_LANGUAGE = re.compile(r"[A-Za-z0-9+#-]{1,30}")

Spans = Iterator[tuple[str, Styles]]


def read(markdown: str) -> Styled:
    tokens = _PARSER.parse(markdown)
    # The parser drops what lies deeper than its limit.
    if any(each.level >= _DEEPEST - 1 for token in tokens for each in (token, *(token.children or ()))):
        return Styled.of(markdown)
    spans = list(_blocks(Node(tokens).children, (), ""))
    styled = Styled("".join(text for text, _ in spans), tuple(styles for text, styles in spans for _ in text))
    return styled if styled.text.strip() else Styled.of(markdown)


def _blocks(nodes: Sequence[Node], styles: Styles, indent: str, gap: str = "\n\n") -> Spans:
    for index, node in enumerate(nodes):
        if index:
            yield gap + ("" if node.type in ("fence", "code_block", "table") else indent), styles
        yield from _block(node, styles, indent)


def _block(node: Node, styles: Styles, indent: str) -> Spans:
    match node.type:
        case "fence" | "code_block":
            language = _LANGUAGE.fullmatch(node.info.strip().partition(" ")[0])
            yield node.content.removesuffix("\n"), (Style("pre", language[0] if language else ""),)
        case "table":
            yield _table(node), (Style("pre"),)
        case "heading":
            yield from _inline(node, _with(styles, Style("bold")))
        case "blockquote":
            yield from _blocks(node.children, _with(styles, Style("quote")), indent)
        case "bullet_list" | "ordered_list":
            for index, item in enumerate(node.children):
                bullet = f"{item.info}. " if node.type == "ordered_list" else "• "
                yield f"\n{indent}" * bool(index) + bullet, styles
                yield from _blocks(item.children, styles, indent + "    ", "\n")
        case "hr":
            yield "———", styles
        case _:
            yield from _inline(node, styles)


def _inline(node: Node, styles: Styles) -> Spans:
    match node.type:
        case "text":
            yield node.content, styles
        case "softbreak" | "hardbreak":
            yield "\n", styles
        case "code_inline" if any(style.kind == "link" for style in styles):
            yield node.content, styles
        case "code_inline":
            yield node.content, (*(style for style in styles if style.kind == "quote"), Style("code"))
        case "link" | "image":
            yield from _link(node, styles)
        case kind:
            inner = _with(styles, Style(_EMPHASIS[kind])) if kind in _EMPHASIS else styles
            for child in node.children:
                yield from _inline(child, inner)


def _link(node: Node, styles: Styles) -> Spans:
    address = str(node.attrs.get("href") or node.attrs.get("src") or "")
    linkable = _LINKABLE.fullmatch(address)
    inner = _with(styles, Style("link", address)) if linkable else styles
    label = [span for child in node.children for span in _inline(child, inner)]
    yield from label or [(address, inner)]
    if label and address and not linkable and node.markup != "autolink":
        yield f" ({address})", styles


def _table(table: Node) -> str:
    rows = [[_plain(cell) for cell in row.children] for section in table.children for row in section.children]
    widths = [min(40, max(map(len, column))) for column in zip(*rows, strict=True)]
    return "\n".join(" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _plain(node: Node) -> str:
    return "".join(Styled.of(text, *styles).plain for text, styles in _inline(node, ()))


def _with(styles: Styles, style: Style) -> Styles:
    return styles if any(each.kind == style.kind for each in styles) else (*styles, style)
