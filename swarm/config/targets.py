"""What `deliver:` and `alerts:` may name. `store.outbox.destinations` says where each form leads."""

import re
from typing import Annotated

from pydantic import AfterValidator

from swarm.config.base import Listed
from swarm.config.mail import ADDRESS

_SUBJECT = re.compile(r"[\w-]+(\.[\w-]+)*")
_LONGEST_SUBJECT = 255
_FORMS = {"chat": re.compile(r"[\w-]+:\S{1,255}"), "webhook": re.compile(r"[\w-]+"), "terminal": re.compile(r"[\w-]+")}


def _subject(text: str) -> str:
    subject = text.strip()
    if subject.startswith(("$", "_INBOX.")):
        raise ValueError(f"{subject[:100]!r} is one of the broker's own subjects. Name another, such as ops.reports")
    if set(subject) & set("*>+#"):
        raise ValueError(f"{subject[:100]!r} has a wildcard. Name one subject, such as ops.reports")
    if len(subject) > _LONGEST_SUBJECT or not _SUBJECT.fullmatch(subject):
        raise ValueError(
            f"a subject is up to {_LONGEST_SUBJECT} letters, digits, '_' or '-', "
            "with '.' between its parts (on MQTT too), such as ops.reports"
        )
    return subject


def _target(text: str) -> str:
    lane, colon, address = text.strip().partition(":")
    if ADDRESS.fullmatch(to := text.strip().removeprefix("mailto:").removeprefix("email:")):
        raise ValueError(f"an e-mail address needs its bridge before it, as in chat:email:{to}")
    if not colon:
        return _subject(text)
    form = _FORMS.get(lane := lane.lower())
    if form is None or not form.fullmatch(address := address.strip()):
        raise ValueError("a target is a subject, chat:<bridge>:<chat> or webhook:<name>, or terminal:<agent>")
    bridge, _, chat = address.partition(":")
    return f"{lane}:{bridge}:{chat.lower()}" if ADDRESS.fullmatch(chat.partition("/")[0]) else f"{lane}:{address}"


Target = Annotated[str, AfterValidator(_target)]
"""A subject on the bus, `chat:<bridge>:<chat>`, `terminal:<agent>` or `webhook:<name>`."""
Targets = Annotated[list[Target], Listed]
"""One target, or a list of them."""
