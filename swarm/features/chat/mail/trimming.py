"""Telling what a mail's sender wrote from what their program added. What is in doubt stays."""

import re
from itertools import groupby
from typing import NamedTuple

_PREFIX = re.compile(r"(re|aw|sv|vs|antw|odp|res|r|回复|答复|回覆|返信)(\[\d+\])? ?[:：]", re.I)
_FORWARD_PREFIX = re.compile(r"(\[[^\]]{1,30}\] )?(fwd?|wg|tr|rv|enc|vb|vl|pd|i|doorst|转发|轉寄|転送) ?[:：]", re.I)
_FORWARD = re.compile(
    r"-{2,} ?(forwarded message|weitergeleitete nachricht|message transféré|mensaje reenviado) ?-{2,}"
    r"|(begin forwarded message|anfang der weitergeleiteten nachricht|début du message réexpédié) ?:",
    re.I,
)
_ORIGINAL = re.compile(
    r"-{2,} ?(original message|ursprüngliche nachricht|message d'origine|mensaje original|原始邮件) ?-{2,}", re.I
)
_BANNER = re.compile(r"-{4,} ?\w[\w ']{1,50} ?-{4,}")
_FROM = re.compile(r"\*?(from|von|de|da|van|fra|från|od|от|lähettäjä|发件人|寄件者|差出人) ?[:：]\*? ?(.+)", re.I)
_FIELD = re.compile(r"\*?[\w ]{1,20}[:：]")
_DATE = re.compile(r"\d{4}.{0,40}\d[:.]\d\d|\d\d/\d\d/\d\d \d?\d:\d\d")
_WROTE = re.compile(r"\b(wrote|writes|schrieb|écrit|escribió|scritto|schreef|skrev|escreveu)\b|@.*\d:\d|\d:\d.*@", re.I)
_DEVICE = re.compile(
    r"(sent from (my (\w+ )?(i?phone|ipad|android|galaxy|smartphone)|outlook|yahoo mail|mail for|proton mail)"
    r"|sent with proton mail|get outlook for|von meinem \w+ gesendet|envoyé de mon|enviado desde mi).*",
    re.I,
)
_FAREWELL = re.compile(
    r"((best|kind|warm) (regards|wishes)|regards|best|(many )?thanks|thank you|cheers|sincerely"
    r"|(mit freundlichen|viele|beste) grü(ß|ss)en?|cordialement|saludos|mvh|hilsen)[,.!]?",
    re.I,
)
_LONGEST_SIGNATURE = 12  # lines


class Trimmed(NamedTuple):
    own: str
    rest: str  # the history, or what is forwarded
    is_forward: bool

    @property
    def author(self) -> str:
        """Of the rest, if it starts with headers."""
        matches = (_FROM.fullmatch(line.strip()) for line in self.rest.split("\n", 8)[:8])
        return next((found[2] for found in matches if found), "")


def is_answer(subject: str) -> bool:
    return bool(_PREFIX.match(subject))


def trim(text: str, subject: str, is_reply: bool, name: str) -> Trimmed:
    """`name` is the sender's. In a mail that answers and forwards nothing, a quote is the sender's own choice."""
    lines, is_forward = text.split("\n"), bool(_FORWARD_PREFIX.match(subject))
    has_history = is_forward or is_reply or is_answer(subject)
    start = next((at for at in range(len(lines)) if _starts_rest(lines, at, has_history, is_forward)), len(lines))
    own, rest = lines[:start], lines[start:]
    if rest and _FORWARD.fullmatch(rest[0].strip()):
        is_forward, rest = True, rest[1:]
    elif has_history:
        own, quote = _without_last_quote(own, name)
        rest = quote + rest
    if all(line.startswith(">") or not line.strip() for line in rest):
        rest = [line.removeprefix(">").removeprefix(" ") for line in rest]
    return Trimmed("\n".join(_without_signature(own, name)).strip("\n").rstrip(), "\n".join(rest).strip(), is_forward)


