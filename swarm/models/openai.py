"""OpenAI's Chat Completions, and the servers that imitate it."""

import hashlib
from typing import Any

import aiohttp
import orjson

from swarm.config.models import Model
from swarm.core.conversation import Conversation
from swarm.core.entries import Call, Message, Reply, Setup, Target, Tokens, ToolResult
from swarm.core.text import excerpt, valid
from swarm.models.base import Failure, ModelError, OnText, Request


class ChatEncoder:
    """The body is a prefix that only grows, and a short tail that is made for each request."""

    def __init__(self, target: Target, setup: Setup) -> None:
        head: dict[str, Any] = {"model": target.model, "stream": True, "stream_options": {"include_usage": True}}
        if setup.tools:
            head["tools"] = [{"type": "function", "function": spec} for spec in setup.tools]
        head["messages"] = [{"role": "system", "content": setup.system}]
        self._prefix = bytearray(orjson.dumps(head)[:-2])
        self._hash = hashlib.sha256(self._prefix)
        self._limit_key = target.options.get("limit_key", "max_tokens")
        self._has_tools = bool(setup.tools)
        self._seen = 0
        self._user: list[str] = []  # neighbours in the user's role go out as one message

    def catch_up(self, conversation: Conversation) -> int:
        for message in conversation.messages[self._seen :]:
            if isinstance(message, Message):
                self._user.append(message.text)
            else:
                encoded = _user(self._user) + b"," + orjson.dumps(_wire(message))
                self._prefix += encoded
                self._hash.update(encoded)
                self._user = []
        self._seen = len(conversation.messages)
        return len(self._prefix) + sum(len(text.encode()) for text in self._user)

    def request(self, notice: str | None, max_output: int, *, tools: bool) -> Request:
        tail = _user([*self._user, notice] if notice else self._user)
        tail += b'],"tool_choice":"none"' if self._has_tools and not tools else b"]"
        tail += f',"{self._limit_key}":{max_output}}}'.encode()
        digest = self._hash.copy()
        digest.update(tail)
        return Request(b"".join((self._prefix, tail)), digest.hexdigest())


def _user(texts: list[str]) -> bytes:
    return b"," + orjson.dumps({"role": "user", "content": "\n\n".join(texts)}) if texts else b""


def _wire(message: Reply | ToolResult) -> dict[str, Any]:
    if isinstance(message, ToolResult):
        return {"role": "tool", "tool_call_id": message.call, "content": message.text}
    wire: dict[str, Any] = {"role": "assistant", "content": message.text or None}
    if message.calls:
        wire["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
    return wire


class OpenAI:
    def __init__(self, name: str, model: Model) -> None:
        own = model.base_url.startswith("https://api.openai.com/")
        self.target = Target(name, "openai", model.model, {"limit_key": "max_completion_tokens"} if own else {})
        self._url = f"{model.base_url}/chat/completions"
        headers = {"Content-Type": "application/json"}
        if model.api_key:
            headers["Authorization"] = f"Bearer {model.api_key.get_secret_value()}"
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=30, sock_read=model.timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=headers,
        )

    async def complete(self, body: bytes, on_text: OnText) -> Reply:
        stream = _Stream(on_text)
        try:
            async with self._session.post(self._url, data=body, allow_redirects=False) as response:
                if response.status != 200:
                    text = excerpt((await response.content.read(4096)).decode(errors="replace"), 400)
                    raise ModelError(_classify(response.status), f"status {response.status}: {text}")
                while data := await response.content.readany():
                    stream.feed(data)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ModelError("transient", str(error) or type(error).__name__) from None
        return stream.reply()

    async def close(self) -> None:
        await self._session.close()


def _classify(status: int) -> Failure:
    known: dict[int, Failure] = {401: "key", 402: "billing", 403: "key", 408: "transient", 429: "rate_limit"}
    return known.get(status, "transient" if status >= 500 else "request")


class _Stream:
    def __init__(self, on_text: OnText) -> None:
        self._on_text = on_text
        self._rest = b""
        self._text: list[str] = []
        self._calls: dict[int, Call] = {}
        self._tokens = Tokens()
        self._finish: str | None = None

    def feed(self, data: bytes) -> None:
        *lines, self._rest = (self._rest + data).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                if line[5:].strip() == b"[DONE]":
                    self._finish = self._finish or "stop"
                else:
                    self._chunk(orjson.loads(line[5:]))

    def reply(self) -> Reply:
        if self._finish is None:
            raise ModelError("transient", "the reply broke off")
        cut = self._finish == "length"
        return Reply(valid("".join(self._text)), [] if cut else list(self._calls.values()), self._tokens, cut)

    def _chunk(self, chunk: dict[str, Any]) -> None:
        if chunk.get("error"):
            raise ModelError("transient", excerpt(str(chunk["error"]), 400))
        if usage := chunk.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
            self._tokens = Tokens(usage.get("prompt_tokens") or 0, cached, usage.get("completion_tokens") or 0)
        for choice in chunk.get("choices") or ():
            self._finish = choice.get("finish_reason") or self._finish
            delta = choice.get("delta") or {}
            if text := delta.get("content"):
                self._text.append(text)
                self._on_text(text)
            for part in delta.get("tool_calls") or ():
                call = self._calls.setdefault(part.get("index") or 0, Call(part.get("id") or "", "", ""))
                function = part.get("function") or {}
                call.name = call.name or function.get("name") or ""
                call.arguments += function.get("arguments") or ""
