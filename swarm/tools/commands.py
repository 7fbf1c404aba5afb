"""Reading a shell command well enough to hold it against a rule."""

import re
import shlex
from functools import lru_cache
from itertools import dropwhile

# The only syntax that is understood: words, quotes in which nothing expands, and the operators that join commands.
_WORD = r"""(?:[\w@%+=:,./~*?^-]|'[^']*+'|"[^"$`\\]*+")++"""
_TOKEN = re.compile(rf"[ \t]*+(?:({_WORD})|&&|\|\||[;|\n])")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_PRELUDE = re.compile(r"\w+=.*|-.*|!|sudo|doas|env|command|exec|eval|nohup|nice|time|xargs|if|then|else|while|do")

Words = list[str]


def split(command: str) -> list[Words] | None:
    """The simple commands in a line. `None` if it has anything else: a substitution, a redirection, a subshell."""
    commands: list[Words] = [[]]
    command, at = command.strip(" \t\n"), 0
    while at < len(command):
        if not (token := _TOKEN.match(command, at)):
            return None
        if token[1]:
            commands[-1].append(_QUOTED.sub(lambda quoted: quoted[1] or quoted[2] or "", token[1]))
        else:
            commands.append([])
        at = token.end()
    return [words for words in commands if words] or None


def guess(command: str) -> list[Words]:
    """What may be commands in a line that `split` cannot read."""
    return [
        words for part in re.split(r"[;&|\n(){}`<>]", re.sub(r"""['"\\]""", "", command)) if (words := part.split())
    ]


def bare(words: Words) -> Words:
    """A command without what only leads up to it, and without its program's folder."""
    rest = list(dropwhile(_PRELUDE.fullmatch, words))
    return [rest[0].rpartition("/")[2], *rest[1:]] if rest else rest


def words_of(pattern: str) -> Words:
    return list(_split_rule(pattern))


@lru_cache(maxsize=1024)  # each rule is held against each command in a line
def _split_rule(pattern: str) -> Words:
    try:
        return shlex.split(pattern)
    except ValueError:
        return pattern.split()
