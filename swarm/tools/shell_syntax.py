"""The one shell tokeniser. It knows words, quotes, plain variables, redirections and what joins commands."""

import re
from collections.abc import Iterator

_VARIABLE = r"\$(?:\w+|\{\w+\}|\?)"
PIECE = rf"""'[^']*+'|"(?:[^"$`\\]|\\[^\0]|{_VARIABLE}|\$(?=[ "]))*+"|\\[^\0\n]|{_VARIABLE}|[^ \t\n'"$`\\;&|<>()]"""
_WORD = rf"(?!\#)(?:{PIECE})++"
_TOKEN = re.compile(
    rf"[ \t]++(?:\\\n)?|\d?>&\d(?![^\s;|&])"
    rf"|(?P<file>\d?(?:>>?|<)[ \t]*+{_WORD})|(?P<word>{_WORD})|(?P<end>&&|\|\||[;&|\n])"
)


class UnknownSyntax(ValueError):
    """The command has other syntax, such as a substitution or a subshell. The message is the text from there on."""


def tokens(command: str) -> Iterator[re.Match[str]]:
    """Each is a `word`, a redirection to a `file`, the `end` of a command, or else spacing or a joining of streams."""
    at = 0
    while at < len(command):
        if not (token := _TOKEN.match(command, at)):
            raise UnknownSyntax(command[at : at + 12])
        at = token.end()
        yield token
