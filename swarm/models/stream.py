"""Reading a reply's JSON, whether it comes as server-sent events or as one document."""

import codecs
import json
from abc import ABC, abstractmethod
from typing import Any

import orjson

from swarm.core.entries import Reply, Tokens
from swarm.core.text import Json, valid
from swarm.models.base import ModelError, OnText
from swarm.models.failures import failure_of


class Reader(ABC):
    """Takes a body in pieces of any size. A subclass gives meaning to its events."""

    def __init__(self, origin: str, on_text: OnText) -> None:
        self.tokens = Tokens()
        self.finish: str | None = None  # why the model stopped
        self.done = False  # the end marker has come
        self.progress = 0  # rises with the first event, and with each that adds to the reply
        self._origin = origin
        self._on_text = on_text
        self._text: list[str] = []
        self._rest: list[bytes] = []  # joined only once a line or the body is whole, which keeps a long one linear
        self._unparsed = b""  # an event whose data goes on in the next line
        self._streamed: bool | None = None
        self._lenient = False

    def feed(self, data: bytes) -> None:
        if self._streamed is None:
            data, self._rest = (b"".join(self._rest) + data).removeprefix(codecs.BOM_UTF8).lstrip(), []
            if len(data) >= len(codecs.BOM_UTF8):
                self._streamed = not data.startswith((b"{", b"["))
        self._rest.append(data)
        if not (self._streamed and b"\n" in data):
            self.progress += bool(data and not self._streamed)
            return
        *lines, rest = b"".join(self._rest).split(b"\n")
        self._rest = [rest]
        for line in lines:
            if line.startswith(b"data:"):
                self._data(line[5:])
            elif self._unparsed and not line.strip():
                raise ModelError("transient", "the reply holds an event that is not JSON")
            elif line.startswith(b"error:"):
                raise failure_of(200, self._parse(line[6:]) or line[6:].decode(errors="replace"))

    def end(self) -> Reply:
        """The reply, once the body is over. Raises if it is incomplete."""
        if (rest := b"".join(self._rest)) and not self.done:
            self._data(rest.removeprefix(b"data:"))
        if self.finish is None and not self.done:
            raise ModelError("transient", "the reply broke off" if self.progress else "the reply was empty")
        reply = self._reply(valid("".join(self._text)))
        if self._lenient and reply.extras:
            reply.extras = _made_valid(reply.extras)
        return reply

    @abstractmethod
    def _event(self, event: Json) -> None: ...

    @abstractmethod
    def _reply(self, text: str) -> Reply: ...

    def _add_text(self, text: str) -> None:
        self._advance(text)
        self._text.append(text)
        self._on_text(valid(text) if self._lenient else text)

    def _advance(self, piece: str) -> None:
        """Empty events and endless white space do not count as progress."""
        if piece and not piece.isspace():
            self.progress += 1

    def _data(self, data: bytes) -> None:
        if self.done:
            return
        if len(data) < 12 and data.strip() in (b"[DONE]", b""):
            self.done = bool(data.strip())
            return
        data, self._unparsed = self._unparsed + data, b""
        if (event := self._parse(data)) is None:
            self._unparsed = data
        elif not isinstance(event, dict) or event.get("error") or "error" in (event.get("object"), event.get("type")):
            raise failure_of(200, event)
        elif event.get("type") != "ping":
            self.progress = self.progress or 1
            try:
                self._event(event)
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise ModelError("transient", f"the reply holds an event of an unknown shape ({error!r})") from None

    def _parse(self, data: bytes) -> Any:
        try:
            return orjson.loads(data)
        except orjson.JSONDecodeError:
            self._lenient = True
        try:  # half a surrogate pair, a raw control character or a stray byte
            return json.loads(data.decode(errors="replace"), strict=False)
        except (ValueError, RecursionError):
            return None


def count(value: Any) -> int:
    """A number of tokens, or 0 for whatever is not one."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 12:
        return int(value)
    return int(value) if isinstance(value, int | float) and 0 < value < 1e12 else 0


def _made_valid(value: Any) -> Any:
    if isinstance(value, dict):
        return {valid(key): _made_valid(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_made_valid(item) for item in value]
    return valid(value) if isinstance(value, str) else value
