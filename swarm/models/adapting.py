"""A model's settings, as swarm changes them where its server says how a request must differ.

A key that the user has set is never overridden, except a window that is larger than the real one.
"""

import asyncio
import json
import logging
import re
import time
from collections.abc import Iterator

from swarm.config.models import Model
from swarm.core.text import Json
from swarm.models.adapters import provider_for
from swarm.models.base import ModelError, Provider
from swarm.models.failures import OUTPUT_FIELDS
from swarm.models.window import SMALLEST_WINDOW

log = logging.getLogger(__name__)

Changes = Json  # keys of a model in `agents.yaml`
_OPTIONAL_FIELDS = ("stream_options", "include", "prompt_cache_key")  # that swarm sends, and can do without
_NO_IMAGES = re.compile(
    r"image(_url| input)?s? (is|are) (only|not) supported|not support (vision|image)", re.IGNORECASE
)
_WINDOW_SECONDS = 300.0  # after which a local server is asked for its window again


class Settings:
    def __init__(self, name: str, model: Model, provider: Provider) -> None:
        self.configured = model
        self.changes: Changes = {}
        self.model = model  # with those changes
        self.provider = provider
        self.stated_window: int | None = None
        self._name = name
        self._tried: list[Changes] = []
        self._providers = {"": provider}  # by changes. Calls may still be in flight on an earlier one
        self._window_due = 0.0
        self._window_lock = asyncio.Lock()

    async def learn_window(self) -> None:
        """Call this before encoding a request."""
        if time.monotonic() < self._window_due:
            return
        async with self._window_lock:
            if time.monotonic() < self._window_due:
                return
            stated = await self.provider.window()
            self._window_due = time.monotonic() + _WINDOW_SECONDS
        if stated and stated != self.stated_window:
            self.stated_window = stated
            self._change({"context_window": min(stated, self.configured.context_window or stated)})
            if stated < (self.configured.context_window or 0):
                log.warning("model %s: its server's window is only %d tokens, so that applies.", self._name, stated)

    def expire_window(self) -> None:
        self._window_due = 0.0

    def adapt(self, error: ModelError) -> bool:
        """Make the first change that the error asks for and that has not been tried."""
        for changes in _remedies(self.configured, self.model, error):
            if (whole := self.changes | changes) != self.changes and whole not in self._tried:
                self._tried.append(whole)
                self._change(changes)
                log.warning("model %s: going on with %s, as its server asks.", self._name, described(changes))
                return True
        self._tried.clear()  # a later run starts afresh
        return False

    async def close(self) -> None:
        for provider in self._providers.values():
            await provider.close()

    def _change(self, changes: Changes) -> None:
        self.changes = self.changes | changes
        self.model = _changed(self.configured, self.changes)
        key = described({name: value for name, value in self.changes.items() if name != "context_window"})
        if key not in self._providers:
            self._providers[key] = provider_for(self._name, self.model)
        self.provider = self._providers[key]


def _remedies(configured: Model, present: Model, error: ModelError) -> Iterator[Changes]:
    """The changes that are worth a try, best first."""
    may_change_api = configured.provider == "openai" and configured.api is None
    match error.diagnosis:
        case "needs_responses":
            if may_change_api:
                yield {"api": "responses"}
            if "'none'" in str(error) and "reasoning_effort" not in configured.body:
                yield {"body": present.body | {"reasoning_effort": "none"}}
        case "needs_chat" | "no_such_path" if may_change_api and present.uses_responses:
            yield {"api": "chat"}
        case "field_refused" if error.field in OUTPUT_FIELDS and not configured.output_field:
            yield {"output_field": next(other for other in OUTPUT_FIELDS if other != error.field)}
        case "field_refused" if error.field in _OPTIONAL_FIELDS and error.field not in configured.body:
            yield {"body": present.body | {error.field: None}}
        case "roles" | "call_ids" if configured.provider == "openai":
            key = "strict_roles" if error.diagnosis == "roles" else "short_ids"
            if key not in configured.model_fields_set:
                yield {key: True}
    if error.kind == "request" and present.sees_images and configured.images is None and _NO_IMAGES.search(str(error)):
        yield {"images": False}
    if error.window and SMALLEST_WINDOW <= error.window < present.window:
        yield {"context_window": error.window}


def _changed(configured: Model, changes: Changes) -> Model:
    model = configured.model_copy(update=changes)
    if model.window < configured.window and model.output_limit > model.window // 2:
        return model.model_copy(update={"max_output_tokens": model.window // 2})
    return model


def described(changes: Changes) -> str:
    """As the user would write them."""
    return ", ".join(f"`{key}: {json.dumps(value)}`" for key, value in sorted(changes.items()))
