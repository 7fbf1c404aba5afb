"""Tells what a person or an agent wrote from the template that a file began as.

`templates.txt` has a digest for each line of the programs' templates. To add those of another version, give its files,
under the names that they have in a workspace, to `python -m swarm.features.importing.templates`, and append the output.
"""

import hashlib
import re
import string
import sys
from functools import cache
from pathlib import Path

from swarm.features.importing import outline
from swarm.features.importing.outline import Node
from swarm.features.memory.notes import plain

_TELLING = 3  # so many lines in common with a template are no chance


def without_template(name: str, text: str) -> str:
    """What was written into the file of this name, under its headings. An edited SOUL.md is kept whole."""
    tree = outline.parse(text.split("\n"))
    is_stock = [_is_stock(name, line) for line in tree.written() if _has_words(line)]
    if sum(is_stock) < min(_TELLING, len(is_stock)):
        return text
    own = [line for node in tree.children for line in _own_lines(name, node)]
    return text if own and name == "SOUL.md" else "\n".join(own).strip("\n")


def digests(name: str, text: str) -> set[str]:
    return {_digest(name, line) for line in text.splitlines() if _has_words(line)}


def _own_lines(name: str, node: Node) -> list[str]:
    below = [line for child in node.children for line in _own_lines(name, child)]
    written = [line for line in node.lines if line.strip()]
    if not below and all(_is_stock(name, line) or not _has_words(line) for line in written):
        return []
    hints = [] if node.is_code else [line for line in written[1:] if _is_stock(name, line) and "-->" not in line]
    return [line for line in node.lines if line not in hints] + below


def _has_words(line: str) -> bool:
    """An emoji counts as a word. Markup does not."""
    return bool(line.strip(string.punctuation + string.whitespace))


def _is_stock(name: str, line: str) -> bool:
    return _digest(name, line) in _known()


def _digest(name: str, line: str) -> str:
    return hashlib.sha256(f"{name.lower()} {plain(line)}".encode()).hexdigest()[:10]


@cache
def _known() -> frozenset[str]:
    return frozenset(re.sub("#.*", "", Path(__file__).with_suffix(".txt").read_text()).split())


if __name__ == "__main__":
    found = {each for path in map(Path, sys.argv[1:]) for each in digests(path.name, path.read_text("utf-8"))}
    sys.stdout.write(" ".join(sorted(found - _known())) + "\n")
