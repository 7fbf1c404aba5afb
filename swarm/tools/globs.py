"""Globs and ignore files, as git and ripgrep read them. This also runs on SSH hosts: Python 3.8's standard library."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple

# An escape, `**` as a whole part of a path, a set, or any other character.
_TOKEN = re.compile(r"\\.|(?<![^/{,])\*\*(?:/|(?![^},]))|\[[!^]?\]?[^\]]*\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".+", "*": "[^/]*", "?": "[^/]"}


class Glob(NamedTuple):
    pattern: re.Pattern[str]
    negated: bool
    anchored: bool  # it has a slash, so it is about a whole path and not a name at any depth
    folders_only: bool

    def matches(self, path: str, is_folder: bool) -> bool:
        subject = path if self.anchored else path.rpartition("/")[2]
        return (is_folder or not self.folders_only) and self.pattern.fullmatch(subject) is not None


def parse(text: str, *, braces: bool = True) -> Glob:
    """Raises `ValueError`, with the reason."""
    negated = text.startswith("!")
    text = text[negated:]
    body = text.rstrip("/")
    parts, depth = [], 0
    for token in _TOKEN.findall(body.lstrip("/")):
        if braces and (token == "{" or (depth and token in ",}")):
            depth += {"{": 1, ",": 0, "}": -1}[token]
            parts.append({"{": "(?:", ",": "|", "}": ")"}[token])
        else:
            parts.append(_translated(token))
    if depth:
        raise ValueError("a { is not closed")
    try:
        return Glob(re.compile("".join(parts), re.DOTALL), negated, "/" in body, text.endswith("/"))
    except (re.error, RecursionError) as error:
        raise ValueError(getattr(error, "msg", "it is nested too deeply")) from None


def _translated(token: str) -> str:
    if token == "[":
        raise ValueError(r"a [ is not closed. Write \[ for the character")
    if token.startswith("["):
        negated = token[1] in "!^"
        members = re.sub(r"[\\\[\]^&~|]", r"\\\g<0>", token[1 + negated : -1])
        return f"(?!/)[{'^' * negated}{members}]"
    return _WILDCARDS.get(token) or re.escape(token[-1])


class Ignores:
    """The rules of the ignore files in a folder and above it. The last rule that matches decides."""

    def __init__(self, rules: tuple[tuple[int, Glob], ...] = ()) -> None:
        self._rules = rules  # the last first, each with the length of its folder's path

    def plus(self, folder: str, text: str) -> Ignores:
        """With the rules of a file in `folder`, which is empty or ends in a slash."""
        added = []
        for line in text.splitlines():
            if (line := re.sub(r"(?<!\\) +$", "", line)) and not line.startswith("#"):
                with suppress(ValueError):  # git also passes over a broken rule
                    added.append((len(folder), parse(line, braces=False)))
        return Ignores((*reversed(added), *self._rules))

    def cover(self, path: str, is_folder: bool) -> bool:
        name = path.rpartition("/")[2]
        for start, (pattern, negated, anchored, folders_only) in self._rules:  # `Glob.matches`, without the calls
            if (is_folder or not folders_only) and pattern.fullmatch(path[start:] if anchored else name):
                return not negated
        return False
