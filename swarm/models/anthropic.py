"""Anthropic's Messages API."""

import hashlib
from typing import Any

import orjson
from yarl import URL

from swarm.config.models import Model
from swarm.core.conversation import Conversation
from swarm.core.entries import Call, Reply, Setup, Target, Tokens, ToolResult
from swarm.core.files import StoredFile
from swarm.core.text import Json, valid
from swarm.models.base import REVISION, ModelError, OnText, Request
from swarm.models.encoding import GO_ON, arguments_of, extras_for, head_of, name_of, origin_of
from swarm.models.http import HttpProvider, url_of
from swarm.models.images import ShownImages, as_base64
from swarm.models.stream import Reader, count

_MARKERS = {
    "5m": b',"cache_control":{"type":"ephemeral"}',
    "1h": b',"cache_control":{"type":"ephemeral","ttl":"1h"}',
    "none": b"",
}
_USER = b'{"role":"user","content":['
_THINKING = ("thinking", "redacted_thinking")
_SMALLEST_THINKING_BUDGET = 1024
_DELTA_FIELDS = {
    "text_delta": "text",
    "input_json_delta": "partial_json",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
}


def anthropic_adapter(name: str, model: Model) -> HttpProvider:
    target = Target(name, "anthropic", model.model, {"cache": model.cache, "body": model.body}, REVISION)
    headers = {"anthropic-version": "2023-06-01"}
    if model.api_key:
        headers["x-api-key"] = model.api_key.get_secret_value()
    path = "/messages" if URL(model.base_url).path.rstrip("/").endswith("/v1") else "/v1/messages"
    return HttpProvider(target, model, url_of(model, path), headers, MessagesReader)


