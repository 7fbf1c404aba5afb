"""The one way to ask a model, with the settings that its server has turned out to need."""

import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from swarm.config.models import Model
from swarm.core.conversation import Conversation
from swarm.core.entries import Reply, Tokens
from swarm.core.text import estimate_tokens, excerpt
from swarm.models import markup
from swarm.models.adapting import Settings
from swarm.models.base import ModelError, OnText, Provider, Request, ignore
from swarm.models.failures import explained
from swarm.models.markup.streaming import MarkupFilter
from swarm.models.traffic import Traffic
from swarm.models.window import is_local, silent_truncation

T = TypeVar("T")
MOST_ADAPTATIONS = 8  # in one call


class Route:
    def __init__(self, traffic: Traffic, provider: Provider) -> None:
        self.name, self.traffic = traffic.name, traffic
        self.settings = Settings(traffic.name, traffic.model, provider)
        self._local = is_local(traffic.model)
        self._opens_reasoning = False  # its chat template writes the opening tag, so replies begin in reasoning

    @property
    def model(self) -> Model:
        return self.settings.model

    @property
    def provider(self) -> Provider:
        return self.settings.provider

    async def ask(
        self, provider: Provider, request: Request, conversation: Conversation, on_text: OnText = ignore
    ) -> Reply:
        """Make one attempt with a request that was encoded for `provider`. Raises `ModelError`."""
        began, shown = time.monotonic(), MarkupFilter(on_text, in_reasoning=self._opens_reasoning)
        try:
            reply = await provider.complete(request.payload, shown.feed)
            stated = self.settings.stated_window
            if cut := silent_truncation(conversation, request.size, reply.tokens.input, stated, self._local):
                cut.used = reply.tokens
                raise cut
        except ModelError as error:
            if error.diagnosis != "bad_generation":
                error.adapted = not error.is_retryable and (provider is not self.provider or self.settings.adapt(error))
                raise
            reply = Reply("", tokens=error.used or Tokens(), flaw=f"{markup.UNREADABLE} ({excerpt(str(error), 300)})")
        if not reply.tokens.input:
            written = len(reply.text) + sum(len(call.arguments) for call in reply.calls)
            output = reply.tokens.output or estimate_tokens(written)
            reply.tokens = Tokens(estimate_tokens(request.size), 0, output)
        if self._opens_reasoning and reply.cut and "</think>" not in reply.text:
            reply.text = f"<think>{reply.text}"
        self._opens_reasoning |= markup.extract(reply, conversation)
        shown.finish("" if reply.flaw else reply.text)
        reply.seconds = time.monotonic() - began
        return reply

    async def adapting(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """For a call outside a run: make an attempt, and again whenever its failure has changed the settings."""
        for _ in range(MOST_ADAPTATIONS):
            try:
                return await attempt()
            except ModelError as error:
                if not error.adapted:
                    raise
        return await attempt()

    def explain(self, error: ModelError) -> str:
        return explained(self.name, self.settings.configured, error)
