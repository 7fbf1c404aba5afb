"""A version of a skill beside the one in use, file by file and line by line, for a reviewer."""

from difflib import SequenceMatcher
from typing import Literal

from swarm.core.text import Json, encoding_of, valid
from swarm.features.skills.library import is_text
from swarm.features.skills.versions import MAIN, Version, is_script

Block = tuple[Literal["same", "added", "removed"], str]
"""Lines that follow each other, and what becomes of them."""

_SENT_BYTES = 200_000  # of files at once. A reviewer asks for any further ones by name


def compare(version: Version, only: str | None = None) -> list[Json]:
    """SKILL.md, then what changes, and of that the scripts first. A file that is not text, or left out, has no `lines`.

    With `only`, just that file, however large.
    """
    changes, every = version.changes, {**version.in_use, **version.files}
    scripts = {name for name, data in every.items() if is_script(name, data)}
    order = sorted(every, key=lambda name: (name != MAIN, name not in changes, name not in scripts, name))
    files, room = [], _SENT_BYTES
    for name in (each for each in order if only in (None, each)):
        old = version.in_use.get(name)
        new = changes.get(name, old)
        size, is_readable = len(every[name]), is_text(every[name])
        is_sent = is_readable and (name in (only, MAIN) or size + len(old or b"") <= room)
        room -= (size + len(old or b"")) * is_sent
        change = "unchanged" if old == new else "new" if old is None else "removed" if new is None else "changed"
        about = {"name": name, "change": change, "bytes": size, "is_script": name in scripts, "is_text": is_readable}
        files.append(about | {"lines": _blocks(old, new) if is_sent else None})
    return files


def _blocks(old: bytes | None, new: bytes | None) -> list[Block]:
    before, after = _lines(old), _lines(new)
    blocks: list[Block] = []
    for kind, start, end, first, last in SequenceMatcher(None, before, after).get_opcodes():
        if kind != "equal" and start < end:
            blocks.append(("removed", "\n".join(before[start:end])))
        if first < last:
            blocks.append(("same" if kind == "equal" else "added", "\n".join(after[first:last])))
    return blocks


def _lines(content: bytes | None) -> list[str]:
    if not (content and is_text(content)):
        return []
    return valid(content.decode(encoding_of(content), "replace")).replace("\r\n", "\n").removesuffix("\n").split("\n")