class MessagesEncoder:
    """Keeps the body without the markers that move, and splices them in for each request.

    There are three: on the system prompt, where the previous request ended, and where this one ends. The provider looks
    only 20 blocks back from a marker, so without the second a turn with many calls would miss the cache.
    """

    def __init__(self, target: Target, setup: Setup) -> None:
        head = head_of(target, {})
        self._thinking = head.pop("thinking", None)
        self._marker = _MARKERS[target.options.get("cache", "5m")]
        if setup.tools:
            head["tools"] = [
                {"name": spec["name"], "description": spec["description"], "input_schema": spec["parameters"]}
                for spec in setup.tools
            ]
        if setup.system.strip():
            head["system"] = [orjson.Fragment(_text(setup.system)[:-1] + self._marker + b"}")]
        self._body = bytearray(orjson.dumps(head)[:-1] + b',"messages":[' + _USER)
        self._hash = hashlib.sha256()  # of the body up to `_previous`
        self._previous = self._latest = 0  # where the two moving markers go: before the brace that ends a block
        self._origin = origin_of(target)
        self._has_tools = bool(setup.tools)
        self._seen = 0
        self.images = ShownImages(target)

    def catch_up(self, conversation: Conversation) -> int:
        for message in conversation.messages[self._seen :]:
            if isinstance(message, Reply):
                self._add_reply(message)
            elif isinstance(message, ToolResult):
                self._add_block(_result(message, *self.images.take(message)))
            elif message.text.strip():
                text, images = self.images.take(message)
                for block in (_text(text), *(orjson.dumps(_image(image)) for image in images)):
                    self._add_block(block)
        self._seen = len(conversation.messages)
        return len(self._body) + self.images.weight

    def request(self, notice: str | None, max_output: int, *, tools: bool) -> Request:
        rest = self._body[self._previous :]
        if self._has_user_content:
            rest[-1:-1] = self._marker
            rest += b"," + _text(notice) if notice else b""
        else:
            rest += _text(notice or GO_ON)
        if self._previous:
            rest[:0] = self._marker
        rest += b']}],"tool_choice":{"type":"none"}' if self._has_tools and not tools else b"]}]"
        rest += b'%b,"max_tokens":%d}' % (self._thinking_within(max_output), max_output)
        digest = self._hash.copy()
        digest.update(rest)
        return Request(
            b"".join((memoryview(self._body)[: self._previous], rest)), digest.hexdigest(), self.images.weight
        )

    @property
    def _has_user_content(self) -> bool:
        return self._latest > self._previous

    def _add_block(self, block: bytes) -> None:
        self._body += b"," + block if self._has_user_content else block
        self._latest = len(self._body) - 1

    def _add_reply(self, reply: Reply) -> None:
        if not self._has_user_content:
            self._add_block(_text(GO_ON))
        self._hash.update(self._body[self._previous : self._latest])
        self._previous = self._latest
        message = {"role": "assistant", "content": _blocks(reply, extras_for(self._origin, reply).get("blocks"))}
        self._body += b"]},%b,%b" % (orjson.dumps(message), _USER)

    def _thinking_within(self, max_output: int) -> bytes:
        """A thinking budget must stay under the output limit, which a cap may have lowered."""
        thinking = self._thinking
        if isinstance(thinking, dict) and count(thinking.get("budget_tokens")) >= max_output:
            budget = max(max_output // 2, _SMALLEST_THINKING_BUDGET)
            thinking = thinking | {"budget_tokens": budget} if budget < max_output else None
        return b',"thinking":' + orjson.dumps(thinking) if thinking else b""


def _text(text: str) -> bytes:
    return orjson.dumps({"type": "text", "text": text})


def _image(image: StoredFile) -> Json:
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": as_base64(image)}}


def _result(result: ToolResult, text: str, images: tuple[StoredFile, ...]) -> bytes:
    text = text if text.strip() else "(no output)"
    content = [{"type": "text", "text": text}, *map(_image, images)] if images else text
    block: Json = {"type": "tool_result", "tool_use_id": result.call, "content": content}
    return orjson.dumps(block | {"is_error": True} if result.fault and not images else block)  # an error is text


def _blocks(reply: Reply, layout: list[Json] | None) -> list[Json]:
    """A reply's content. `layout` is its blocks as they came, with the calls left blank: their ids may have changed."""
    uses = (
        {"type": "tool_use", "id": call.id, "name": name_of(call), "input": orjson.Fragment(arguments_of(call))}
        for call in reply.calls
    )
    blocks = []
    for block in layout or [{"type": "text", "text": reply.text}]:
        if block["type"] == "tool_use":
            blocks += [use] if (use := next(uses, None)) else []
        elif block["type"] != "text" or block["text"].strip():
            blocks.append(block)
    blocks += uses
    while blocks and blocks[-1]["type"] in _THINKING:  # what it led to was dropped, and it may not come last
        blocks.pop()
    return blocks


class MessagesReader(Reader):
    def __init__(self, origin: str, on_text: OnText) -> None:
        super().__init__(origin, on_text)
        self._blocks: dict[Any, tuple[Json, dict[str, list[str]]]] = {}  # each as it began, and its deltas
        self._usage: dict[str, int] = {}

    def _event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta" if field := _DELTA_FIELDS.get(event["delta"].get("type")):
                piece = event["delta"].get(field) or ""
                if not isinstance(piece, str):
                    raise TypeError(f"{field} is not text")
                self._blocks[event.get("index")][1].setdefault(field, []).append(piece)
                if field == "text":
                    self._add_text(piece)
                else:
                    self._advance(piece)
            case "content_block_start":
                self._start(event.get("index"), event["content_block"])
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._count(event.get("usage"))
                self.finish = event["delta"].get("stop_reason") or self.finish
            case "message_stop":
                self.done = True
            case "message":  # from a server that does not stream
                for index, block in enumerate(event["content"]):
                    self._start(index, block)
                self._count(event.get("usage"))
                self.finish, self.done = event.get("stop_reason"), True

    def _start(self, index: Any, block: Json) -> None:
        self._blocks[index] = block, {}
        self.progress += 1
        if block["type"] == "text" and block.get("text"):
            self._add_text(str(block["text"]))

    def _count(self, usage: Json | None) -> None:
        """The figures are cumulative, and `input_tokens` leaves out what the cache read or wrote."""
        self._usage |= {name: number for name, value in (usage or {}).items() if (number := count(value))}
        get = self._usage.get
        cached, written = get("cache_read_input_tokens", 0), get("cache_creation_input_tokens", 0)
        self.tokens = Tokens(get("input_tokens", 0) + cached + written, cached, get("output_tokens", 0), None, written)

    def _reply(self, text: str) -> Reply:
        if self.finish == "refusal":
            raise ModelError("refusal", "the model refused to go on")
        if self.finish == "schema_enforcement_failed":
            raise ModelError("transient", "the provider could not hold the reply to its schema")
        cut = self.finish in ("max_tokens", "model_context_window_exceeded", "pause_turn")
        reply, layout = Reply(text, [], self.tokens, cut), []
        for start, deltas in self._blocks.values():
            block = start | {field: f"{start.get(field) or ''}{''.join(pieces)}" for field, pieces in deltas.items()}
            if block["type"] == "tool_use" and not cut:
                arguments = block.get("partial_json") or orjson.dumps(block.get("input") or {}).decode()
                fields = block.get("id"), block.get("name"), arguments
                reply.calls.append(Call(*(valid(str(each or "")) for each in fields)))
                layout.append({"type": "tool_use"})
            elif block["type"] == "text":
                layout.append({"type": "text", "text": str(block.get("text") or "")})
            elif block["type"] in _THINKING:
                layout.append(block)
        if any(block["type"] in _THINKING for block in layout):
            reply.extras = {"origin": self._origin, "blocks": layout}
        return reply
