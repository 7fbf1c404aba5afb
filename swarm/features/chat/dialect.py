"""Markdown as models write it in a chat: among paths, globs, sums and tables that nobody has escaped.

CommonMark would take much of that for markup, and drop it. Here, what is in doubt stays text.
"""

import re
import unicodedata
from collections.abc import Iterator

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline.state_inline import Scanned, StateInline

DEEPEST = 40

_LOOKS_LIKE_MARKUP = re.compile(r">[>=\d]|\*( [\d*][\d*/,-]*){3} [\w*]")  # `>>> x`, `>=5`, a cron expression
_ESCAPE = re.compile(r"\\[*_`~|$]|(?<![^\n])\\[#>+-]|(?<=\d)\\\. ")
_WINDOWS_PATH = re.compile(r"(\b[A-Za-z]:|\\[^\W_]\S*)\Z")
_LONGEST_PATH = 260
_CELL_PIECE = re.compile(r"``.{1,500}?``|`[^`]{1,500}`|\\\||.")


class _Inline(StateInline):
    def scanDelims(self, start: int, canSplitWord: bool) -> Scanned:
        """Whether a run of `*`, `_` or `~` can open a style, and whether it can close one."""
        marks = self.src[start] * (length := super().scanDelims(start, canSplitWord).length)
        before = self.src[start - 1] if start else " "
        after = self.src[start + length] if start + length < self.posMax else " "
        if (before == "/" and after in "/.") or (marks in ("*", "_") and "/" in (before, after)):
            return Scanned(False, False, length)
        return Scanned(_opens(before, marks, after), _closes(before, marks, after), length)


def _opens(before: str, marks: str, after: str) -> bool:
    if after.isspace() or (len(marks) == 1 and (after in ".,)=" or before == after)):
        return False
    kind = unicodedata.category(before)
    return before.isspace() or before in "*_~/:\"'¿¡" or kind in ("Ps", "Pi", "Pd", "So") or _is_unspaced(before)


def _closes(before: str, marks: str, after: str) -> bool:
    if before.isspace() or unicodedata.category(before) == "Ps":
        return False
    if after.isalnum() and not _is_unspaced(after):  # `**Note:**text` and `**un**done`, but not `x**2` or `a*b`
        return marks.startswith("**") and not (before.isalnum() and after.isdigit())
    return True


def _is_unspaced(character: str) -> bool:
    """Chinese, Japanese, Korean and Thai put no space beside a styled word. Nor does an emoji's variation selector."""
    return unicodedata.east_asian_width(character) in "WF" or "\u0e00" <= character <= "\u0eff" or character == "\ufe0f"


def _inline(state: StateCore) -> None:
    for token in state.tokens:
        if token.type == "inline":
            token.children = []
            inline = _Inline(token.content, state.md, state.env, token.children)
            state.md.inline.tokenize(inline)
            for rule in state.md.inline.ruler2.getRules(""):
                rule(inline)


def _backslash(state: StateInline, silent: bool) -> bool:
    """One that belongs to a path, a regular expression or a formula."""
    text, at = state.src, state.pos
    if text[at] != "\\" or (_ESCAPE.match(text, at) and not _WINDOWS_PATH.search(text, max(0, at - _LONGEST_PATH), at)):
        return False
    size = 2 if re.fullmatch(r"\\[*_\\]", text[at : min(at + 2, state.posMax)]) else 1
    if not silent:
        state.pending += text[at : at + size]
    state.pos += size
    return True


def _plain_line(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    return bool(_LOOKS_LIKE_MARKUP.match(_line(state, start))) and rules_block.paragraph(state, start, end, silent)


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A table whose rows keep all their cells, however many the header has."""
    before = len(state.tokens)
    if not (found := rules_block.table(state, start, end, silent)) or silent:
        return found
    del state.tokens[before:]
    state.push("table_open", "table", 1)
    for number in (start, *range(start + 2, state.line)):
        state.push("tr_open", "tr", 1)
        for cell in _cells(_line(state, number)):
            state.push("inline", "", 0).content = cell.strip()
        state.push("tr_close", "tr", -1)
    state.push("table_close", "table", -1)
    return True


def _cells(row: str) -> Iterator[str]:
    """A pipe in code divides nothing."""
    pieces: list[str] = []
    for piece in _CELL_PIECE.findall(row.strip().removeprefix("|")):
        if piece == "|":
            yield "".join(pieces)
            pieces = []
        else:
            pieces.append(piece.replace("\\|", "|"))
    if pieces:
        yield "".join(pieces)


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]


PARSER = MarkdownIt("commonmark", {"html": False, "maxNesting": DEEPEST})
PARSER.enable(["strikethrough", "table"]).disable(["entity", "reference"])
PARSER.core.ruler.at("inline", _inline)
PARSER.inline.ruler.before("escape", "backslash", _backslash)
PARSER.block.ruler.before("blockquote", "plain_line", _plain_line)
PARSER.block.ruler.at("table", _table, {"alt": ["paragraph"]})
