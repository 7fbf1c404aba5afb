"""Finds the JSON that an MCP server's instructions give, where it was pasted into a YAML file."""

import re
from typing import NamedTuple

KEY = "mcpServers"
_START = re.compile(rf'^[ \t]*(?:(\{{)\s*)?"{KEY}"\s*:\s*\{{', re.MULTILINE)
_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*+"|(?<!\S)(?://|#).*|[{}\t]')
_TRAILER = re.compile(r"[ \t]*,?[ \t]*(?://.*)?")


class Block(NamedTuple):
    line: int
    yaml: str | None  # a mapping, with each key on the line that it had in the file. `None` if it is never closed


def cut(text: str) -> tuple[str, Block | None]:
    """The text with empty lines in place of its first block, and that block."""
    if not (start := _START.search(text)):
        return text, None
    before, depth = text[: start.start()], 0
    line = before.count("\n") + 1
    for token in _TOKEN.finditer(text, start.start()):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if token[0] == "}" and not depth:
            written = text[start.start() : token.end()]
            rest = before + "\n" * written.count("\n") + _TRAILER.sub("", text[token.end() :], count=1)
            mapping = _TOKEN.sub(_as_yaml, written if start[1] else f"{{{written}}}")
            return rest, Block(line, "\n" * (line - 1) + mapping)
    return text, Block(line, None)


def _as_yaml(token: re.Match[str]) -> str:
    """YAML knows neither tabs nor `//` comments."""
    return " " if token[0].startswith(("\t", "//")) else token[0]
