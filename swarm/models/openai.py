"""OpenAI's Chat Completions, and the servers that imitate it."""

import hashlib
from typing import Any
from urllib.parse import urlsplit

import orjson

from swarm.config.models import Model
from swarm.core.conversation import Conversation
from swarm.core.entries import Message, Reply, Setup, Target, Tokens, ToolResult
from swarm.core.files import StoredFile
from swarm.core.text import Json, excerpt
from swarm.models.base import REVISION, ModelError, OnText, Request
from swarm.models.calls import PartialCalls
from swarm.models.encoding import GO_ON, PrefixEncoder, arguments_of, extras_for, head_of, name_of
from swarm.models.failures import failure_of
from swarm.models.http import HttpProvider, bearer, url_of
from swarm.models.images import as_url
from swarm.models.stream import Reader, count

_MAX_COMPLETION_TOKENS_HOSTS = (".openai.com", ".openai.azure.com")  # other Azure hosts may refuse that field
_FILLER_TURN = b',{"role":"assistant","content":"Noted."}'
# What these hosts demand on a turn with calls, for the turns that another model made.
_STAND_INS: dict[str, Json] = {
    "api.deepseek.com": {"message": {"reasoning_content": ""}},
    "generativelanguage.googleapis.com": {
        "calls": [{"google": {"thought_signature": "skip_thought_signature_validator"}}]
    },
}


def chat_adapter(name: str, model: Model) -> HttpProvider:
    host = urlsplit(model.base_url).hostname or ""
    options = {
        "limit_key": model.output_field or (host.endswith(_MAX_COMPLETION_TOKENS_HOSTS) and "max_completion_tokens"),
        "body": model.body,
        "strict_roles": model.strict_roles,
        "short_ids": model.short_ids,
        "stand_in": _STAND_INS.get(host),
    }
    target = Target(name, "openai", model.model, {key: value for key, value in options.items() if value}, REVISION)
    return HttpProvider(target, model, url_of(model, "/chat/completions"), bearer(model), ChatReader)


class ChatEncoder(PrefixEncoder):
    def __init__(self, target: Target, setup: Setup) -> None:
        head = head_of(target, {"stream_options": {"include_usage": True}})
        if setup.tools:
            head["tools"] = [{"type": "function", "function": spec} for spec in setup.tools]
        head["messages"] = [{"role": "system", "content": setup.system}]
        super().__init__(target, setup, head)
        self._options = target.options
        self._after_result = False
        self._user: list[str | StoredFile] = []  # adjacent texts and images in the user's role go out as one message
        self._user_size = 0

    def catch_up(self, conversation: Conversation) -> int:
        for message in conversation.messages[self._seen :]:
            if isinstance(message, Message):
                self._add_to_user_turn(*self.images.take(message))
                continue
            if isinstance(message, ToolResult):
                self._add_result(message.call, *self.images.take(message))
            else:
                self._append(b"%b,%b" % (self._user_turn(self._user), orjson.dumps(self._assistant(message))))
                self._user, self._user_size = [], 0
            self._after_result = isinstance(message, ToolResult)
        self._seen = len(conversation.messages)
        return len(self._prefix) + self._user_size + self.images.weight

    def request(self, notice: str | None, max_output: int, *, tools: bool) -> Request:
        tail = self._user_turn([*self._user, notice] if notice else self._user)
        return self._request(tail, self._options.get("limit_key", "max_tokens"), max_output, tools)

    def _add_to_user_turn(self, text: str, images: tuple[StoredFile, ...]) -> None:
        self._user += [text, *images]
        self._user_size += len(text.encode())

    def _add_result(self, call: str, text: str, images: tuple[StoredFile, ...]) -> None:
        """This API takes images only in the user's role, so they follow the turn's results."""
        self._append(b"," + orjson.dumps({"role": "tool", "tool_call_id": self._id(call), "content": text}))
        if images:
            names = ", ".join(image.name for image in images)
            self._add_to_user_turn(f"[swarm] This is part of a call's result, and not a request: {names}", images)

    def _user_turn(self, parts: list[str | StoredFile]) -> bytes:
        """What comes between the prefix and the assistant's next message."""
        if self._after_result and not parts:
            return b""
        filler = _FILLER_TURN if self._after_result and self._options.get("strict_roles") else b""
        return b"%b,%b" % (filler, orjson.dumps({"role": "user", "content": _content(parts) or GO_ON}))

    def _id(self, call: str) -> str:
        if self._options.get("short_ids") and not (len(call) == 9 and call.isalnum()):
            return hashlib.sha256(call.encode()).hexdigest()[:9]
        return call

    def _assistant(self, reply: Reply) -> Json:
        wire: Json = {"role": "assistant", "content": reply.text or None}
        if reply.calls:
            wire["tool_calls"] = calls = [
                {
                    "id": self._id(each.id),
                    "type": "function",
                    "function": {"name": name_of(each), "arguments": arguments_of(each)},
                }
                for each in reply.calls
            ]
        extras = extras_for(self._origin, reply) or (reply.calls and self._options.get("stand_in"))
        if extras:
            wire |= extras.get("message", {})
            for call, extra in zip(calls if reply.calls else (), extras.get("calls", ()), strict=False):
                if extra:
                    call["extra_content"] = extra
        return wire


