"""Images in requests.

An encoder writes a mark where an image's base64 belongs, and the image is read from the store while the request is
sent. So a run holds none in memory. A mark stands between NUL bytes, which JSON never holds, so no text can forge one.
"""

import base64
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from math import ceil

import orjson

from swarm.core.entries import Message, Target, ToolResult
from swarm.core.files import StoredFile

_BYTES_PER_TOKEN = 4  # as `estimate_tokens` has it
# OpenAI's rules, by the model's name: the tokens for an image and for each of its tiles, or for each patch.
_TILED = {r"gpt-4o-mini": (2833, 5667), r"(gpt-(4o|4\.[15]|4-turbo|5)|o[13])(?!\.|-mini|-nano)": (85, 170)}
_PATCHED = {r"gpt-.*-nano": 2.46, r"gpt-.*-mini": 1.62, r"o4-mini": 1.72}


class ShownImages:
    """The images of the messages that one encoder has taken in."""

    def __init__(self, target: Target) -> None:
        self.count = 0
        self.size = 0  # in bytes
        self.weight = 0
        self._target = target

    def take(self, message: Message | ToolResult) -> tuple[str, tuple[StoredFile, ...]]:
        """A message's text and images as this model gets them."""
        if not (images := message.images):
            return message.text, ()
        if not self._target.options.get("images"):
            names = ", ".join(image.name for image in images)
            return f"{message.text}\n[swarm] You cannot see images, so you were not shown {names}. Do not guess.", ()
        self.count += len(images)
        self.size += sum(image.size for image in images)
        self.weight += sum(weight_of(image, self._target) for image in images)
        return message.text, images


class StreamedBody:
    """The body of a request that has images."""

    def __init__(self, marked: bytes, read: Callable[[str], Awaitable[bytes]]) -> None:
        texts_and_marks = marked.split(b"\0")
        marks = [mark.decode().split() for mark in texts_and_marks[1::2]]
        self._texts, self._read = texts_and_marks[::2], read
        self.contents = [sha256 for sha256, _ in marks]
        self.length = sum(map(len, self._texts)) + sum(ceil(int(size) / 3) * 4 for _, size in marks)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for text, sha256 in zip(self._texts, self.contents, strict=False):
            yield text
            yield base64.b64encode(await self._read(sha256))
        yield self._texts[-1]


Body = bytes | StreamedBody


async def whole(body: Body) -> bytes:
    return body if isinstance(body, bytes) else b"".join([piece async for piece in body])


def as_base64(image: StoredFile, prefix: str = "") -> orjson.Fragment:
    return orjson.Fragment(f'"{prefix}\0{image.sha256} {image.size}\0"')


def as_url(image: StoredFile) -> orjson.Fragment:
    return as_base64(image, f"data:{image.media_type};base64,")


def weight_of(image: StoredFile, target: Target) -> int:
    """The bytes of text that take as many tokens. Windows and budgets count an image as that."""
    return tokens_of(image.width, image.height, target.model) * _BYTES_PER_TOKEN if target.options.get("images") else 0


def tokens_of(width: int, height: int, model: str) -> int:
    """For a fitted image. Anthropic counts patches of 28 pixels, and that is the guess for unknown models too."""
    name = model.lower().rpartition("/")[2]
    for pattern, (base, each) in _TILED.items():
        if re.match(pattern, name):
            scale = min(1, 768 / min(width, height))
            return base + each * ceil(round(width * scale) / 512) * ceil(round(height * scale) / 512)
    for pattern, factor in _PATCHED.items():
        if re.match(pattern, name):
            return ceil(ceil(width / 32) * ceil(height / 32) * factor)
    return ceil(width / 28) * ceil(height / 28)
