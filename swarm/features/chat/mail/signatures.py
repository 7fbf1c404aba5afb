"""How a mail ends. Only what is certainly a signature is cut: below a name, people add news such as a new number."""

import re
from itertools import groupby

_DEVICE = re.compile(
    r"(sent from (my (\w+ )?(i?phone|ipad|android|galaxy|smartphone)|outlook|yahoo mail|mail|proton mail)"
    r"|sent with proton mail( secure email)?|get outlook)( for (ios|android|iphone|windows( \d+)?))?\.?( ?<\S+>)?"
    r"|von meinem \w+ gesendet\.?|(envoyé de mon|enviado desde mi) \w+\.?",
    re.I,
)
_FAREWELL = re.compile(
    r"((best|kind|warm) (regards|wishes)|regards|best|(many )?thanks|thank you|cheers|sincerely"
    r"|(mit freundlichen|viele|beste) grü(ß|ss)en?|cordialement|saludos|mvh|hilsen)\b[,.!]?",
    re.I,
)
_AFTERTHOUGHT = re.compile(r"\W*(p\.? ?s|but|only|except|aber|nur|mais|pero)\b", re.I)
_RESERVATION = re.compile(r"\b(but|only|not?|don|except|unless|if|after|before|until|wait|ask|aber|nur|nicht)\b", re.I)
_CONTACT = re.compile(
    r"((tel|telefon|phone|mobile?|fax|e-?mail|web|[tmfew])\.?:? *)?(\+?[\d ()/.-]{7,25}|\S+@\S+|(www\.|https?://)\S+)"
    r"( ?<\S+>)?",
    re.I,
)
_FIRM_OR_POST = re.compile(
    r"\b(ltd|llc|llp|inc|plc|gmbh|ag|kg|corp|group|management|services|solutions|partners|consulting|university"
    r"|\w*verwaltung|ceo|cto|cfo|founder|owner|director|manager|engineer|assistant|geschäftsführer(in)?)\.?$",
    re.I,
)
_NOTICE = re.compile(
    r"^\W*(confidentiality (notice|note)|disclaimer|this (e-?mail|message)|diese (e-?mail|nachricht))\b", re.I | re.M
)
_LEGAL = re.compile(
    r"confidential|privileged|intended (recipient|solely|only)|addressee|in error|prohibited|notify the sender"
    r"|vertraulich|adressat|irrtümlich|nicht gestattet",
    re.I,
)
_LONGEST = 12  # lines of a signature
_LONGEST_NOTICE = 3000


def split(lines: list[str], name: str, earlier: list[list[str]]) -> tuple[list[str], int]:
    """The lines above a signature, and how many it had if it was more than a farewell. `earlier` are quoted mails."""
    lines = without_blanks(lines)
    if lines[1:] and _DEVICE.fullmatch(lines[-1].strip()):
        lines = without_blanks(lines[:-1])
    for at in [at for at, line in enumerate(lines) if line.strip()][1:][-_LONGEST - 1 :]:
        block = _written(lines[at:])
        if lines[at] == "-- " or (block[0] == "--" and lines[at + 1 : at + 2] == ["-- "]):
            if not any(map(_AFTERTHOUGHT.match, block)):
                return without_blanks(lines[:at]), sum(line != "--" for line in block)
        elif (below := _below_name(block, name)) is not None:
            if not below and _FAREWELL.match(block[0]):
                return without_blanks(lines[:at]), 0
            if below and any(_written(mail)[-len(block) :] == block for mail in earlier):
                return without_blanks(lines[:at]), len(block)
    return lines, 0


def first_line_alone(text: str, name: str) -> str:
    """The first line, if all below it is a name, a firm, ways to reach it and a legal notice. Else the whole text."""
    first, *rest = _written(without_notice(text).split("\n")) or [""]
    rest = [line for line in rest if not _DEVICE.fullmatch(line)]
    if not rest or (len(rest) == 1 and _FAREWELL.fullmatch(rest[0])):
        return first
    below = _below_name([part.strip() for line in rest for part in line.split("|")], name)
    return first if below is not None and all(map(_is_letterhead, below)) else text


def without_notice(text: str) -> str:
    """Without a legal notice at its end, each of whose sentences must sound like one."""
    for found in _NOTICE.finditer(text, max(len(text) - _LONGEST_NOTICE, 0)):
        sentences = _written(re.split(r"(?<=[.!?])\s+|\n\s*\n", text[found.end() :].lstrip(": \n")))
        if sentences and all(_LEGAL.search(" ".join(each.split())) for each in sentences):
            return text[: found.start()]
    return text


def without_blanks(lines: list[str]) -> list[str]:
    """Without the empty lines and rules at its end."""
    for is_blank, run in groupby(reversed(lines), lambda line: not line.strip().strip("_")):
        return lines[: len(lines) - len(list(run))] if is_blank else lines
    return lines


def _written(lines: list[str]) -> list[str]:
    return [line.strip() for line in lines if line.strip().strip("_")]


def _below_name(block: list[str], name: str) -> list[str] | None:
    """The further lines of a block that starts with the sender's name, or with a farewell and that."""
    first, *rest = block
    if found := _FAREWELL.match(first):
        first, *rest = _written([first[found.end() :], *rest]) or [""]
    words = set(re.findall(r"[^\s,.]+", first.lower()))
    return rest if words and words <= set(re.findall(r"[^\s,.]+", name.lower())) else None


def _is_letterhead(line: str) -> bool:
    is_title = all(word[0].isupper() or word in ("&", "of") for word in line.split()) and _FIRM_OR_POST.search(line)
    return len(line) <= 100 and bool(_CONTACT.fullmatch(line) or (is_title and not _RESERVATION.search(line)))
