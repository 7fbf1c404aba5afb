"""What a reader gets from position and style, written into a page's tree as characters that plain text keeps."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

from swarm.tools.parsing.gaps import keep_apart

Element = Any  # of resiliparse, which only the parsing process loads

# React sends a page's late parts hidden, with ids such as S:0, and a script only moves them into place.
_UNSEEN = 'script, style, template, svg, iframe, datalist, [hidden]:not([hidden="until-found" i], [id^="S:"])'
_NOT_DISPLAYED = re.compile(r"(?<![\w-])(display\s*:\s*none|visibility\s*:\s*hidden)", re.I)
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
LINK = re.compile("\ufdd0(\\d+)\ufdd1")  # two noncharacters, around a link's number
PADDING = "\ufdd2"  # another, which `text_of` removes
_LONGEST_CELL = 1500  # a table with a longer one only arranges the page
_WIDEST_SPAN = 100
_LARGEST_ICON = 32  # pixels


def without_marks(html: str) -> str:
    """So that no page can spell a `LINK` of its own."""
    return re.sub(r"(?i)\ufdd0|&#(x0*fdd0|0*64976);?", "\ufffd", html)


def text_of(source: Any, **options: Any) -> str:
    from resiliparse.extract.html2text import extract_plain_text

    text = extract_plain_text(source, list_bullets=False, **options).replace(PADDING, "")
    return re.sub(r"\A\n*( (?! ))?", "", text).rstrip()


def address_of(base: str, href: str) -> str:
    with suppress(ValueError):
        address = urljoin(base, href := href.strip()).replace(" ", "%20")
        if href[:1] not in ("", "#") and address.lower().startswith(("http://", "https://", "mailto:", "tel:")):
            return address
    return ""


def annotate(tree: Any, base: str, arranges: bool = True) -> list[str]:
    """Gives the links' addresses. With `arranges`, a table may be there for the layout only."""
    if (body := tree.body) is None:
        return []

    def each(selectors: str) -> list[Element]:
        return select(body, selectors)[::-1]  # the inner before the outer

    def surround(element: Element, before: str, after: str = "") -> None:
        if texts := texts_in(element):
            texts[0].text = re.sub(r"^\s*", lambda space: space[0] + before, texts[0].text)
            kept = texts[-1].text.rstrip()
            texts[-1].text = kept + after + texts[-1].text[len(kept) :]

    for element in each(f"{_UNSEEN}, [style]"):
        if element.matches(_UNSEEN) or _NOT_DISPLAYED.search(element["style"]):
            element.remove()
    for element in each("[hidden]"):
        element.delattr("hidden")
    addresses: list[str] = []

    def mark_of(address: str) -> str:
        addresses.append(address)
        return f"\ufdd0{len(addresses) - 1}\ufdd1"

    for image in each("img"):
        text = image.getattr("alt", "").strip()
        if address := _source(image, base):
            text = f"[Image{': ' * bool(text)}{text}{mark_of(address)}]"
        image.replace_with(tree.create_text_node(text and f" {text} "))
    for field in each("input, textarea, select"):
        field.replace_with(tree.create_text_node(f" {_field_text(field)} "))
    for element in each("button, label, summary"):  # resiliparse leaves the first two out, and runs the last on
        plain = tree.create_element("div" if element.tag == "summary" else "span")
        plain.append(tree.create_text_node(" "), *element.child_nodes.values(), tree.create_text_node(" "))
        element.replace_with(plain)
    for element in each("sup, sub"):
        mark, text = "^" if element.tag == "sup" else "_", element.text.strip()
        if mark == "_" and text.isdigit():
            element.text = text.translate(_SUBSCRIPTS)
        elif re.fullmatch(r"[-−]?\w+", text):
            surround(element, mark)
        elif re.match(r"[\w(+−-]", text):  # not [1], ® or a currency's sign
            surround(element, f"{mark}(", ")")
    for element in each("del, s, strike"):
        surround(element, "~~", "~~")
    keep_apart(body)
    for link in each("a[href]"):
        if address := address_of(base, link["href"]):
            surround(link, "", mark_of(address))
    for heading in each("h1, h2, h3, h4, h5, h6"):
        surround(heading, f"{'#' * int(heading.tag[1])} ")
    for items in each("ul, ol"):
        for item, bullet in _bullets(items):
            surround(item, bullet)
    for table in each("table"):
        if not (arranges and _only_arranges(table)):
            _flatten(tree, table)
    return addresses


