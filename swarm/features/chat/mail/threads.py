"""Which conversation a mail belongs to. A chat is `<address>/<thread>`, so nobody can write into another's.

The id of each mail that swarm sends names its thread, and any request for approval in it. An answer repeats that id.
"""

import hashlib
import re

from swarm.core.text import Json, excerpt
from swarm.features.chat.mail.headers import Headers

_OWN_ID = re.compile(r"<swarm\.(?P<thread>[0-9a-f]{12})\.\w+(?:\.(?P<request>a[0-9a-f]{12}))?@")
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


def own_id(thread: str, key: str, request: str, address: str) -> str:
    """The same at each attempt. Without a thread, the mail starts one."""
    thread = thread if re.fullmatch("[0-9a-f]{12}", thread) else digest(thread or key)[:12]
    return f"<swarm.{thread}.{digest(key)[:24]}{'.' * bool(request)}{request}@{address.partition('@')[2]}>"


def to_answer(mail: Headers) -> Json:
    """What a reply needs. Of a long thread's ids, the first and the latest are enough."""
    ids = list(filter(None, [*mail.references, mail.id]))
    return {"subject": excerpt(mail.subject, 500), "references": ids[:1] + ids[1:][-_MOST_REFERENCES:]}
