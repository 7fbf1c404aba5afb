"""A file as it crosses the wire with a task or a steer."""

import base64
import binascii
import re
from collections.abc import Iterator

from pydantic import BaseModel, ConfigDict, Field, field_serializer, field_validator

from swarm.core.files import File

_SLICE = 1 << 20  # other threads get a turn after each
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,")
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


class Attachment(BaseModel):
    """A file that goes with a task or a steer."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, from_attributes=True)

    name: str = Field(min_length=1, max_length=1000)
    data: bytes = Field(repr=False, description="In base64.", json_schema_extra={"format": "byte"})
    media_type: str | None = Field(None, max_length=255, description="By default the content or the name decides.")

    @property
    def file(self) -> File:
        return File(self.name, self.data, self.media_type)

    @field_validator("data", mode="before")
    @classmethod
    def _decode(cls, data: object) -> bytes:
        if isinstance(data, bytes):
            return data
        if not isinstance(data, str):
            raise ValueError("must be the file's bytes in base64")
        try:
            return b"".join(_decoded(data))
        except ValueError:
            raise ValueError("is not base64") from None

    @field_serializer("data", when_used="json")
    def _encode(self, data: bytes) -> str:
        return base64.b64encode(data).decode()


def _decoded(text: str) -> Iterator[bytes]:
    """In either alphabet, with or without lines and padding, and also as a `data:` URL."""
    opening, left = _DATA_URL.match(text), b""
    for start in range(opening.end() if opening else 0, len(text), _SLICE):
        digits = left + text[start : start + _SLICE].encode("ascii").translate(_URL_SAFE, b" \t\r\n")
        whole = max(len(digits.rstrip(b"=")) - 1, 0) // 4 * 4  # the last group waits, as only it may have padding
        yield binascii.a2b_base64(digits[:whole], strict_mode=True)
        left = digits[whole:]
    left = left.rstrip(b"=")
    yield binascii.a2b_base64(left + b"=" * (-len(left) % 4), strict_mode=True)