def select(element: Element, selectors: str) -> list[Element]:
    """As a list: resiliparse's own collections search anew at each step of a loop."""
    return list(element.query_selector_all(selectors).values())


def _children(element: Element, *tags: str) -> list[Element]:
    return [child for child in element.child_nodes.values() if child.tag in tags]


def texts_in(element: Element) -> list[Element]:
    texts, waiting = [], [element]
    while waiting:
        if (node := waiting.pop()).tag != "#text":
            waiting += node.child_nodes.values()[::-1]
        elif node.text.strip():
            texts.append(node)
    return texts


def _source(image: Element, base: str) -> str:
    """Nothing for an icon or a decoration. A page that loads its images late has a stand-in as `src`."""
    is_icon = all(_number(image, side, _LARGEST_ICON + 1) <= _LARGEST_ICON for side in ("width", "height"))
    if is_icon or (image.getattr("alt") == "" and image.closest("figure") is None):
        return ""
    first = image.getattr("srcset", "").strip().partition(" ")[0].rstrip(",")
    sources = image.getattr("data-src", ""), image.getattr("src", ""), first
    return next(filter(None, (address_of(base, each) for each in sources if each)), "")


def _field_text(field: Element) -> str:
    if field.tag == "select":
        options = "; ".join(filter(None, map(_option_text, select(field, "option"))))
        return options and f"[Options: {options}]"
    value = " ".join((field.text if field.tag == "textarea" else field.getattr("value", "")).split())
    match field.getattr("type", "").lower():
        case "hidden" | "password":
            return ""
        case "checkbox" | "radio":
            return "[x]" if field.hasattr("checked") else "[ ]"
        case "submit" | "reset" | "button" | "image":
            return value or str(field.getattr("alt", ""))
    return value and f"[Field: {value}]"


def _option_text(option: Element) -> str:
    text = " ".join((option.getattr("label") or option.text).split())
    group = option.parent.getattr("label", "") if option.parent.tag == "optgroup" else ""
    states = "".join(f" ({state})" for state in ("selected", "disabled") if option.hasattr(state))
    return text and f"{group}{': ' * bool(group)}{text}{states}"


def _bullets(items: Element) -> list[tuple[Element, str]]:
    members = _children(items, "li")
    if items.tag == "ul":
        return [(item, "- ") for item in members]
    step = -1 if items.hasattr("reversed") else 1
    number, bullets = _number(items, "start", 1 if step > 0 else len(members)), []
    for item in members:
        number = _number(item, "value", number)
        bullets.append((item, f"{number}. "))
        number += step
    return bullets


def _number(element: Element, attribute: str, default: int) -> int:
    return int(found[0]) if (found := re.match(r"\s*-?[0-9]{1,9}", element.getattr(attribute, ""))) else default


def _only_arranges(table: Element) -> bool:
    if table.getattr("role") == "presentation" or len(cells := select(table, "td, th")) < 2:
        return True
    has_headers = any(cell.tag == "th" and cell.closest("table") == table for cell in cells)
    is_long = any(len(" ".join(cell.text.split())) > _LONGEST_CELL for cell in cells)
    return not has_headers and (is_long or table.query_selector("table, h1, pre") is not None)


def _flatten(tree: Any, table: Element) -> None:
    """Each row becomes one line, with every cell in its column. A cell that spans rows is repeated in each."""
    for section in _children(table, "thead", "tbody", "tfoot"):
        above: dict[int, tuple[str, int]] = {}  # by column: a text, and the last row that it reaches
        for number, row in enumerate(rows := _children(section, "tr")):
            texts = {column: text for column, (text, last) in above.items() if last >= number}
            column = 0
            for cell in _children(row, "td", "th"):
                while column in texts:
                    column += 1
                text, height = _cell_text(cell), _number(cell, "rowspan", 1) or len(rows)
                for offset in range(max(1, min(_number(cell, "colspan", 1), _WIDEST_SPAN))):
                    texts[column + offset] = "" if offset else text
                    above[column + offset] = texts[column + offset], number + height - 1
            line = tree.create_element("td")
            line.text = row_of([texts.get(each, "") for each in range(max(texts, default=-1) + 1)])
            row.replace_children(line)


def _cell_text(cell: Element) -> str:
    return " ".join((text_of(cell.inner_html) if cell.child_element_count else cell.text).split())


def row_of(cells: list[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |" if any(cells) else ""
