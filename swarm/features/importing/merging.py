"""Which of another program's memory entries go into a memory file, and which do not fit."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from swarm.features.importing import outline
from swarm.features.importing.outline import Branch, Node, keys_of
from swarm.features.memory.notes import Notes, plain

SHARE = 0.75  # of the cap, that an import may fill. The rest is for what the agent learns next
_DATE = re.compile(r"\b20\d\d-[01]\d(?:-[0-3]\d)?")
_VITAL = re.compile(r"(?i)\b(?:always|never|must|do not|don['’]t|important|critical|pinned|rules?|allerg\w+)\b")


@dataclass(frozen=True)
class Merged:
    content: bytes | None
    added: int
    removed: int  # entries that the file once had, and that stay out
    overflow: list[Branch]


def merge(present: bytes | None, text: str, max_chars: int, removed: Collection[str] = (), pointer: str = "") -> Merged:
    """Add the entries of a text that a memory file lacks, each under its headings.

    `removed` has the lines that were ever taken out of the file. `pointer` tells the agent of those that do not fit.
    """
    notes, gone = Notes(present), set(map(plain, removed))
    tree = outline.parse(notes.lines)
    lacking = _lacking(tree, outline.parse(text.split("\n")).entries())
    new = [entry for entry in lacking if not _was_removed(entry[-1], gone)]
    size = sum(branch[-1].size for branch in tree.branches())
    room, signpost = int(max_chars * SHARE) - size, list[Branch]()
    if len(kept := _fitting(tree, new, room)) < len(new) and plain(pointer) not in gone:
        signpost = _fitting(tree, _lacking(tree, outline.parse([pointer]).entries()), max_chars // 2)
        signpost = _fitting(tree, signpost, max_chars - size)
        kept = _fitting(tree, new, room - sum(entry[-1].size for entry in signpost))
    for entry in (*kept, *signpost):
        tree.graft(entry)
    lines = [line if line.endswith(("\r", "\n")) else line + notes.newline for line in tree.written()]
    notes.lines = lines[next((number for number, line in enumerate(lines) if size or line.strip()), 0) :]
    chosen = set(kept)
    overflow = [entry for entry in new if entry not in chosen]
    return Merged(bytes(notes) if kept or signpost else present, len(kept), len(lacking) - len(new), overflow)


def _lacking(tree: Node, offered: list[Branch]) -> list[Branch]:
    """An entry that stands under another heading counts as there, unless the offered ones have it in both places."""
    there = {keys_of(branch) for branch in tree.branches()}
    wanted = {keys_of(entry): entry for entry in offered if re.search(r"[^\s*_=-]", entry[-1].key)}
    elsewhere = Counter(keys[-1] for keys in there - wanted.keys())
    lacking = []
    for keys, entry in wanted.items():
        if keys not in there:
            elsewhere[keys[-1]] -= 1
            lacking += [entry] * (elsewhere[keys[-1]] < 0)
    return lacking


def _was_removed(node: Node, gone: set[str]) -> bool:
    """An entry that has been reworded has lost a line too. Pieces of code may have lines in common."""
    lines = [plain(line) for line in node.lines if re.search(r"\w", line) and not line.lstrip().startswith("```")]
    return bool(lines) and (all if node.is_code else any)(line in gone for line in lines)


def _fitting(tree: Node, entries: list[Branch], room: int) -> list[Branch]:
    """Those that matter most, as far as they and their headings fit, in the order of the text."""
    there, kept = {keys_of(branch) for branch in tree.branches()}, set()
    for entry in _by_weight(entries):
        keys = keys_of(entry)
        missing = {keys[:depth]: node for depth, node in enumerate(entry, 1) if keys[:depth] not in there}
        if (size := sum(node.size for node in missing.values())) <= room:
            room -= size
            there |= missing.keys()
            kept.add(entry)
    return [entry for entry in entries if entry in kept]


def _by_weight(entries: list[Branch]) -> list[Branch]:
    """Standing rules first, then the newest. A file grows at its end, unless dates in it say otherwise."""
    texts = {entry: " ".join(keys_of(entry)) for entry in entries}
    dates = {entry: found[-1] for entry, text in texts.items() if (found := _DATE.findall(text))}
    dated = iter(sorted(dates, key=dates.__getitem__))
    oldest_first = [next(dated) if entry in dates else entry for entry in entries]
    return sorted(oldest_first, key=lambda entry: bool(_VITAL.search(texts[entry])))[::-1]
