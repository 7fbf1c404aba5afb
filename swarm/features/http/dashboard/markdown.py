"""A model's Markdown as a tree, from which the page builds elements. It is read as the chat bridges read it.

A node is a text, or a `tag` with `children`. HTML stays text, an image becomes a link, and a link leads only to the web
or to mail.
"""

import re
from collections.abc import Sequence
from itertools import groupby

from markdown_it.tree import SyntaxTreeNode

from swarm.core.text import Json
from swarm.features.chat import markdown
from swarm.features.chat.styled import Styles

LONGEST = 200_000  # characters. A longer text is shown as it is

Node = Json | str

_BLOCKS = {"blockquote": "blockquote", "list_item": "li", "hr": "hr"}
_STYLES = {"bold": "strong", "italic": "em", "strike": "s", "code": "code", "link": "a"}
_ADDRESS = re.compile(r"""(\bhttps?://(?:[^\s<>"()]|\([^\s<>"()]{0,200}\)){1,1000}(?<![.,;:!?'*]))""")


def tree(text: str) -> list[Node]:
    parsed = markdown.parse(text) if len(text) <= LONGEST else None
    return [_block(each) for each in parsed.children] if parsed and parsed.children else [_node("p", [text])]


def _node(tag: str, children: Sequence[Node], **attributes: object) -> Json:
    return {"tag": tag, "children": children, **attributes}


def _block(node: SyntaxTreeNode) -> Json:
    match node.type:
        case "fence" | "code_block":
            return _node("pre", [markdown.code_block(node)[0]])
        case "table":
            return _table(node)
        case "heading":
            return _node(f"h{min(int(node.tag[1]) + 2, 6)}", _inline(node))  # below the page's own two levels
        case "paragraph":
            return _node("p", _inline(node))
        case "ordered_list":
            return _node("ol", [_block(each) for each in node.children], start=node.attrs.get("start", 1))
        case "bullet_list":
            return _node("ul", [_block(each) for each in node.children], sign=markdown.bullet(node))
    return _node(_BLOCKS[node.type], [_block(each) for each in node.children])


def _table(table: SyntaxTreeNode) -> Json:
    rows = [
        _node("tr", [_node("td" if index else "th", _inline(cell)) for cell in row.children])
        for index, row in enumerate(table.children)
    ]
    return _node("table", rows)


def _inline(node: SyntaxTreeNode) -> list[Node]:
    return _nested(list(markdown.inline(node, ())))


def _nested(spans: list[tuple[str, Styles]], *, finds_addresses: bool = True) -> list[Node]:
    nodes: list[Node] = []
    for outermost, group in groupby(spans, lambda span: span[1][:1]):
        inner = [(text, styles[1:]) for text, styles in group]
        if not outermost:
            text = "".join(text for text, _ in inner)
            nodes += _with_links(text) if finds_addresses else [text]
            continue
        kind, address = outermost[0]
        children = _nested(inner, finds_addresses=finds_addresses and kind not in ("link", "code"))
        nodes.append(_node(_STYLES[kind], children) | ({"href": address} if kind == "link" else {}))
    return nodes


def _with_links(text: str) -> list[Node]:
    parts = enumerate(_ADDRESS.split(text))
    return [_node("a", [part], href=part) if index % 2 else part for index, part in parts if part]
