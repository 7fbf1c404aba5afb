"""Reading a model's Markdown. What chat platforms lack becomes what they have, and HTML stays text."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from markdown_it.tree import SyntaxTreeNode as Node

from swarm.features.chat.dialect import DEEPEST, PARSER
from swarm.features.chat.styled import Kind, Style, Styled, Styles

_EMPHASIS: dict[str, Kind] = {"strong": "bold", "em": "italic", "s": "strike"}
_LINKABLE = re.compile(r"(https?://|mailto:)\S{1,1000}", re.IGNORECASE)  # other schemes can mention a user
_LANGUAGE = re.compile(r"[A-Za-z0-9+#-]{1,30}")
_NOT_EMPHASIS = re.compile(r"__\w+__|\*\*/.*/\*\*", re.ASCII)  # `__init__`, `**/build/**`

Spans = Iterator[tuple[str, Styles]]


def parse(markdown: str) -> Node | None:
    """`None` if it is nested so deeply that the parser drops some of it."""
    tokens = PARSER.parse(markdown)
    is_whole = all(each.level < DEEPEST - 1 for token in tokens for each in (token, *(token.children or ())))
    return Node(tokens) if is_whole else None


def read(markdown: str) -> Styled:
    if (parsed := parse(markdown)) is None:
        return Styled.of(markdown)
    spans = list(_blocks(parsed.children, (), ""))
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
            yield code_block(node)
        case "table":
            yield _table(node), (Style("pre"),)
        case "heading":
            yield from inline(node, _with(styles, Style("bold")))
        case "blockquote":
            yield from _blocks(node.children, _with(styles, Style("quote")), indent)
        case "bullet_list" | "ordered_list":
            for index, item in enumerate(node.children):
                yield f"\n{indent}" * bool(index) + f"{item.info}{bullet(node)} ", styles
                yield from _blocks(item.children, styles, indent + "    ", "\n")
        case "hr":
            yield "———", styles
        case _:
            yield from inline(node, styles)


def code_block(node: Node) -> tuple[str, Styles]:
    """What follows the opening fence is shown too, unless it only names the code's language."""
    info, code = node.info.strip(), node.content.removesuffix("\n")
    if code.strip() and _LANGUAGE.fullmatch(info):
        return code, (Style("pre", info),)
    return "\n".join(filter(None, (info, code))), (Style("pre"),)


def bullet(items: Node) -> str:
    """Where `+` and `-` meet, they are pros and cons, or a diff."""
    near = (items.previous_sibling, items, items.next_sibling)
    is_signed = any(each and each.type == "bullet_list" and each.markup == "+" for each in near)
    return items.markup if is_signed or items.type == "ordered_list" else "•"


def inline(node: Node, styles: Styles) -> Spans:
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
        case "strong" if _NOT_EMPHASIS.fullmatch(written := f"{node.markup}{_only_text(node)}{node.markup}"):
            yield written, styles
        case kind:
            inner = _with(styles, Style(_EMPHASIS[kind])) if kind in _EMPHASIS else styles
            for child in node.children:
                yield from inline(child, inner)


def _only_text(node: Node) -> str:
    is_plain = all(child.type == "text" for child in node.children)
    return "".join(child.content for child in node.children) if is_plain else ""


def _link(node: Node, styles: Styles) -> Spans:
    address, title = str(node.attrs.get("href") or node.attrs.get("src") or ""), node.attrs.get("title")
    linkable = _LINKABLE.fullmatch(address)
    inner = _with(styles, Style("link", address)) if linkable else styles
    label = [span for child in node.children for span in inline(child, inner)]
    target = PARSER.normalizeLinkText(address) + (f' "{title}"' if title else "")
    if linkable:
        yield from label or [(address, inner)]
        yield f" ({title})" if title else "", styles
    elif node.markup == "autolink":  # `<std::string>`
        yield from [("<", styles), *label, (">", styles)]
    elif label and re.search(r"[:/]", address):
        yield from [*label, (f" ({target})", styles)]
    else:  # `handlers[name](event)`
        yield from [("![" if node.type == "image" else "[", styles), *label, (f"]({target})", styles)]


def _table(table: Node) -> str:
    rows = [[_plain(cell) for cell in row.children] for row in table.children]
    widths = [min(40, max(map(len, column))) for column in zip_longest(*rows, fillvalue="")]
    return "\n".join(" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _plain(node: Node) -> str:
    return "".join(Styled.of(text, *styles).plain for text, styles in inline(node, ()))


def _with(styles: Styles, style: Style) -> Styles:
    return styles if any(each.kind == style.kind for each in styles) else (*styles, style)
