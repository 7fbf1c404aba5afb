"""What the rest of swarm knows of a model."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

from swarm.core.conversation import Conversation
from swarm.core.entries import Reply, Target, Tokens

Failure = Literal["transient", "rate_limit", "billing", "key", "input_too_long", "output_limit", "refusal", "request"]
OnText = Callable[[str], None]


class ModelError(Exception):
    """A failed model call, classified once, by its adapter."""

    def __init__(self, kind: Failure, message: str, retry_after: float | None = None, advice: str = "") -> None:
        super().__init__(message)
        self.advice = advice  # in place of the usual one for its kind
        self.kind = kind
        self.retry_after = retry_after
        self.used: Tokens | None = None  # what the provider had counted when the call failed

    @property
    def passes(self) -> bool:
        """Whether the same request may succeed later."""
        return self.kind in ("transient", "rate_limit")


class Request(NamedTuple):
    body: bytes
    digest: str  # SHA-256


class Encoder(Protocol):
    """Words one generation of a conversation for one provider. It encodes each message once."""

    def catch_up(self, conversation: Conversation) -> int:
        """Take in the messages that are new, and give the size in bytes so far."""

    def request(self, notice: str | None, max_output: int, *, tools: bool) -> Request: ...


class Provider(Protocol):
    target: Target

    async def complete(self, body: bytes, on_text: OnText) -> Reply:
        """Make one attempt. Gives a whole reply, or raises `ModelError`."""

    async def close(self) -> None: ...
