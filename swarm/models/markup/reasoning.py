"""Reasoning between tags, as the chat templates of open models write it."""

import re
from collections.abc import Callable
from typing import NamedTuple

Test = Callable[[str], bool]
CODE = r"```(?s:.*?)(?:```|\Z)|`[^`\n]*`"  # what stands in code is an example

TAGS = {
    "<think>": "</think>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
}
_PLAIN_WORDS = ("<thinking>", "<thought>", "<reasoning>")  # a prompt may ask for these as the form of its answer
_OPENER = "|".join(map(re.escape, TAGS))
_ANY_TAG = re.compile(rf"{_OPENER}|</think>")
_LONE_CLOSER = r"</think>(?=[\r\n]|\Z)|(?<! )</think>(?=[\w<*#{\[])"  # not as a word in a sentence
_NEXT = re.compile(rf"{CODE}|(?P<opener>{_OPENER})|(?P<closer>{_LONE_CLOSER})")
_SPACE = re.compile(r"\s*")


class Split(NamedTuple):
    text: str
    reasoning: str = ""
    was_opened_by_template: bool = False  # only the closing tag came


def split(text: str, is_asked_for: Test, is_quoted: Test, *, only_leading: bool) -> Split:
    """A tag counts at the start of a line, outside code, unless the prompt asks for it or the reply quotes it."""
    if not _ANY_TAG.search(text):
        return Split(text)
    said, thoughts, taken, position, unopened, mentioned = "", [], 0, 0, False, False
    while found := _NEXT.search(text, position):
        start, position = found.span()
        if tag := found["opener"]:
            leads = not said and not text[taken:start].strip()
            starts_a_line = start == taken or text[start - 1] == "\n"
            if leads or (starts_a_line and not only_leading and tag not in _PLAIN_WORDS):
                end = close if (close := text.find(TAGS[tag], position)) >= 0 else len(text)
                is_certain = leads and tag not in _PLAIN_WORDS
                if is_certain or not (is_asked_for(tag) or is_quoted(text[start:end])):
                    said += "" if leads else text[taken:start]
                    thoughts.append(text[position:end])
                    taken = position = _skip_space(text, min(end + len(TAGS[tag]), len(text)))
                    continue
            mentioned = True
        elif found["closer"] and not (thoughts or mentioned or only_leading):
            mentioned = is_asked_for("think>") or (start > 20 and is_quoted(text[start - 20 : position]))
            if unopened := not mentioned:
                thoughts.append(text[:start])
                taken = position = _skip_space(text, position)
    return Split(said + text[taken:], "\n\n".join(filter(None, map(str.strip, thoughts))), unopened)


def _skip_space(text: str, position: int) -> int:
    found = _SPACE.match(text, position)
    return found.end() if found else position