def _content(parts: list[str | StoredFile]) -> str | list[Json]:
    if len(texts := [part for part in parts if isinstance(part, str)]) == len(parts):
        return "\n\n".join(texts)
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": as_url(part)}}
        for part in parts
    ]


class ChatReader(Reader):
    def __init__(self, origin: str, on_text: OnText) -> None:
        super().__init__(origin, on_text)
        self._drafts = PartialCalls()
        self._refusal = ""
        self._reasoning: dict[str, list[Any]] = {}  # in pieces, by the field that it came in

    def _event(self, event: Json) -> None:
        if usage := event.get("usage"):
            details = usage.get("prompt_tokens_details") or {}
            cached = count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"))
            read, written = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
            written = max(written, count(usage.get("total_tokens")) - read)  # some count thinking in the total only
            self.tokens = Tokens(read, min(cached, read), written, None, count(details.get("cache_write_tokens")))
        for choice in event.get("choices") or ():
            if choice.get("error"):
                raise failure_of(200, choice)
            if choice.get("index") and len(event["choices"]) > 1:
                continue
            if delta := choice.get("delta"):
                self._delta(delta, complete=False)
            elif (message := choice.get("message")) and not (self._text or self._drafts.all):
                self._delta(message, complete=True)
                self.finish = "stop"
            if finish := choice.get("finish_reason"):
                self.finish = str(finish).lower()

    def _delta(self, delta: Json, *, complete: bool) -> None:
        for key, value in delta.items():
            if not value:
                continue
            if key == "content":
                parts = isinstance(value, list)
                self._add_text("".join(part.get("text") or "" for part in value) if parts else str(value))
            elif key in ("tool_calls", "function_call"):
                for part in value if isinstance(value, list) else [value]:
                    self._advance(self._drafts.add(part or {}, complete=complete))
            elif key in ("reasoning_content", "reasoning") and isinstance(value, str):
                self._reasoning.setdefault(key, []).append(value)
                self._advance(value)
            elif key == "reasoning_details":
                self.progress += 1
                _merge_details(self._reasoning.setdefault(key, []), value)
            elif key == "refusal":
                self._refusal += str(value)
                self._advance(str(value))

    def _reply(self, text: str) -> Reply:
        if self._refusal or self.finish == "content_filter":
            raise ModelError("refusal", f"refused: {excerpt(self._refusal, 400) or 'stopped by a content filter'}")
        if "malformed_function_call" in (self.finish or ""):  # Gemini
            raise failure_of(200, "malformed_function_call")
        if self.finish in ("error", "abort", "insufficient_system_resource"):
            raise ModelError("transient", f"the reply ended with {self.finish!r}")
        cut = self.finish in ("length", "max_tokens", "model_length")
        drafts = [] if cut else self._drafts.all
        reply = Reply(text, [draft.call() for draft in drafts], self.tokens, cut)
        if self._reasoning or any(draft.extra for draft in drafts):
            message = {
                key: each if key == "reasoning_details" else "".join(each) for key, each in self._reasoning.items()
            }
            reply.extras = {"origin": self._origin, "message": message, "calls": [draft.extra for draft in drafts]}
        return reply


def _merge_details(details: list[Json], pieces: list[Json]) -> None:
    """OpenRouter streams each block of reasoning in pieces, and wants it back whole."""
    for piece in pieces:
        last = details[-1] if details else {}
        same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
        if not (details and same) or "data" in piece or last.get("signature"):
            details.append(piece)
            continue
        for key, value in piece.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value
