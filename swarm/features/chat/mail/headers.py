"""A mail's headers: who wrote it, to whom, in answer to what, and whether that was a person."""

import re
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.parser import HeaderParser
from email.utils import getaddresses, mktime_tz, parsedate_tz, unquote

import webencodings

from swarm.config.mail import ADDRESS
from swarm.core.text import valid

_LONGEST_FIELD = 10_000
_ENCODED_WORDS = re.compile(r"=\?[\w*-]{1,40}\?[bq]\?[^?]*\?=(?:\s+=\?[\w*-]{1,40}\?[bq]\?[^?]*\?=)*", re.I)
_NAME_AND_ADDRESS = re.compile(r'((?:"(?:[^"\\]|\\.)*+"|[^"<>@,;:\\])*+)<([^<>]+)>')
_ADDRESS_AND_NAME = re.compile(r"(\S+?)(?: ?\(([^()<>@]*)\))?")
_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,250}>")
_ROBOT = re.compile(r"(mailer-daemon|postmaster|(do-?not-?|no[-_.]?)reply|bounces?)([+-].*)?@.*")
_ROBOTS_SUBJECT = re.compile(
    r"(abwesenheitsnotiz|automatische antwort|automatic reply|(out of office )?auto[- ]?(reply|response)"
    r"|réponse automatique|respuesta automática|risposta automatica|automatisch antwoord|autosvar|自动回复)"
    r" ?([:：]|- |$)",
    re.I,
)
# A person may start a new mail with such a subject, so it counts only in a reply.
_AWAY = re.compile(r"(out of (the )?office|abwesend)( reply)? ?(:|$|(?=re:|aw:))", re.I)
_ROBOTS_FIELDS = ("list-id", "list-post", "list-unsubscribe", "x-autoreply", "x-autorespond", "x-failed-recipients")


def decode(data: bytes, charset: str | None) -> str:
    """As browsers do, since senders name a smaller charset than they use. Mail that claims ASCII is UTF-8."""
    encoding = webencodings.lookup(charset) if charset and "ascii" not in charset.lower() else None
    return valid(webencodings.decode(data, encoding or "utf-8")[0])


def readable(value: str) -> str:
    """A header's text on one line, with its encoded words decoded."""

    def decoded(words: re.Match[str]) -> str:
        with suppress(HeaderParseError, ValueError):
            pieces = decode_header(words[0])
            return "".join(
                decode(data, charset and charset.partition("*")[0]) if isinstance(data, bytes) else data
                for data, charset in pieces
            )
        return words[0]

    return " ".join(valid(_ENCODED_WORDS.sub(decoded, value[:_LONGEST_FIELD])).split())


class Headers:
    """Any bytes can be read. `sender` is empty unless the mail plainly names one."""

    def __init__(self, raw: bytes) -> None:
        fields = HeaderParser().parsestr(raw.decode(errors="replace")).raw_items()
        self._fields = [(name.lower(), " ".join(value.split())) for name, value in fields]
        self.name, self.sender = _mailbox(self.first("from"))
        self.subject = readable(self.first("subject"))
        self.id = next(iter(self._ids("message-id")), "")
        self.parent = next(iter(self._ids("in-reply-to") or self._ids("references")[-1:]), "")
        self.references = list(dict.fromkeys(filter(None, [*self._ids("references"), self.parent])))

    def all(self, name: str) -> list[str]:
        return [value for each, value in self._fields if each == name]

    def first(self, name: str) -> str:
        return next(iter(self.all(name)), "")[:_LONGEST_FIELD]

    def addresses(self, name: str) -> list[str]:
        with suppress(RecursionError):  # from comments within comments
            return [each.lower() for _, each in getaddresses([self.first(name)]) if ADDRESS.fullmatch(each)]
        return []

    @property
    def date(self) -> float | None:
        with suppress(ValueError, OverflowError, IndexError):
            return (parsed := parsedate_tz(self.first("date"))) and mktime_tz(parsed)
        return None

    @property
    def is_ambiguous(self) -> bool:
        """A signature covers the last header of a name, so somebody else may have put another above it."""
        return any(self.all(name)[1:] for name in ("from", "to", "subject", "date", "message-id", "in-reply-to"))

    @property
    def is_automatic(self) -> bool:
        """A bounce, a receipt, an auto-reply or a list's mail (RFC 3834, and what senders use in its place)."""
        return bool(
            any(not re.match(r"no\b", each, re.I) for each in self.all("auto-submitted"))
            or any(map(self.all, _ROBOTS_FIELDS))
            or re.match("bulk|list|junk|auto", self.first("precedence"), re.I)
            or re.search(r"\b(all|autoreply)\b", self.first("x-auto-response-suppress"), re.I)
            or self.first("return-path").replace(" ", "") == "<>"
            or self.first("content-type").lower().startswith("multipart/report")
            or _ROBOTS_SUBJECT.match(self.subject)
            or (_AWAY.match(self.subject) and (self.parent or re.search(r"\b(re|aw):", self.subject, re.I)))
            or _ROBOT.fullmatch(self.sender)
        )

    def _ids(self, name: str) -> list[str]:
        return _MESSAGE_ID.findall(self.first(name))


def _mailbox(value: str) -> tuple[str, str]:
    """The name and the address. What two parsers could read differently has neither."""
    if found := _NAME_AND_ADDRESS.fullmatch(value):
        name, address = found.groups()
    elif found := _ADDRESS_AND_NAME.fullmatch(value):
        address, name = found.groups("")
    else:
        return "", ""
    is_plain = ADDRESS.fullmatch(address) and "=?" not in address
    return (readable(unquote(name.strip())), address.lower()) if is_plain else ("", "")
