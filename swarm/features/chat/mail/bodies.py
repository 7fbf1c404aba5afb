"""A mail's text and files, from its MIME parts. It gives built-in types, to run in a process of its own."""

import email
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from email.message import Message
from email.policy import Compat32
from mimetypes import guess_extension
from typing import Any, cast

from swarm.core.text import Json, clip
from swarm.features.chat.mail.headers import decode, readable
from swarm.tools.parsing.markup import select
from swarm.tools.parsing.pages import whole_text

_LONGEST_TEXT = 200_000
_MOST_FILES = 100  # that are even named
_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_OPENS, _CLOSES, _SIGNS = "\ufdd3\ufdd4\ufdd5"  # noncharacters, which carry the page's structure through to its text


class _Utf8Headers(Compat32):
    """Many senders write a file's name as it is."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value.encode(errors="surrogateescape").decode(errors="replace")


@dataclass
class Body:
    text: str = ""
    forwards: list[tuple[str, str]] = field(default_factory=list)  # the author and the text of each attached mail
    files: list[Json] = field(default_factory=list)
    is_encrypted: bool = False


def read(raw: bytes) -> Json:
    """The fields of a `Body`."""
    body = Body()
    body.text = _text_of(email.message_from_bytes(raw, policy=_Utf8Headers()), "", body)
    return asdict(body)


def content_of(raw: bytes, encoding: str) -> bytes:
    """The bytes of one part, from the form in which they travel."""
    part = Message()
    part["Content-Transfer-Encoding"] = encoding
    part.set_payload(raw.decode("ascii", "surrogateescape"))
    return cast(bytes, part.get_payload(decode=True))


def _text_of(mail: Message, prefix: str, body: Body) -> str:
    texts = _texts(mail, prefix.rstrip(".") if mail.get_content_maintype() == "multipart" else f"{prefix}1", body)
    return clip("\n".join(texts), _LONGEST_TEXT, "the room for a mail")


def _texts(part: Any, section: str, body: Body) -> Iterator[str]:
    """What a reader is shown. All else goes to `body`, under the number by which IMAP knows it."""
    kind = part.get_content_type()
    if kind in _ENCRYPTED:
        body.is_encrypted = True
    elif kind == "message/rfc822" and part.is_multipart() and _encoding(part) not in ("base64", "quoted-printable"):
        mail = part.get_payload(0)
        text = f"Subject: {readable(mail.get('subject', ''))}\n\n{_text_of(mail, f'{section}.', body)}"
        body.forwards.append((readable(mail.get("from", "")), text))
    elif part.get_content_maintype() == "multipart" and part.is_multipart():
        children = enumerate(part.get_payload(), 1)
        texts = ["\n".join(_texts(child, f"{section}.{number}".lstrip("."), body)) for number, child in children]
        shown = list(filter(str.strip, texts))
        yield from shown[:1] if kind == "multipart/alternative" else shown  # the first is the plainest
    elif _is_text(part):
        text = re.sub(r"\r\n?", "\n", decode(part.get_payload(decode=True), part.get_content_charset()))
        yield _from_html(text) if kind == "text/html" else _unflowed(text, part)
    elif kind not in _SIGNATURES and len(body.files) < _MOST_FILES:
        body.files.append(_file(part, section))


def _is_text(part: Message) -> bool:
    """A multipart whose boundary is missing has only text."""
    is_textual = part.get_content_type() in ("text/plain", "text/html") or part.get_content_maintype() == "multipart"
    return is_textual and part.get_content_disposition() != "attachment" and not part.get_filename()


def _encoding(part: Message) -> str:
    return readable(part.get("content-transfer-encoding", "7bit")).lower()[:20]


def _file(part: Message, section: str) -> Json:
    kind = part.get_content_type()
    return {
        "name": readable(part.get_filename() or "") or f"attachment{guess_extension(kind) or ''}",
        "size": len(part.get_payload(decode=True) or b""),
        "media_type": kind,
        "section": section,
        "encoding": _encoding(part),
        "is_embedded": "content-id" in part and part.get_content_disposition() != "attachment",
    }


def _unflowed(text: str, part: Message) -> str:
    """In `format=flowed` (RFC 3676), a line that ends in a space goes on in the next."""
    if str(part.get_param("format")).lower() != "flowed":
        return text
    end = -1 if str(part.get_param("delsp")).lower() == "yes" else None
    pieces, open_depth = [], None
    for line in text.split("\n"):
        depth, words = len(line) - len(line.lstrip(">")), line.lstrip(">").removeprefix(" ")
        if depth != open_depth or words == "-- ":
            pieces.append("\n" + ">" * depth + " " * bool(depth))
        open_depth = depth if words.endswith(" ") and words != "-- " else None
        pieces.append(words if open_depth is None else words[:end])
    return "".join(pieces)[1:]


def _from_html(html: str) -> str:
    """With quotes and signatures marked as they are in plain mail."""
    from resiliparse.parse.html import HTMLTree

    tree: Any = HTMLTree.parse(html)

    def line(mark: str) -> Any:
        (element := tree.create_element("div")).text = mark
        return element

    for quote in select(tree.document, "blockquote"):
        quote.before(line(_OPENS))
        quote.append(line(_CLOSES))
    for signature in select(tree.document, ".gmail_signature, .moz-signature, #Signature"):
        signature.before(line(_SIGNS))
    lines, depth = [], 0
    for text in whole_text(tree.document.html).split("\n"):
        if text.strip() in (_OPENS, _CLOSES):
            depth += 1 if _OPENS in text else -1
        else:
            lines.append("> " * min(depth, 10) + ("-- " if text.strip() == _SIGNS else text))
    return re.sub(f"[{_OPENS}{_CLOSES}{_SIGNS}]", "", "\n".join(lines))
