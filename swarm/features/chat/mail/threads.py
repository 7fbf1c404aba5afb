"""Which conversation a mail belongs to. A chat is `<address>/<thread>`, so nobody can write into another's.

The id of each mail that swarm sends names its thread, and any request for approval in it. An answer repeats that id.
It also holds digests of the subject and the text, which show whether the answer has changed what it repeats.
"""

import hashlib
import re

from swarm.core.text import Json, excerpt
from swarm.features.chat.mail import trimming
from swarm.features.chat.mail.headers import Headers

_OWN_ID = re.compile(
    r"<swarm\.(?P<thread>[0-9a-f]{12})\.(?P<key>[0-9a-f]+)(?:_(?P<subject>[0-9a-f]{8})(?P<text>[0-9a-f]{8}))?"
    r"(?:\.(?P<request>a[0-9a-f]{12}))?@"
)
_LAYOUT = re.compile(rf"{trimming.LINK_TARGET}|[\s>*]")  # which mail programs change as they quote
_MOST_REFERENCES = 20


def digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def thread_of(mail: Headers, otherwise: str) -> str:
    own = (found["thread"] for id in reversed(mail.references) if (found := _OWN_ID.match(id)))
    return next(own, None) or digest(next(iter(mail.references), mail.id) or otherwise)[:12]


def request_answered(mail: Headers) -> str:
    return (found["request"] or "") if (found := _OWN_ID.match(mail.parent)) else ""


def answers_own(mail: Headers) -> bool:
    return bool(_OWN_ID.match(mail.parent))


def quotes_unchanged(mail: Headers, history: str) -> bool:
    """Whether a history is certainly no more than the mail of swarm's that is answered."""
    found = _OWN_ID.match(mail.parent)
    return found is not None and found["text"] == _mark(found["key"], trimming.body_of(history))


def has_new_subject(mail: Headers, known: Json | None) -> bool:
    """`known` is what `to_answer` gave for the sender's last mail in the thread."""
    topic = trimming.topic(mail.subject)
    if (found := _OWN_ID.match(mail.parent)) and found["subject"]:
        return found["subject"] != _mark(found["key"], topic)
    if known:
        return trimming.topic(known["subject"]) != topic
    return not trimming.is_answer(mail.subject)


def own_id(thread: str, key: str, request: str, address: str, subject: str, text: str) -> str:
    """The same at each attempt. Without a thread, the mail starts one."""
    thread = thread if re.fullmatch("[0-9a-f]{12}", thread) else digest(thread or key)[:12]
    key = digest(key)[:24]
    marks = _mark(key, trimming.topic(subject)) + _mark(key, text)
    return f"<swarm.{thread}.{key}_{marks}{'.' * bool(request)}{request}@{address.partition('@')[2]}>"


def _mark(key: str, text: str) -> str:
    return digest(key, _LAYOUT.sub("", text))[:8]


def to_answer(mail: Headers) -> Json:
    """What a reply needs. Of a long thread's ids, the first and the latest are enough."""
    ids = list(filter(None, [*mail.references, mail.id]))
    return {"subject": excerpt(mail.subject, 500), "references": ids[:1] + ids[1:][-_MOST_REFERENCES:]}
