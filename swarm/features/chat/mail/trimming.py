"""Telling what a mail's sender wrote from what their program added. What is in doubt stays."""

import re
from typing import NamedTuple

from swarm.features.chat.mail import signatures
from swarm.features.chat.mail.signatures import without_blanks

LINK_TARGET = r"<(?:https?|mailto):[^<>\s]*>|\((?:https?|mailto):[^()\s]*\)"
"""As plain text spells it out after a link's words. A quote may have either form, or none."""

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
_TAGS = re.compile(rf"(({_PREFIX.pattern}|\[ext(ern|ernal)?\]) *)*", re.I)


class Trimmed(NamedTuple):
    own: str
    rest: str  # the history, or what is forwarded
    is_forward: bool
    signature: int = 0  # how many lines of one are cut, unless it was a farewell or a phone's

    @property
    def author(self) -> str:
        """Of the rest, if it starts with headers."""
        matches = (_FROM.fullmatch(line.strip()) for line in self.rest.split("\n", 8)[:8])
        return next((found[2] for found in matches if found), "")


def is_answer(subject: str) -> bool:
    return bool(_PREFIX.match(subject))


def topic(subject: str) -> str:
    """A subject without what mail programs put before it."""
    return " ".join(_TAGS.sub("", subject, count=1).split())


def body_of(history: str) -> str:
    """A quoted mail without its marks, the lines that introduce it, and a server's notice below it."""
    lines = history.strip().split("\n")
    if _starts_rest(lines, 0, True, False):
        fields = next((at for at in range(1, len(lines)) if lines[at].strip()), 1)
        end = next((at for at in range(fields, len(lines)) if not _FIELD.match(lines[at].strip())), len(lines))
        lines = lines[end:]
    else:
        lines = lines[next((count for count in (2, 1) if _introduction(lines[:count]) == count), 0) :]
    return signatures.without_notice("\n".join(line.lstrip("> ") for line in lines))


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
    own, signature = signatures.split(own, name, [] if is_forward else _mails_in(rest))
    return Trimmed("\n".join(own).strip("\n").rstrip(), "\n".join(rest).strip(), is_forward, signature)


def _mails_in(history: list[str]) -> list[list[str]]:
    lines = [line.lstrip("> ") for line in history]
    starts = [at for at, line in enumerate(lines) if _starts_rest(lines, at, True, False) or _introduction([line])]
    return [lines[start:end] for start, end in zip([0, *starts], [*starts, len(lines)], strict=True)]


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
    above, below = without_blanks(lines[:start]), lines[end:]
    introduction = _introduction(above)
    remaining = "\n".join(signatures.split(["…", *below], name, [])[0])
    if signatures.without_notice(remaining).strip() == "…" or (introduction and start == quoted[0]):
        cut = len(above) - introduction
        return above[:cut] + below, above[cut:] + lines[start:end]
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
