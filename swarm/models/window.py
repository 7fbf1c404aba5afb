"""A model's real window: asking a local server for it, and noticing that a prompt was silently truncated."""

import asyncio
import ipaddress
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from swarm.config.models import Model
from swarm.core.conversation import Conversation
from swarm.core.entries import Reply
from swarm.models.base import ModelError
from swarm.models.stream import count

Fetch = Callable[[str, dict[str, Any] | None, float], Awaitable[Any]]  # path, body to post, seconds
SMALLEST_WINDOW = 1024  # no server that is worth asking has less

_TIMEOUT_SECONDS = 2.0
_LOCAL_SUFFIXES = (".local", ".localhost", ".internal", ".lan", ".home.arpa", ".svc", ".ts.net")
_SUSPICIOUS = 6  # bytes for a token; text has about 4
_AT_LEAST_A_TOKEN = re.compile(r"\w{1,8}")


def is_local(model: Model) -> bool:
    host = urlsplit(model.base_url).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return ("." not in host or host.endswith(_LOCAL_SUFFIXES)) and bool(host or model.provider == "local")


async def ask_window(model: Model, fetch: Fetch) -> int | None:
    """Each kind of server has its own way to say it. Those that have none answer 404."""
    if not is_local(model):
        return None
    root = re.sub(r"(/v1(/.*)?)?/*\Z", "", urlsplit(model.base_url).path, count=1)

    async def ask(way: Callable[[Model, Fetch], Awaitable[Any]]) -> int:
        with suppress(AttributeError, LookupError, TypeError):  # another kind of server, with another shape
            return count(await way(model, lambda path, body, seconds: fetch(root + path, body, seconds)))
        return 0

    found = await asyncio.gather(*map(ask, (_ollama, _llama_cpp, _vllm, _lm_studio)))
    return next((window for window in found if window >= SMALLEST_WINDOW), None)


async def _ollama(model: Model, fetch: Fetch) -> Any:
    """It says the window only of a model that is loaded. A request with no prompt loads one."""

    async def loaded() -> list[Any]:
        running = (await fetch("/api/ps", None, _TIMEOUT_SECONDS))["models"]
        names = model.model.lower(), f"{model.model.lower()}:latest"
        return [each.get("context_length") for each in running if each["name"].lower() in names]

    if not (windows := await loaded()):
        await fetch("/api/generate", {"model": model.model, "stream": False}, model.timeout)
        windows = await loaded()
    return windows[0]


async def _llama_cpp(model: Model, fetch: Fetch) -> Any:
    return (await fetch("/props", None, _TIMEOUT_SECONDS))["default_generation_settings"]["n_ctx"]


async def _vllm(model: Model, fetch: Fetch) -> Any:
    return _listed(model, await fetch("/v1/models", None, _TIMEOUT_SECONDS))["max_model_len"]


async def _lm_studio(model: Model, fetch: Fetch) -> Any:
    return _listed(model, await fetch("/api/v0/models", None, _TIMEOUT_SECONDS))["loaded_context_length"]


def _listed(model: Model, listing: Any) -> Any:
    return {each["id"]: each for each in listing["data"]}[model.model]


def silent_truncation(
    conversation: Conversation, size: int, counted: int, window: int | None, local: bool
) -> ModelError | None:
    """The failure to report, if the server's count shows that the model did not see all of a request of `size` bytes.

    `window` is what the server has said of it, if anything.
    """
    if counted < SMALLEST_WINDOW:
        return None
    size_before, counted_before = conversation.measured
    likely_window = 1 << (counted - 1).bit_length()  # whole messages may have gone, so the count can be well below it
    is_certain = (
        (window is not None and window - 1 <= counted <= window)
        or (counted == counted_before and size > max(size_before + 1000, counted * 4.5))
        or (size > counted * _SUSPICIOUS and counted < _fewest_tokens(conversation))  # the first test saves the walk
    )
    # A count that stops short at a round number may be chance, so it costs a compression and leaves the window alone.
    expected = counted_before * size // size_before if size_before else 0
    if not (is_certain or (local and not window and counted == likely_window and expected > counted + 50)):
        return None
    error = ModelError(
        "input_too_long",
        f"the server cut the prompt without a word: it counted {counted:,} tokens of about {expected or size // 4:,}",
        advice="Give the server a larger window (for Ollama, OLLAMA_CONTEXT_LENGTH), and set `context_window` to it",
    )
    error.window = likely_window if is_certain else None
    return error


def _fewest_tokens(conversation: Conversation) -> int:
    """A count that no tokenizer gets below."""
    return sum(_AT_LEAST_A_TOKEN.subn("", text)[1] for text in _texts(conversation)) * 3 // 4


def _texts(conversation: Conversation) -> Iterator[str]:
    yield conversation.setup.system if conversation.setup else ""
    for message in conversation.messages:
        yield message.text
        if isinstance(message, Reply):
            yield from (call.arguments for call in message.calls)
