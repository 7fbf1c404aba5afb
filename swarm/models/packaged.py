"""Providers that other packages add. They take and give JSON in the shape of OpenAI's Chat Completions."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_args

import orjson

from swarm.config.models import Model
from swarm.core.entries import Reply, Target
from swarm.models.base import REVISION, Failure, ModelError, OnText, ignore
from swarm.models.encoding import origin_of
from swarm.models.failures import retry_after
from swarm.models.images import Body, whole
from swarm.models.openai import ChatReader
from swarm.models.quota import Quota


class ModelProvider(ABC):
    """One is made for each entry under `models` that names it, and serves all runs at once."""

    def __init__(self, *, base_url: str, api_key: str | None, headers: dict[str, str]) -> None:
        self.base_url, self.api_key, self.headers = base_url, api_key, headers

    @abstractmethod
    async def complete(self, request: dict[str, Any], on_text: Callable[[str], None]) -> dict[str, Any]:
        """Make one attempt, and give the whole completion. `on_text` may be given its text as that streams.

        Raise `ModelError` to say what kind of failure it is. swarm does the retrying.
        """

    async def close(self) -> None:  # noqa: B027
        """Let go of any connection."""


class Packaged:
    def __init__(self, name: str, model: Model, kind: Callable[..., ModelProvider]) -> None:
        body = {"stream": None, "stream_options": None} | model.body
        self.target = Target(name, model.provider, model.model, {"body": body}, REVISION)
        self.quota: Quota | None = None
        self._model, self._kind = model, kind
        self._provider: ModelProvider | None = None

    async def complete(self, body: Body, on_text: OnText) -> Reply:
        try:
            async with asyncio.timeout(self._model.timeout):
                completion = await self._instance().complete(orjson.loads(await whole(body)), on_text)
            document = orjson.dumps(completion)
        except BaseException as error:  # a package that exits, or leaks a cancellation, fails this call alone
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise self._failure(error) from None
        reader = ChatReader(origin_of(self.target), ignore)
        reader.feed(document)
        return reader.end()

    async def window(self) -> None:
        return None

    async def close(self) -> None:
        if self._provider:
            with suppress(Exception, SystemExit):  # the others must still be closed
                await self._provider.close()

    def _failure(self, error: BaseException) -> ModelError:
        advice = f"Check the package that adds the provider {self._model.provider}, and this model's settings"
        if isinstance(error, ModelError) and error.kind in get_args(Failure):
            seconds = retry_after({"retry-after": str(error.retry_after)})  # it may be a header's text
            return ModelError(error.kind, str(error), seconds, advice if error.kind in ("transient", "request") else "")
        late = f"no answer within `timeout` ({self._model.timeout:g} s)"
        why = str(error) or (late if isinstance(error, TimeoutError) else "")
        kind: Failure = "transient" if isinstance(error, OSError) else "request"
        return ModelError(kind, f"{type(error).__name__}: {why}", advice=advice)

    def _instance(self) -> ModelProvider:
        if self._provider is None:
            model = self._model
            headers = {name: value.get_secret_value() for name, value in model.headers.items()}
            key = model.api_key.get_secret_value() if model.api_key else None
            self._provider = self._kind(base_url=model.base_url, api_key=key, headers=headers)
        return self._provider
