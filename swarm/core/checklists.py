"""A heartbeat's checklist, also as other programs' templates lay it out."""

import re
from collections.abc import Sequence

from swarm.core.text import valid

_COMMENT = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)
_FRONT_MATTER = re.compile(r"\A\s*---\n(?:title|summary|read_when|name|description):.*?^---$", re.DOTALL | re.MULTILINE)
_NO_ITEM = re.compile(r"#+(\s.*)?|```\w*|(\d+[.)]|[-*+_=\s]*)\s*(\[[ xX]?\])?|tasks: ?(\[\])?|Keep this file empty\b.*")
_HEADING = re.compile(r"(#+)\s+(.*)")


def items_of(text: str) -> str:
    """What counts of a checklist, or nothing if that is only headings, rules and empty boxes."""
    bare = "\n".join(line.rstrip() for line in _COMMENT.sub("", valid(text)).splitlines())
    lines = _FRONT_MATTER.sub("", bare).splitlines()
    lines = lines[active_section(lines)]
    has_items = any(not _NO_ITEM.fullmatch(" ".join(line.split())[:200]) for line in lines)
    return "\n".join(lines).strip() if has_items else ""


def active_section(lines: Sequence[str]) -> slice:
    """The lines under the heading "Active Tasks", or all if there is none."""
    start, level, is_code = 0, 0, False
    for number, line in enumerate(lines):
        is_code ^= bool(level) and line.lstrip().startswith("```")
        if is_code or not (heading := _HEADING.match(line.strip())):
            continue
        if len(heading[1]) <= level:
            return slice(start, number)
        if not level and heading[2].lower().rstrip(": #").split() == ["active", "tasks"]:
            start, level = number + 1, len(heading[1])
    return slice(start, len(lines))
