"""Putting data into a shell command so that it stays data. What is not understood is refused."""

import re
from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

from swarm.tools import shell_syntax

HOLE = "\0"  # marks where data goes. No command can hold this character.

_COMMAND_PREFIX = re.compile(r"[A-Za-z_]\w*=[^\0]*|[!{]|if|then|elif|else|while|until|do", re.DOTALL)
_NUMBER = re.compile(r"-\d+(\.\d+)?")

# These make commands of their arguments or their input, or evaluate the names of variables.
_RUNNERS = re.compile(
    r"eval|source|\.|exec|command|builtin|trap|alias|let|declare|typeset|local|export|readonly|unset|read|\[\[|coproc"
    r"|sudo|doas|su|runuser|env|nohup|nice|ionice|time|timeout|setsid|stdbuf|flock|chroot|unshare|nsenter|strace"
    r"|xargs|parallel|watch|script|ssh|at|batch|crontab|busybox|tmux|screen|make|ed|sqlite3|psql|mysql"
)
_INTERPRETERS = re.compile(r"((ba|da|z|k|c|tc|fi|a|pw)?sh|python|pypy|perl|ruby|node|deno|bun|php|lua|Rscript)[\d.]*")
_FILTERS = re.compile(r"[gmn]?awk|sed|jq")  # their program is an argument, and their input is data
_EXECUTING_OPTIONS = ("-exec", "-execdir", "-ok", "-okdir")


class Unsafe(ValueError):
    """The data could be taken for something else."""


class _Hole(NamedTuple):
    quote: str  # the quotation mark that is open there, if any
    may_be_option: bool


def check(command: str) -> None:
    """Raises `Unsafe` if data cannot go where the command's holes are."""
    _holes(command)


def fill(command: str, values: Sequence[str]) -> str:
    """Put each value, literally, in the place of a `HOLE`."""
    filled, *rest = command.split(HOLE)
    for hole, value, after in zip(_holes(command), values, rest, strict=True):
        begins = (value or after.lstrip("'\"")).startswith("-")
        if hole.may_be_option and begins and not _NUMBER.fullmatch(value):
            raise Unsafe("a result begins with '-' and would be read as an option. Write -- before it")
        literal = value.replace("'", "'\"'\"'")
        filled += f"{hole.quote}'{literal}'{hole.quote}{after}"
    return filled


def _tokens(command: str) -> list[re.Match[str]]:
    try:
        return list(shell_syntax.tokens(command))
    except shell_syntax.UnknownSyntax as rest:
        raise Unsafe(
            f"a result cannot be put safely into a command that has {str(rest).replace(HOLE, '…')!r}. "
            "Use only words, quotes, pipes and redirections, or write the result to a file first"
        ) from None


def _holes(command: str) -> list[_Hole]:
    holes: list[_Hole] = []
    commands: list[list[str]] = [[]]
    past_options = False
    for token in _tokens(command):
        words = commands[-1]
        if token["end"]:
            commands.append([])
            past_options = False
        elif token["file"]:
            holes += [_Hole(quote, False) for quote in _quotes(token["file"])]
        elif token["word"]:
            word = re.sub(r"""['"\\]""", "", token["word"])
            takes_options = not past_options and words[:1] != ["echo"] and not (words[1:] and words[0] == "printf")
            opens = takes_options and word.lstrip("-").startswith(HOLE)
            holes += [_Hole(quote, opens) for quote in _quotes(token["word"])]
            words.append(word)
            past_options |= word == "--"
    for words in commands:
        _check_command(list(dropwhile(_COMMAND_PREFIX.fullmatch, words)))
    return holes


def _quotes(word: str) -> list[str]:
    pieces = re.findall(shell_syntax.PIECE, word)
    return [piece[0] if piece != HOLE else "" for piece in pieces for _ in range(piece.count(HOLE))]


def _check_command(words: list[str]) -> None:
    if not words:
        return
    if re.search(r"[\0$*?]|\[.", words[0]):
        raise Unsafe("a result may only be an argument, of a program whose name is written out")
    names = [word.rpartition("/")[2] for word in words]
    last_unknown = max((at for at, word in enumerate(words) if re.search(r"\0|^\$[^\W\d_]", word)), default=0)
    for index, name in enumerate(names):
        rest, open_ended = words[index + 1 : index + 2], index < last_unknown
        if _INTERPRETERS.fullmatch(name) and (rest or not index):
            runs_data = not _names_script(rest) and (open_ended or not _has_own_code(name, rest))
        elif index:
            runs_data = name in _EXECUTING_OPTIONS and open_ended
        elif name in ("printf", "test", "["):
            runs_data = "-v" in words and open_ended  # bash evaluates a subscript in that name
        else:
            runs_data = bool(_RUNNERS.fullmatch(name) or (_FILTERS.fullmatch(name) and open_ended))
        if runs_data:
            raise Unsafe(f"{name} could run a result as code. Pass it to a script file, or write it to a file first")


def _names_script(arguments: list[str]) -> bool:
    return bool(arguments and re.fullmatch(r"(?!-|.*\b(?:dev|proc)/)(?=.*[./].)[\w/.-]++(?<!/)", arguments[0]))


def _has_own_code(interpreter: str, arguments: list[str]) -> bool:
    """An inner shell is not looked into, so its code does not count."""
    return not interpreter.endswith("sh") and arguments[:1] in (["-c"], ["-e"], ["-m"])
