"""The one place where a provider's error becomes a kind of failure."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from swarm.core.text import excerpt
from swarm.models.base import Failure, ModelError

_BILLING = re.compile(
    r"insufficient_quota|billing_(error|not_active|hard_limit)|credit.balance|(spend|usage)_limit_exceeded"
    r"|insufficient (balance|credits)|specified (workspace )?api usage limits|spend limit"
)
_OUTPUT = re.compile(
    r"max_(completion_|output_|new_)?tokens\W{0,3}(=?\d+ )?"
    r"(is too large|cannot be greater|must be (less|at most)|\d+ >)"
    r"|exceed context limit|valid range of max_tokens"
)
_INPUT = re.compile(
    r"context_length_exceeded|maximum context length|exceed_context_size|prompt is too long|request_too_large"
    r"|exceeds? the (available )?context (size|window|length)|input token count.*exceeds|maximum model length"
    r"|input is too long|maximum prompt length|reduce the length of the messages"
)
_OVER_THE_RATE = re.compile(r"request too large for")  # one request exceeds a minute's tokens, so no wait helps
_TEMPLATE = re.compile(r"roles must alternate|jinja")  # llama.cpp reports these as a 500
_KEY = re.compile(
    r"authentication_error|permission_error|invalid_api_key|api.key.(not.valid|invalid|expired)|valid api key"
)
_RATE = re.compile(r"rate.limit|slow_down|resource_exhausted")
_REFUSAL = re.compile(r"content_filter|content_policy|flagged")
_WINDOW = re.compile(r"maximum context length is (\d{1,12})\b")
_REQUESTED_OUTPUT = re.compile(r"(\d{1,12}) (?:output tokens|in the completion|in the output)")
_BY_STATUS: dict[int, Failure] = {
    401: "key",
    402: "billing",
    403: "key",
    408: "transient",
    409: "transient",
    413: "input_too_long",
    429: "rate_limit",
}
_LONGEST_RETRY_AFTER = 3600.0  # then it is worth asking again, whatever was said

_ADVICE: dict[Failure, str] = {
    "transient": "Check that the server is up and that `base_url` is right",
    "rate_limit": "Lower the model's `concurrent`, give it a `fallback`, or have the provider raise the limit",
    "billing": "Add credit or raise the spending limit at the provider",
    "key": "Check the model's `api_key`, and that the key may use this model",
    "input_too_long": "Check the model's `context_window`, or shorten the task, the instructions or the list of tools",
    "output_limit": "Lower the model's `max_output_tokens`",
    "refusal": "The provider declined this conversation. Reword the task, in a new session",
    "request": "Check the model's `base_url`, `model` and `body`",
}


def explain(name: str, error: ModelError) -> str:
    """What happened to which model, and what to do."""
    advice = "Give the model `strict_roles: true`" if "must alternate" in str(error) else _ADVICE[error.kind]
    return f"model {name}: {str(error).rstrip('.')}. {error.advice or advice}."


def failure_of(status: int, document: Any, headers: Mapping[str, str] | None = None) -> ModelError:
    """Classify an error response, or with status 200 an error inside a reply. `document` is its JSON or its text."""
    error = document[0] if isinstance(document, list) and document else document
    if isinstance(error, dict):
        error = error.get("error") or error
    fields = error if isinstance(error, dict) else {"message": error}
    message = str(fields.get("message") or fields.get("detail") or error or "no explanation")
    labels = [str(fields[key]) for key in ("type", "code", "status") if fields.get(key)]
    inner = next((int(label) for label in labels if re.fullmatch(r"[45]\d\d", label)), 200)
    kind = _kind(inner if status == 200 else status, " ".join([*labels, message[:4000]]).lower())
    match headers and headers.get("x-should-retry"), kind:
        case "true", "request":
            kind = "transient"
        case "false", "transient":
            kind = "request"
    where = "the reply held an error" if status == 200 else f"status {status}"
    return ModelError(kind, f"{where}: {excerpt(message, 400)}", retry_after(headers) if headers else None)


def _kind(status: int, text: str) -> Failure:
    if _BILLING.search(text):
        return "billing"
    if _OVER_THE_RATE.search(text):
        return "input_too_long"
    if status not in (401, 402, 429):
        if _OUTPUT.search(text) or _output_fills_window(text):
            return "output_limit"
        if _INPUT.search(text):
            return "input_too_long"
        if status < 500 and _REFUSAL.search(text):
            return "refusal"
    if status in (200, 500) and _TEMPLATE.search(text):
        return "request"
    if status in _BY_STATUS:
        return _BY_STATUS[status]
    if status < 500 and _KEY.search(text):
        return "key"
    if _RATE.search(text):
        return "rate_limit"
    return "transient" if status >= 500 or (status == 200 and "invalid_request" not in text) else "request"


def _output_fills_window(text: str) -> bool:
    """Several servers word both overflows alike. The output is at fault if it alone takes half the window."""
    window, output = _WINDOW.search(text), _REQUESTED_OUTPUT.search(text)
    return bool(window and output and int(output[1]) * 2 >= int(window[1]))


def retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if value := headers.get(name):
            try:
                seconds = float(value) * unit
            except ValueError:
                try:
                    seconds = parsedate_to_datetime(value).timestamp() - time.time()
                except (ValueError, OverflowError):
                    continue
            if math.isfinite(seconds):
                return min(max(seconds, 0.0), _LONGEST_RETRY_AFTER)
    return None
