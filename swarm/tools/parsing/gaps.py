"""Spaces between texts that a browser sets apart, though the markup has nothing between them."""

import re
from collections.abc import Iterator
from typing import Any

_HAS_ITEMS = re.compile(r"(?<![\w-])display\s*:\s*(inline-)?(flex|grid)", re.I)
_CLASS_WITH_ITEMS = re.compile(r"(?<!\S)(d-)?(inline-)?(flex|grid)(?!\S)")  # Tailwind's and Bootstrap's
_IS_BOX = re.compile(r"(?<![\w-])display\s*:\s*(block|flex|grid|table|list-item)", re.I)
_EMPHASIS = {"b", "strong", "i", "em", "u", "mark", "font", "wbr"}
# Two texts with a line break for their seam: 19|.99, 19.|99, 19|.|99, $|19, 19|% and 19|^99.
_ONE_NUMBER = re.compile(r"\d\n([.,](\d|$)|[%^])|(\d|^)[.,]\n\d|^[-−+$€£¥]\n[\d$€£¥]")


def keep_apart(body: Any) -> None:
    last, text, is_boxed = None, "", False
    closed: set[str] = set()  # the tags since the last text
    opened: set[str] = set()
    for node, is_end, is_box in _walk(body):
        if node.tag != "#text":
            (closed if is_end else opened).add(node.tag)
            is_boxed |= is_box
        elif following := node.text:
            touches = text[-1:].strip() and following[0].strip()
            if last is not None and touches and _are_apart(text, following, is_boxed, closed, opened):
                last.text = f"{text} "
            last, text, is_boxed, closed, opened = node, following, False, set(), set()


def _are_apart(left: str, right: str, is_boxed: bool, closed: set[str], opened: set[str]) -> bool:
    """Style sheets are not read, so digits in two neighbouring elements are taken for two numbers."""
    if is_boxed:
        return not _ONE_NUMBER.search(f"{left[-2:].lstrip()}\n{right[:2]}")
    if not (left[-1].isdecimal() and right[0].isdecimal()):
        return False
    is_counter = len(left) == len(right) == 1  # which has an element for each digit
    return "sup" in closed or bool(closed and opened and (closed | opened) - _EMPHASIS and not is_counter)


def _walk(body: Any) -> Iterator[tuple[Any, bool, bool]]:
    """Each text, and each element at its start and its end, with whether its style makes it a box of its own."""
    waiting = [(body, False, False)]
    while waiting:
        node, is_end, is_item = waiting.pop()
        if node.tag == "#text" or is_end:
            yield node, is_end, is_item
        elif not node.tag.startswith("#") and node.tag != "pre":
            style = node.getattr("style", "")
            yield node, False, (is_box := is_item or bool(_IS_BOX.search(style)))
            has_items = bool(_HAS_ITEMS.search(style) or _CLASS_WITH_ITEMS.search(node.getattr("class", "")))
            waiting.append((node, True, is_box))
            waiting += [(child, False, has_items) for child in node.child_nodes.values()[::-1]]
