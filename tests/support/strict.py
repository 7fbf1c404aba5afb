"""A scripted model that speaks all three APIs, refuses what the real ones refuse, and caches prefixes as they do."""

import asyncio
import hashlib
import json
import re
from dataclasses import dataclass
from itertools import pairwise

from aiohttp import web

from tests.support import responses
from tests.support.model import Raw, Request, ScriptedModel, history_fault, say, text_of
from tests.support.pictures import billed_size
from tests.support.thinking import bound_signature, prefix_fault, signature

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
APIS = {"messages": "anthropic", "responses": "responses"}  # by the end of the path
LOOKBACK = 20  # blocks that Anthropic searches behind a marker


@dataclass
class Drip:
    """A body in pieces; a number among them is a pause."""

    pieces: list


@dataclass
class Seen(Request):
    api: str = "openai"
    path: str = ""
    chat: list = None  # the messages in OpenAI's form, whichever API they came by
    tokens: int = 0
    cached: int = 0
    written: int = 0

    @property
    def messages(self):
        return self.chat

    @property
    def text(self):
        return "\n".join(message["content"] or "" for message in self.chat)


def error(status, message="no", headers=None, **fields):
    return Raw(json.dumps({"error": {"message": message, **fields}}), status, headers or {})


def schema_fault(tools):
    for tool in tools:
        schema = tool.get("input_schema") or tool.get("function", tool)["parameters"]
        if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf"}:
            return "input_schema does not support oneOf, allOf, or anyOf at the top level"
    return None


def openai_fault(body, *, strict_roles=False):
    messages = body["messages"]
    if "max_tokens" in body and "max_completion_tokens" in body:
        return "two output limits"
    if body.get("tools") == [] or ("tool_choice" in body and "tools" not in body):
        return "tool_choice or an empty list, without tools"
    if len(messages) < 2:
        return "no message"
    if strict_roles and ("tool", "user") in pairwise(message["role"] for message in messages):
        return "a user message after a tool result"
    for message in messages:
        if isinstance(message["content"], list) and message["role"] != "user":
            return "Image URLs are only allowed for messages with role 'user'"
        if (thought := message.get("reasoning_content")) and not thought.startswith(body["model"]):
            return "another model's reasoning"
        for call in message.get("tool_calls", []):
            if not (NAME.fullmatch(call["function"]["name"]) and 0 < len(call["id"]) <= 40):
                return "a bad name or id"
            try:
                json.loads(call["function"]["arguments"]).keys()
            except (ValueError, AttributeError):
                return "arguments that are no JSON object"
    return history_fault(messages)


