"""Writing a mail."""

import re
from collections.abc import Sequence
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate

from swarm.core.files import UNKNOWN_TYPE, File
from swarm.core.text import Json, excerpt
from swarm.features.chat.mail import threads, trimming
from swarm.features.chat.platforms.base import AGAIN
from swarm.features.chat.styled import Styled, as_html

_POLICY = SMTP.clone(cte_type="7bit")
_UNFOLDED = _POLICY.clone(refold_source="none")  # folding would encode a long id, which then matches nothing
_GREETING = re.compile(
    r"(hi|hello|hey|dear|good (morning|afternoon|evening|day)|hallo|guten (morgen|tag|abend)|liebe[r]?|bonjour|hola)"
    r"\b,?( [\w.-]+){0,2}\W*|(\S+ ){0,3}\S+,|\W*",
    re.I,
)


def compose(
    sender: str, chat: str, thread: Json | None, text: Styled, files: Sequence[File], key: str, request: str = ""
) -> bytes:
    """`thread` describes the mail that this answers, if any. `request` is the id of any request for approval in it."""
    to, _, name = chat.partition("/")
    words = text.text.removeprefix(AGAIN.text)
    subject = _subject(thread, words).replace("=?", "= ?")  # which would be decoded, line breaks and all
    mail = EmailMessage(_POLICY)
    mail["From"], mail["To"], mail["Date"] = sender, to, formatdate(usegmt=True)
    mail["Subject"] = subject
    mail["Auto-Submitted"] = "auto-replied" if thread else "auto-generated"
    mail["X-Auto-Response-Suppress"] = "All"
    mail.set_raw("Message-ID", threads.own_id(name, key, request, sender, subject, words))
    if thread and thread["references"]:
        mail.set_raw("In-Reply-To", thread["references"][-1])
        mail.set_raw("References", "\n ".join(thread["references"]))
    mail.set_content(text.plain)
    if any(text.styles):
        mail.add_alternative(f'<div style="white-space: pre-wrap">{as_html(text)}</div>', subtype="html")
    for file in files:
        is_plain = file.media_type and not file.media_type.startswith(("message/", "multipart/"))
        kind, _, subtype = (str(file.media_type) if is_plain else UNKNOWN_TYPE).partition("/")
        mail.add_attachment(file.data, maintype=kind, subtype=subtype, filename=file.name)
    return mail.as_bytes(policy=_UNFOLDED)


def _subject(thread: Json | None, text: str) -> str:
    if thread is None:
        lines = [line.strip() for line in text.strip().split("\n", 20)[:20]]
        return excerpt(next((line for line in lines if not _GREETING.fullmatch(line[:200])), lines[0]), 70)
    return str(thread["subject"]) if trimming.is_answer(thread["subject"]) else f"Re: {thread['subject']}".strip()
