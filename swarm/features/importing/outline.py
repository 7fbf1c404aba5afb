"""Markdown notes as a tree, in which an entry stays under what gives it its meaning.

That is a heading, a line that leads into a list, the head of a table, or the item that a list is nested in.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from swarm.features.memory.notes import plain

_PARAGRAPH, _ITEM = 7, 8  # ranks, below those of the six kinds of heading. An item's grows with its indentation
_HEADING = re.compile(r"(#{1,6})\s")
_MARKER = re.compile(r"\s*(?:[-*+•]|\d{1,9}[.)])(?:\s|$)")
_LEAD_IN = re.compile(r".*[:：][*_]*|(\*\*|__).*\1|<!--.*")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_TABLE_RULE = re.compile(r"\|[-:| ]+")
_FENCES = ("```", "~~~")


@dataclass(eq=False)
class Node:
    lines: list[str] = field(default_factory=list)  # as written, with the blank ones before it
    rank: int = 0
    leads: bool = True  # whether what follows with a higher rank belongs to it
    children: list["Node"] = field(default_factory=list)

    @property
    def key(self) -> str:
        """The same for any spacing, list marker and level of heading."""
        return plain(" ".join(self.lines)).lstrip("# ")

    @property
    def is_code(self) -> bool:
        return self.key.startswith(_FENCES)

    @property
    def size(self) -> int:
        return sum(len(line.rstrip("\r\n")) + 1 for line in self.lines)

    def written(self) -> list[str]:
        """Its lines, and those of all that is under it."""
        return [*self.lines, *(line for child in self.children for line in child.written())]

    def branches(self) -> Iterator["Branch"]:
        """Each node under this one, in the order of the text."""
        for child in self.children:
            yield (child,)
            yield from ((child, *rest) for rest in child.branches())

    def entries(self) -> list["Branch"]:
        return [branch for branch in self.branches() if not branch[-1].children]

    def graft(self, branch: "Branch") -> None:
        """Add another tree's entry, with what this one lacks of its headings."""
        parent = self
        for node in branch:
            if not (own := next((each for each in parent.children if each.key == node.key), None)):
                own, siblings = Node(node.lines, node.rank, node.leads), parent.children
                # After a heading among its siblings, it would read as part of that section.
                sections = (place for place, each in enumerate(siblings) if each.leads and each.rank < node.rank)
                siblings.insert(next(sections, len(siblings)), own)
            parent = own


Branch = tuple[Node, ...]
"""A node, after those that it stands under."""


def keys_of(branch: Branch) -> tuple[str, ...]:
    return tuple(node.key for node in branch)


def text_of(nodes: Iterable[Node]) -> str:
    return "\n".join(line.rstrip("\r\n") for node in nodes for line in node.lines).strip("\n")


def parse(lines: Iterable[str]) -> Node:
    """Blank lines at the end are dropped, and no other."""
    open_nodes = [Node()]
    for node in _nodes(lines):
        while open_nodes[-1].rank >= node.rank:
            open_nodes.pop()
        open_nodes[-1].children.append(node)
        open_nodes += [node] * node.leads
    return open_nodes[0]


def _nodes(lines: Iterable[str]) -> list[Node]:
    nodes: list[Node] = []
    blank: list[str] = []
    closing = ""  # what ends the code or comment that is open
    for line in lines:
        text, last = line.strip(), nodes[-1] if nodes and not blank else None
        if closing:
            nodes[-1].lines.append(line)
            closing *= closing not in text
        elif not text:
            blank.append(line)
        elif last and last.rank == _PARAGRAPH and _UNDERLINE.fullmatch(text):
            last.lines.append(line)
            last.rank, last.leads = 1 if "=" in text else 2, True
        elif last and "|" in last.lines[-1] and _TABLE_RULE.fullmatch(text):
            last.lines.append(line)
            last.rank, last.leads = _PARAGRAPH, True
        elif last and _continues(last, line):
            last.lines.append(line)
            last.leads |= text.endswith(":")
        else:
            nodes.append(Node([*blank, line], *_rank_of(line)))
            blank = []
            if text.startswith(_FENCES) and text[:3] not in text.lstrip(text[0]):
                closing = text[:3]
            elif text.startswith("<!--") and "-->" not in text:
                closing = "-->"
    return nodes


def _continues(node: Node, line: str) -> bool:
    """Notes often have one fact a line. So only an indented line, or the rest of a sentence, belongs to the last."""
    if node.rank < _PARAGRAPH or _MARKER.match(line) or line.lstrip().startswith(_FENCES):
        return False
    is_unfinished = not node.lines[-1].rstrip().endswith((".", "!", "?", ":", *_FENCES))
    return line[0] in " \t" or (is_unfinished and line[0].islower() and not re.match(r"[\w -]{1,30}:", line))


def _rank_of(line: str) -> tuple[int, bool]:
    """Also whether it leads."""
    indent = len(wide := line.expandtabs(4)) - len(wide.lstrip())
    if heading := _HEADING.match(line):
        return len(heading[1]), True
    if (is_item := bool(_MARKER.match(line))) or indent or line.startswith(("|", *_FENCES)):
        return _ITEM + indent, is_item
    return _PARAGRAPH, bool(_LEAD_IN.fullmatch(line.strip()))
