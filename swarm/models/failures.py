"""The one place where a provider's error becomes a kind of failure, and advice for the user."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import orjson

from swarm.config.models import Model
from swarm.core.text import Json, excerpt
from swarm.models.base import Diagnosis, Failure, ModelError

OUTPUT_FIELDS = ("max_tokens", "max_completion_tokens")

_BILLING = re.compile(
    r"insufficient_quota|billing_(error|not_active|hard_limit)|credit.balance|(spend|usage)_limit_(exceeded|reached)"
    r"|linked_billing_required|insufficient (balance|credits)|specified (workspace )?api usage limits|spend limit"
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
_TEMPLATE = re.compile(r"jinja")  # llama.cpp reports this as a 500
_KEY = re.compile(
    r"authentication_error|permission_error|invalid_api_key|api.key.(not.valid|invalid|expired)|valid api key"
)
_RATE = re.compile(r"rate.limit|slow_down|resource_exhausted")
_REFUSAL = re.compile(r"content_filter|content_policy|flagged|bio_policy|policy_violation|invalid_prompt")
_WINDOW = re.compile(r"maximum context length is (\d{1,12})\b")
_REQUESTED_OUTPUT = re.compile(r"(\d{1,12}) (?:output tokens|in the completion|in the output)")
_STATED_WINDOW = re.compile(
    r"(?:maximum context length is|maximum model length of|context size \(|\(tpm\): limit) ?(\d{4,9})\b"
    r"|tokens > (\d{4,9}) maximum"
)
_DIAGNOSES: dict[Diagnosis, re.Pattern[str]] = {
    "bad_generation": re.compile(r"tool_use_failed|output_parse_failed|error parsing tool call|malformed_function"),
    "stale_reasoning": re.compile(
        r"invalid `?signature`? in `?(redacted_)?thinking|thinking`? blocks .{0,60}cannot be modified"
        r"|invalid `?data`? in `?redacted_thinking|(corrupted|invalid) thought signature"
        r"|invalid_encrypted_content|encrypted content .{0,200}could not be (verified|decrypted)"
        r"|provided without its required|item with id .rs_"
    ),
    "needs_responses": re.compile(
        r"(use|only supported in|only available (in|through|via)) (the )?(/?v1/responses|responses api)"
        r"|function tools .{0,80}not supported .{0,100}chat/completions"
    ),
    "needs_chat": re.compile(r"not supported (with|by|in|for) the responses api|responses api is (not|enabled only)"),
    "roles": re.compile(r"roles must alternate|unexpected role 'user' after role 'tool'"),
    "call_ids": re.compile(r"tool call id.{0,100}length (of )?9"),
    "no_tools": re.compile(
        r"does not support (tools|tool use|function calling)|enable-auto-tool-choice|tools param requires"
        r"|no endpoints found that support tool"
    ),
    "no_such_model": re.compile(
        r"model_not_found|deploymentnotfound|model_decommissioned|not_found_error model: |no such model"
        r"|(invalid|unknown) model\b|not a valid model|model not (exist|found)|supported api model names"
        r"|\bmodels?\W{1,2}\S{1,120} (is |was )?(not found|does not exist|no longer available|has been de)"
    ),
}
_FIELD_REFUSED = re.compile(
    r"(?:unsupported|unknown|unrecognized) (?:parameter|value|field|name|request argument supplied)\W{1,4}([\w.]+)"
    r"|'body', '(\w+)'.{0,40}extra inputs|(?<![\w.])([\w.]+): extra inputs are not permitted"
    r"|['`\"]([\w.]+)['`\"] is (?:not supported|unsupported|deprecated)|encrypted content is not supported"
)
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

_ADVICE: dict[Failure | Diagnosis, str] = {
    "transient": "Check that the server is up and that {base_url} is right",
    "rate_limit": "Lower the model's `concurrent`, give it a `fallback`, or have the provider raise the limit",
    "billing": "Add credit or raise the spending limit at the provider",
    "key": "Check {api_key}, and that the key may use this model",
    "input_too_long": "Check the model's `context_window`, or shorten the task, the instructions or the list of tools",
    "output_limit": "Lower the model's `max_output_tokens`",
    "refusal": "The provider declined this conversation. Reword the task, in a new session",
    "request": "Check {base_url}, {model} and the model's `body`",
    "no_such_model": "Set {model} to a model that this server has and this key may use",
    "no_such_path": "Check {base_url}: most servers' addresses end in /v1",
    "no_tools": "Set {model} to a model that can call tools, or start the server with tool calling on",
    "needs_responses": "Set {api} to `responses`",
    "needs_chat": "Set {api} to `chat`",
    "field_refused": "Check `{field}` in {body}",
    "roles": "Set {strict_roles} to true",
    "call_ids": "Set {short_ids} to true",
    "stale_reasoning": "The provider refuses this conversation's reasoning. Start a new session",
    "bad_generation": "Try again, or set {model} to a model that is better at tool calls",
}


def explained(name: str, model: Model, error: ModelError) -> str:
    """What happened to which model, and what to do."""
    return f"model {name}: {str(error).rstrip('.')}. {advice_for(name, model, error)}."


def advice_for(name: str, model: Model, error: ModelError) -> str:
    """What to do, naming the key or the environment variable to change."""
    if error.advice:
        return error.advice
    if error.field in OUTPUT_FIELDS:
        return f"Change or remove {model.setting(name, 'output_field')}"
    if error.diagnosis == "no_such_path" and model.api == "responses":
        return f"Check {model.setting(name, 'base_url')}, or set {model.setting(name, 'api')} to `chat`"
    settings = {key: model.setting(name, key) for key in Model.model_fields}
    return _ADVICE[error.diagnosis or error.kind].format(field=error.field, **settings)


def failure_of(status: int, document: Any, headers: Mapping[str, str] | None = None) -> ModelError:
    """Classify an error response, or with status 200 an error inside a reply. `document` is its JSON or its text."""
    fields = _fields(document)
    message, labels = _described(fields)
    text = " ".join([*labels, message[:4000]]).lower()
    inner = next((int(label) for label in labels if re.fullmatch(r"[45]\d\d", label)), 200)
    effective = inner if status == 200 else status
    diagnosis, field = _diagnose(effective, text, fields.get("param"))
    kind = "request" if diagnosis else _kind(effective, text)
    match headers and headers.get("x-should-retry"), kind:
        case "true", "request" if not diagnosis:
            kind = "transient"
        case "false", "transient":
            kind = "request"
    where = "the reply held an error" if status == 200 else f"status {status}"
    error = ModelError(kind, f"{where}: {excerpt(message, 400)}", retry_after(headers) if headers else None)
    error.is_forbidden = effective == 403 and kind == "key"
    error.diagnosis, error.field = diagnosis, field
    if kind in ("input_too_long", "output_limit") and (window := _STATED_WINDOW.search(text)):
        error.window = int(next(filter(None, window.groups())))
    return error


def _fields(document: Any) -> Json:
    error = document[0] if isinstance(document, list) and document else document
    if isinstance(error, dict):
        error = error.get("error") or error
    return error if isinstance(error, dict) else {"message": error}


def _described(fields: Json, *, is_upstream: bool = False) -> tuple[str, list[str]]:
    """An error's message, and its codes. OpenRouter wraps those of the provider behind it."""
    fallback = fields if any(fields.values()) else "no explanation"
    message = str(fields.get("message") or fields.get("detail") or fallback)
    details, metadata = (each if isinstance(each := fields.get(key), dict) else {} for key in ("details", "metadata"))
    codes = [fields.get("type"), fields.get("code"), fields.get("status"), details.get("error_code")]
    labels = [str(code) for code in codes if code]
    if is_upstream or not (raw := metadata.get("raw")):
        return message, labels
    with suppress(orjson.JSONDecodeError):
        raw = orjson.loads(raw)
    upstream, more = _described(_fields(raw), is_upstream=True)
    return f"{message}: {upstream}", labels + more


def _diagnose(status: int, text: str, parameter: Any) -> tuple[Diagnosis | None, str | None]:
    """What exactly is wrong with a request that can never pass as it is, and in which field."""
    if status not in (200, 400, 403, 404, 405, 410, 422, 500):
        return None, None
    for diagnosis, pattern in _DIAGNOSES.items():
        if pattern.search(text):
            return diagnosis, None
    if status in (404, 405):
        return "no_such_path", None
    if status in (400, 422) and (found := _FIELD_REFUSED.search(text)):
        named = next(filter(None, [*found.groups(), parameter]), None)
        if isinstance(named, str) and re.fullmatch(r"[\w.]{1,60}", named):
            return "field_refused", named
    return None, None


def _kind(status: int, text: str) -> Failure:
    if _BILLING.search(text):
        return "billing"
    if _OVER_THE_RATE.search(text):  # Groq counts the output limit too, so that is lowered first
        return "output_limit" if "(tpm)" in text and "requested" in text else "input_too_long"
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
    """Several servers report both overflows alike. The output is at fault if it alone takes half the window."""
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
