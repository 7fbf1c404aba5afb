"""Files that go with tasks, steers and results. Their bytes are stored once, and everything else refers to them."""

import hashlib
import mimetypes
import re
import unicodedata
from dataclasses import dataclass
from pathlib import PurePosixPath

from swarm.core.errors import TooLarge

MOST_FILES = 20  # with one task, steer or tool result
MOST_ATTACHED_BYTES = 25 * 1024 * 1024  # of all that come with one task or steer
UNKNOWN_TYPE = "application/octet-stream"

_MEDIA_TYPE = re.compile(r"[a-z0-9][\w.+-]{0,60}/[a-z0-9][\w.+-]{0,120}", re.ASCII)
_SIGNATURES = {
    rb"\xff\xd8\xff": "image/jpeg",
    rb"\x89PNG\r\n": "image/png",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
    rb"%PDF-": "application/pdf",
}
# Python knows these only where the host has a list of its own.
_BY_SUFFIX = {
    **dict.fromkeys((".ogg", ".oga", ".opus"), "audio/ogg"),
    ".m4a": "audio/mp4",
    ".flac": "audio/flac",
    ".md": "text/markdown",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


@dataclass(frozen=True, slots=True)
class StoredFile:
    """Stands for a file in an entry. An image that has been fitted for models has its size in pixels."""

    name: str
    media_type: str
    size: int
    sha256: str
    width: int = 0
    height: int = 0


@dataclass(frozen=True, slots=True, repr=False)
class File:
    """A file's name and content. Without a `media_type`, the content or the name decides."""

    name: str
    data: bytes
    media_type: str | None = None

    def __repr__(self) -> str:
        return f"<File {self.name}, {len(self.data):,} bytes>"

    def stored(self) -> StoredFile:
        name = safe_name(self.name)
        return StoredFile(name, self._type(name), len(self.data), hashlib.sha256(self.data).hexdigest())

    def _type(self, name: str) -> str:
        """Names and senders are often wrong about an image, so its first bytes go first."""
        for signature, media_type in _SIGNATURES.items():
            if re.match(signature, self.data, re.DOTALL):
                return media_type
        given = (self.media_type or "").partition(";")[0].strip().lower()
        if given != UNKNOWN_TYPE and _MEDIA_TYPE.fullmatch(given):
            return given
        guessed, compression = mimetypes.guess_type(name)
        return _BY_SUFFIX.get(PurePosixPath(name).suffix.lower()) or (not compression and guessed) or UNKNOWN_TYPE


def require_room(attached_bytes: int) -> None:
    if attached_bytes > MOST_ATTACHED_BYTES:
        raise TooLarge(
            f"The attachments are too large: the limit for all together is {MOST_ATTACHED_BYTES:,} bytes (25 MB)."
        )


def is_image(media_type: str) -> bool:
    """SVG is text, which a model reads as such."""
    return media_type.startswith("image/") and "svg" not in media_type


def is_audio(media_type: str) -> bool:
    return media_type.startswith("audio/")


def safe_name(name: str) -> str:
    """One short part of a path, which is not hidden and means nothing to a shell."""
    last = re.split(r"[/\\]", unicodedata.normalize("NFC", name[-1000:]))[-1]
    plain = re.sub(r"[^\w.-]+", "_", last).encode()[-120:].decode(errors="ignore")
    return plain.strip("._-") or "file"