def anthropic_fault(body):
    messages = body["messages"]
    if body.get("max_tokens", 0) <= body.get("thinking", {}).get("budget_tokens", 0):
        return "max_tokens is missing, or not above the thinking budget"
    if "tool_choice" in body and not body.get("tools"):
        return "tool_choice without tools"
    if [message["role"] for message in messages] != ["user", "assistant"] * (len(messages) // 2) + ["user"]:
        return "roles do not alternate from user to user"
    if sum("cache_control" in block for block in _blocks(body)) > 4:
        return "more than 4 cache markers"
    for block in _blocks(body):
        if fault := _block_fault(block, body["model"]):
            return fault
    for message in messages:
        kinds = [block["type"] for block in message["content"]]
        if not kinds or kinds[-1] == "thinking":
            return "a message is empty or ends on thinking"
        if any(before != "tool_result" == after for before, after in pairwise(kinds)):
            return "text ahead of a result"
    return history_fault(_as_chat(body)) or prefix_fault(body)


def _block_fault(block, model):
    match block.get("type"):
        case "text" if not block["text"].strip():
            return "an empty text block"
        case "thinking" if "cache_control" in block or block["signature"][:16] != signature(model, block["thinking"]):
            return "a thinking block was altered"
        case "tool_use" if not (
            NAME.fullmatch(block["id"]) and NAME.fullmatch(block["name"]) and isinstance(block["input"], dict)
        ):
            return "a bad id, name or input"
        case "tool_result" if block.get("is_error") and not block["content"]:
            return "an empty error"
    return None


def _blocks(body):
    return [*body.get("tools", []), *body.get("system", []), *(b for m in body["messages"] for b in m["content"])]


def _as_chat(body):
    chat = [{"role": "system", "content": "".join(block["text"] for block in body.get("system", []))}]
    for message in body["messages"]:
        blocks = message["content"]
        results = [each for each in blocks if each["type"] == "tool_result"]
        chat += [
            {"role": "tool", "tool_call_id": each["tool_use_id"], "content": text_of(each["content"])}
            for each in results
        ]
        if len(results) < len(blocks):
            text = "\n\n".join(each["text"] for each in blocks if each["type"] == "text")
            calls = [{"id": each["id"]} for each in blocks if each["type"] == "tool_use"]
            chat.append({"role": message["role"], "content": text} | ({"tool_calls": calls} if calls else {}))
    return chat


def _as_text(body):
    return [message | {"content": text_of(message["content"])} for message in body["messages"]]


class PrefixCache:
    """Counts a token for four bytes. OpenAI reuses any prefix that it has seen; Anthropic only those at markers."""

    def __init__(self):
        self._known = set()

    def count(self, api, body):
        """Tokens in all, read from the cache, and written to it."""
        blocks = (
            _blocks(body) if api == "anthropic" else [*body.get("tools", []), *body.get("input", body.get("messages"))]
        )
        digest, size, prefixes = hashlib.sha256(body["model"].encode()), 0, []
        for block in blocks:
            encoded = json.dumps({key: value for key, value in block.items() if key != "cache_control"}).encode()
            digest.update(encoded)
            size += billed_size(encoded)
            prefixes.append((size // 4, digest.digest()))
        stored = searched = prefixes
        if api == "anthropic":
            marks = [index for index, block in enumerate(blocks) if "cache_control" in block]
            stored = [prefixes[index] for index in marks]
            searched = [each for index in marks for each in prefixes[max(0, index - LOOKBACK + 1) : index + 1]]
        cached = max((tokens for tokens, key in searched if key in self._known), default=0)
        self._known.update(key for _, key in stored)
        return size // 4, cached, stored[-1][0] - cached if api == "anthropic" and stored else 0


class StrictModel(ScriptedModel):
    """Scripts work as in `ScriptedModel`, and a turn may also be a `Drip`. `summary` is the turn for a summariser."""

    def __init__(self):
        self.window = None
        self.thinks = False  # it reasons before each reply, and with "always" demands it back, where it can go back
        self.summary = say("Work so far: some pages were read.")
        self.overflows = 0
        self.refusal = lambda api, body: None  # a status and an error, for a request that this host would not take
        self.rejected = []  # those requests
        self.pages = {}  # JSON by path, for GET
        self._cache = PrefixCache()
        super().__init__()

    async def _start(self):
        app = web.Application(client_max_size=1 << 28)
        app.router.add_post("/{path:.*/(chat/completions|messages|responses)}", self._handle)
        app.router.add_route("*", "/{path:.*}", self._page)
        self.runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self.runner.addresses[0][1]}/v1"

    async def _page(self, http):
        if (page := self.pages.get(http.path)) is None:
            raise web.HTTPNotFound
        return web.json_response(page() if callable(page) else page)

    async def _handle(self, http):
        raw = await http.read()
        body, api = json.loads(raw), APIS.get(http.path.rpartition("/")[2], "openai")
        request = Seen(raw, dict(http.headers), body, api=api, path=http.path_qs)
        if refusal := self.refusal(api, body):
            self.rejected.append(request)
            return web.json_response({"error": refusal[1]}, status=refusal[0])
        if fault := self._fault(request):
            self.refused.append((fault, body))
            return web.json_response({"error": {"type": "invalid_request_error", "message": fault}}, status=400)
        request.chat = {"anthropic": _as_chat, "responses": responses.as_chat}.get(api, _as_text)(body)
        request.tokens, request.cached, request.written = self._cache.count(api, body)
        if self.window and request.tokens > self.window:
            self.overflows += 1
            told = {"message": "prompt is too long"} if api == "anthropic" else {"code": "context_length_exceeded"}
            return web.json_response({"error": told}, status=400)
        if request.system.startswith("You summarise"):
            request.script, turn = "summary", self.summary
        else:
            turn = self._choose(request)
        self.requests.append(request)
        return await self._answer(http, request, self._play(turn, request))

    def _fault(self, request):
        body = request.body
        if fault := schema_fault(body.get("tools", [])):
            return fault
        if request.api == "anthropic":
            return anthropic_fault(body) if "anthropic-version" in request.headers else "no anthropic-version"
        if request.api == "responses":
            thoughts = ["id" in item for item in body["input"] if item["type"] == "function_call"]
        else:
            thoughts = ["reasoning_content" in message for message in body["messages"] if "tool_calls" in message]
        if self.thinks == "always" and not all(thoughts):
            return "reasoning was not returned"
        return openai_fault(body) if request.api == "openai" else responses.responses_fault(body)

    async def _answer(self, http, request, turn):
        if isinstance(turn, Raw):
            return web.Response(body=turn.body, status=turn.status, headers=turn.headers)
        if isinstance(turn, Drip):
            await (response := web.StreamResponse()).prepare(http)
            for piece in turn.pieces:
                await (response.write(piece) if isinstance(piece, bytes) else asyncio.sleep(piece))
            return response
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(turn.delay)
            while turn.gate and not turn.gate.is_set():
                await asyncio.sleep(0.01)
        finally:
            self.in_flight -= 1
        calls = [] if "tool_choice" in request.body else turn.calls
        calls = [(name, each if isinstance(each, str) else json.dumps(each)) for name, each in calls]
        text = turn.text or ("Closing report." if turn.calls and not calls else "")
        thought = f"{request.body['model']} thinks" if self.thinks else None
        stream = {"anthropic": _messages_stream, "responses": responses.stream}.get(request.api, _chat_stream)
        return web.Response(body=sse(*stream(request, turn, thought, text, calls)), content_type="text/event-stream")


def sse(*events):
    return "".join(f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n" for each in events).encode()


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def _chat_stream(request, turn, thought, text, calls):
    yield chunk(reasoning_content=thought, content=text)
    for index, (name, arguments) in enumerate(calls):
        function = {"name": name, "arguments": arguments}
        yield chunk(tool_calls=[{"index": index, "id": f"call_{index}", "function": function}])
    yield chunk(turn.finish or ("tool_calls" if calls else "stop"))
    read, written = turn.usage or (request.tokens, 10)
    details = {"cached_tokens": request.cached}
    yield {
        "choices": [],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "prompt_tokens_details": details},
    }
    yield "[DONE]"


def _messages_stream(request, turn, thought, text, calls):
    usage = {"cache_read_input_tokens": request.cached, "cache_creation_input_tokens": request.written}
    usage |= {"input_tokens": request.tokens - request.cached - request.written, "output_tokens": 1}
    yield {"type": "message_start", "message": {"usage": usage}}
    blocks = []
    if thought:
        signed = {"type": "signature_delta", "signature": bound_signature(request.body, thought)}
        blocks.append(({"type": "thinking", "thinking": ""}, {"type": "thinking_delta", "thinking": thought}, signed))
    blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": text}))
    for index, (name, arguments) in enumerate(calls):
        start = {"type": "tool_use", "id": f"toolu_{index}", "name": name, "input": {}}
        blocks.append((start, {"type": "input_json_delta", "partial_json": arguments}))
    for index, (start, *deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop = turn.finish or ("tool_use" if calls else "end_turn")
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 10}}
    yield {"type": "message_stop"}