def _starts_rest(lines: list[str], at: int, has_history: bool, is_forward: bool) -> bool:
    """Whether all from this line on is another mail, which is not marked line by line."""
    line = lines[at].strip()[:300]
    if _FORWARD.fullmatch(line) or _ORIGINAL.fullmatch(line) or (is_forward and _BANNER.fullmatch(line)):
        return True
    if not (has_history and _FROM.fullmatch(line)):
        return False
    following = [each.strip() for each in lines[at + 1 : at + 7] if _FIELD.match(each.strip())]
    return len(following) >= 2 and any(map(_DATE.search, following[:2]))


def _without_last_quote(lines: list[str], name: str) -> tuple[list[str], list[str]]:
    """Quotes between answers stay, as the answers mean little without them."""
    quoted = [at for at, line in enumerate(lines) if line.startswith(">")]
    if not quoted:
        return lines, []
    start = end = quoted[-1] + 1
    while start > quoted[0] and (lines[start - 1].startswith(">") or not lines[start - 1].strip()):
        start -= 1
    above, below = _without_blanks(lines[:start]), lines[end:]
    introduction = _introduction(above)
    is_at_end = not any(map(str.strip, _without_signature(["…", *below], name)[1:]))
    if is_at_end or (introduction and start == quoted[0]):
        return above[: len(above) - introduction] + below, lines[start:end]
    return lines, []


def _introduction(lines: list[str]) -> int:
    """How many of the last lines say who wrote a quote. A long "On …, Ann wrote:" is wrapped."""
    last = [line.strip()[-300:] for line in lines[-2:]]
    if not (last and last[-1].endswith((":", "："))):
        return 0
    is_wrapped = len(last) == 2 and re.search(r"\d[:.]\d\d", last[0]) and not re.search(r"\d[:.]\d\d", last[1])
    if is_wrapped and re.search(r"\b\d{4}\b", last[0]) and "<" in "".join(last) and _WROTE.search(" ".join(last)):
        return 2
    return int(bool(_WROTE.search(last[-1])))


def _without_signature(lines: list[str], name: str) -> list[str]:
    lines = _without_blanks(lines)
    if lines[1:] and _DEVICE.fullmatch(lines[-1].strip()):
        lines = _without_blanks(lines[:-1])
    written = [at for at, line in enumerate(lines) if line.strip()]
    names = set(re.findall(r"\w{2,}", name.lower()))
    for at in written[1:][-_LONGEST_SIGNATURE - 1 :]:
        if _starts_signature(lines[at - 1], [lines[each] for each in written if each >= at], names):
            return _without_blanks(lines[:at])
    return lines


def _starts_signature(before: str, lines: list[str], names: set[str]) -> bool:
    """Without the usual `-- `, it takes the sender's own name, and nothing below it that reads like a sentence."""

    def is_name(line: str) -> bool:
        return bool(words := set(re.findall(r"\w{2,}", line.lower()))) and words <= names

    first, *rest = lines
    if first == "-- " or (first.strip() == "--" and rest[:1] == ["-- "]):
        return True
    if any(len(line) > 80 or re.match(r"p\.? ?s\b|.*[?!]$|(\S+ ){3,}\S+\.$", line.strip(), re.I) for line in rest):
        return False
    if rest and (first.strip() == "--" or _FAREWELL.fullmatch(first.strip())):
        return is_name(rest[0])
    is_whole_name = len(names) > 1 and set(re.findall(r"\w{2,}", first.lower())) == names
    return not before.strip() and is_whole_name and (not rest or any(re.search(r"@|www\.|\+\d", each) for each in rest))


def _without_blanks(lines: list[str]) -> list[str]:
    """Without the empty lines and rules at its end."""
    for is_blank, run in groupby(reversed(lines), lambda line: not line.strip().strip("_")):
        return lines[: len(lines) - len(list(run))] if is_blank else lines
    return lines
