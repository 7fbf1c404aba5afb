"""A PDF page's text, with spaces that keep its columns. pdfium gives one space for a gap of any width."""

import cmath
import re
from dataclasses import dataclass
from itertools import pairwise
from statistics import median, mode
from typing import Any

_HYPHENS = "\ufffe\x02"  # pdfium's marks for a hyphen at a line's end, after which it gives no line break
_GAP = 0.8  # of the text's height: a wider gap parts two cells
_PROSE = 30  # characters: lines this long, side by side, are columns of prose
_WIDEST = 250  # characters


@dataclass(slots=True)
class _Cell:
    text: str
    left: float
    right: float
    middle: float
    height: float


def laid_out(textpage: Any) -> tuple[str, bool]:
    """The text, and whether it has columns."""
    lines = _lines(textpage)
    beside = _side_by_side(lines)
    is_prose = sum(sum(len(line[0].text) >= _PROSE for line in row) > 1 for row in beside) > 2
    if not is_prose and len(beside) < len(lines):  # a table may be drawn a column at a time
        lines = [[cell for line in row for cell in line] for row in beside]
    if all(len(line) == 1 for line in lines):
        return "\n".join(line[0].text for line in lines), False
    rows = [sorted(line, key=lambda cell: cell.left) for line in lines]
    margin = min(row[0].left for row in rows)
    unit = _character_width(rows, margin)
    return "\n".join(row[0].text if is_prose and len(row) == 1 else _spaced(row, margin, unit) for row in rows), True


def _lines(textpage: Any) -> list[list[_Cell]]:
    """In pdfium's order, and turned so that most of the text runs from left to right."""
    from pypdfium2 import raw

    if (count := textpage.count_chars()) < 1:
        return []
    text = "".join(chr(min(raw.FPDFText_GetUnicode(textpage, index), 0x10FFFF)) for index in range(count))
    turn = cmath.rect(1, mode(raw.FPDFText_GetCharAngle(textpage, index) for index in range(0, count, count // 50 + 1)))
    lines: list[list[_Cell]] = [[]]
    for found in re.finditer(rf"\n|[^\s\0{_HYPHENS}]+[{_HYPHENS}]?", text):
        if found[0] != "\n":
            _add(lines[-1], _word(textpage, found, turn))
        if found[0][-1] in f"\n{_HYPHENS}":
            lines.append([])
    return [line for line in lines if line]


def _word(textpage: Any, found: re.Match[str], turn: complex) -> _Cell:
    boxes = [textpage.get_charbox(index, loose=True) for index in (found.start(), found.end() - 1)]
    corners = [complex(x, y) * turn for box in boxes for x, y in (box[:2], box[2:])]
    across, up = sorted(each.real for each in corners), sorted(each.imag for each in corners)
    text = re.sub(f"[{_HYPHENS}]", "-", found[0]).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _Cell(text, across[0], across[-1], (up[0] + up[-1]) / 2, up[-1] - up[0])


def _add(line: list[_Cell], word: _Cell) -> None:
    last = line[-1] if line else None
    if last is None or max(word.left - last.right, last.left - word.right) > _GAP * max(last.height, word.height):
        line.append(word)
    else:
        last.text += f" {word.text}"
        last.left, last.right = min(last.left, word.left), max(last.right, word.right)


def _side_by_side(lines: list[list[_Cell]]) -> list[list[list[_Cell]]]:
    """The lines that stand at each height, from the top."""
    rows: list[list[list[_Cell]]] = []
    for line in sorted(lines, key=lambda line: -line[0].middle):
        if rows and (first := rows[-1][0][0]).middle - line[0].middle < min(first.height, line[0].height) / 3:
            rows[-1].append(line)
        else:
            rows.append([line])
    return rows


def _character_width(rows: list[list[_Cell]], margin: float) -> float:
    """Narrow enough, within reason, that no cell pushes the next out of its column."""
    cells = [cell for row in rows for cell in row]
    usual = median((cell.right - cell.left) / len(cell.text) for cell in cells)
    tightest = min((after.left - cell.left) / (len(cell.text) + 2) for row in rows for cell, after in pairwise(row))
    return max(min(usual, tightest), usual / 2, (max(cell.left for cell in cells) - margin) / _WIDEST, 0.01)


def _spaced(row: list[_Cell], margin: float, unit: float) -> str:
    text = ""
    for cell in row:
        text = (text and f"{text}  ").ljust(round((cell.left - margin) / unit)) + cell.text
    return text
