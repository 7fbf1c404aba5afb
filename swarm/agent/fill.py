"""How much of a model's window a request takes."""

from typing import NamedTuple

from swarm.config.models import Model
from swarm.core.conversation import Conversation
from swarm.core.text import estimate_tokens

_SPARSEST = 8  # bytes for a token. A server that counts fewer has cut the prompt, or left out what it cached.


class Fill(NamedTuple):
    """How full the next request would leave a model's window."""

    model: Model
    size: int  # bytes
    tokens: int

    @property
    def at_least(self) -> int:
        return max(self.tokens, self.size // _SPARSEST)


def measure(conversation: Conversation, model: Model, size: int) -> Fill:
    """What the provider counted in the latest request, plus an estimate of what is new."""
    known, counted = conversation.measured
    if not known:
        return Fill(model, size, estimate_tokens(size))
    return Fill(model, size, counted + estimate_tokens(size - known) if size >= known else counted * size // known + 1)
