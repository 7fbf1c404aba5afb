"""Reading a shell command well enough to match it against a rule."""

import re
import shlex
from functools import lru_cache
from itertools import dropwhile

from swarm.tools import shell_syntax

_LITERAL = re.compile(r"""(?:[\w@%+=:,./~*?^-]|'[^']*+'|"[^"$`\\]*+")++""")  # a word in which nothing expands
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_HARMLESS = re.compile(r"[0-2]?>&[0-2]|[0-2]?(>>?|<)[ \t]*/dev/null")  # redirections that touch no file
_BOTH_TO_NULL = re.compile(r"&>[ \t]*/dev/null[ \t]*(?![^;&|\n])")  # to `sh`, any further word would be a command
_PRELUDE = re.compile(r"\w+=.*|-.*|!|sudo|doas|env|command|exec|eval|nohup|nice|time|xargs|if|then|else|while|do")

Words = list[str]


def split(command: str) -> list[Words] | None:
    """The simple commands in a line. `None` if it has anything else: a variable, a file to write, a subshell."""
    commands: list[Words] = [[]]
    try:
        for token in shell_syntax.tokens(command):
            if token["word"] and _LITERAL.fullmatch(token["word"]):
                commands[-1].append(_QUOTED.sub(lambda quoted: quoted[1] or quoted[2] or "", token["word"]))
            elif token["end"] and token["end"] != "&":
                commands.append([])
            elif token[0].strip(" \t") and not (
                _HARMLESS.fullmatch(token[0]) or _BOTH_TO_NULL.match(command, token.start())
            ):
                return None
    except shell_syntax.UnknownSyntax:
        return None
    return [words for words in commands if words] or None


def guess(command: str) -> list[Words]:
    """What may be commands in a line that `split` cannot read."""
    return [
        words for part in re.split(r"[;&|\n(){}`<>]", re.sub(r"""['"\\]""", "", command)) if (words := part.split())
    ]


def bare(words: Words) -> Words:
    """A command without prefixes such as `sudo` or `VAR=value`, and without its program's folder."""
    rest = list(dropwhile(_PRELUDE.fullmatch, words))
    return [rest[0].rpartition("/")[2], *rest[1:]] if rest else rest


@lru_cache(maxsize=1024)  # each rule is matched against each command in a line
def words_of(pattern: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(pattern))
    except ValueError:
        return tuple(pattern.split())
