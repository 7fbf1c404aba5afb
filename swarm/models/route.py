"""What all the runs on one model share: the one way to ask it, its back-off, its circuit breaker and its slots."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from swarm.config.models import Model
from swarm.core.backoff import backoff
from swarm.core.conversation import Conversation
from swarm.core.entries import Reply, Tokens
from swarm.core.text import estimate_tokens, excerpt
from swarm.models import markup
from swarm.models.adapting import Settings
from swarm.models.base import ModelError, OnText, Provider, Request, ignore
from swarm.models.failures import advice_for
from swarm.models.markup.streaming import MarkupFilter
from swarm.models.window import is_local, silent_truncation

T = TypeVar("T")
MOST_ADAPTATIONS = 8  # in one call
_PROBE_SECONDS = 2.0  # while the breaker is open, one request in this time finds out whether the model is back


class Route:
    def __init__(self, name: str, model: Model, provider: Provider) -> None:
        self.name = name
        self.settings = Settings(name, model, provider)
        self.slots = asyncio.Semaphore(model.concurrent) if model.concurrent else None
        self.error: ModelError | None = None  # the latest failure, until a call succeeds
        self._rounds = 0  # of failures in a row; calls that were in flight together count once
        self._failed_at = self._not_before = 0.0
        self._asked_until = 0.0  # by `Retry-After`, which no shorter back-off overrides
        self._local = is_local(model)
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
                self.failed(error, began)
                error.adapted = not error.is_retryable and (provider is not self.provider or self.settings.adapt(error))
                raise
            reply = Reply("", tokens=error.used or Tokens(), flaw=f"{markup.UNREADABLE} ({excerpt(str(error), 300)})")
        if self.error:
            self.succeeded(began)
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
        """What happened to which model, and what to do."""
        return f"model {self.name}: {str(error).rstrip('.')}. {advice_for(self.name, self.settings.configured, error)}."

    @property
    def pause(self) -> float:
        """Seconds until the next request should go out."""
        return max(0.0, max(self._not_before, self._asked_until) - time.monotonic())

    @property
    def broken(self) -> bool:
        """Whether the breaker is open, so that a fallback is better than a wait."""
        return self.error is not None and (self._rounds > self.model.retries or not self.error.is_retryable)

    def probe(self) -> None:
        """Let this request through an open breaker, and hold back the others."""
        if self.broken:
            self._not_before = max(self._not_before, time.monotonic() + _PROBE_SECONDS)

    def succeeded(self, began: float) -> None:
        if began >= max(self._failed_at, self._asked_until):  # an earlier call says nothing about now
            self.error, self._rounds, self._not_before = None, 0, 0.0

    def failed(self, error: ModelError, began: float) -> None:
        """Take note of a failure, if it is the model's and not one request's."""
        if not (error.is_retryable or error.kind in ("key", "billing")):
            return
        now, longest = time.monotonic(), self.model.backoff_seconds
        self.error = ModelError(error.kind, str(error))  # without the traceback, which holds the request
        if began >= self._failed_at:
            self._rounds, self._failed_at = self._rounds + 1, now
            self.settings.expire_window()  # the server may come back with another
            self._not_before = now + (backoff(self._rounds, longest=longest) if error.is_retryable else longest)
        if error.retry_after:
            self._asked_until = max(self._asked_until, now + error.retry_after * random.uniform(1.0, 1.1))
