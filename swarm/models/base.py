"""What the rest of swarm knows of a model."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

from swarm.core.conversation import Conversation
from swarm.core.entries import Reply, Target, Tokens
from swarm.models.images import Body, ShownImages, StreamedBody
from swarm.models.quota import Quota

Failure = Literal["transient", "rate_limit", "billing", "key", "input_too_long", "output_limit", "refusal", "request"]
# What an error says is wrong, where that is more exact than its kind.
Diagnosis = Literal[
    "no_such_model",
    "no_such_path",
    "no_tools",
    "needs_responses",
    "needs_chat",
    "field_refused",
    "roles",
    "call_ids",
    "stale_reasoning",
    "bad_generation",
]
OnText = Callable[[str], None]
REVISION = 1  # of the encoding of requests. See `Target`


class ModelError(Exception):
    """A failed model call, classified once, by its adapter."""

    def __init__(self, kind: Failure, message: str, retry_after: float | None = None, advice: str = "") -> None:
        super().__init__(message)
        self.advice = advice  # in place of the usual one for its kind
        self.kind = kind
        self.retry_after = retry_after
        self.used: Tokens | None = None  # what the provider had counted when the call failed
        self.diagnosis: Diagnosis | None = None
        self.field: str | None = None  # of the request, for `field_refused`
        self.window: int | None = None  # the most tokens that the server takes in one call, if the error shows that
        self.is_forbidden = False  # a 403, which a filter may give to one request, and a provider to a whole account
        self.adapted = False  # the model's settings have changed since, so the next request will differ

    @property
    def is_retryable(self) -> bool:
        """Whether the same request may succeed later."""
        return self.kind in ("transient", "rate_limit")

    @property
    def is_refused_account(self) -> bool:
        return self.kind in ("key", "billing")


class Request(NamedTuple):
    body: bytes  # with a mark in the place of each image
    digest: str  # SHA-256
    weight: int = 0  # of its images: see `images.weight_of`
    streamed: StreamedBody | None = None

    @property
    def size(self) -> int:
        """What its tokens are estimated from."""
        return len(self.body) + self.weight

    @property
    def payload(self) -> Body:
        return self.streamed or self.body


class Encoder(Protocol):
    """Encodes one generation of a conversation for one provider. It encodes each message once."""

    images: ShownImages

    def catch_up(self, conversation: Conversation) -> int:
        """Take in the messages that are new, and give the request's size so far."""

    def request(self, notice: str | None, max_output: int, *, tools: bool) -> Request: ...


class Provider(Protocol):
    target: Target
    quota: Quota | None  # by the headers of its latest response

    async def complete(self, body: Body, on_text: OnText) -> Reply:
        """Make one attempt. Gives a whole reply, or raises `ModelError`."""

    async def window(self) -> int | None:
        """The model's real window, if its server is local and reports it."""

    async def close(self) -> None: ...


def ignore(text: str) -> None:
    """For a reply that nobody follows while it streams."""
