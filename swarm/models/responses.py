"""OpenAI's Responses API. Nothing is stored there: each request holds the whole conversation, reasoning included."""

import hashlib

import orjson
from yarl import URL

from swarm.config.models import Model
from swarm.core.conversation import Conversation
from swarm.core.entries import Call, Message, Reply, Setup, Target, Tokens, ToolResult
from swarm.core.files import StoredFile
from swarm.core.text import Json, excerpt, valid
from swarm.models.base import REVISION, ModelError, OnText, Request
from swarm.models.encoding import GO_ON, PrefixEncoder, arguments_of, extras_for, head_of, name_of
from swarm.models.failures import failure_of
from swarm.models.http import HttpProvider, bearer, url_of
from swarm.models.images import as_url
from swarm.models.openai import chat_adapter
from swarm.models.stream import Reader, count

_SMALLEST_OUTPUT = 16  # the API refuses a lower limit


def openai_adapter(name: str, model: Model) -> HttpProvider:
    if not model.uses_responses:
        return chat_adapter(name, model)
    url, wanted = _address(model)
    target = Target(name, "openai", wanted, {"api": "responses", "body": _translated(model.body)}, REVISION)
    return HttpProvider(target, model, url, bearer(model), ResponsesReader)


def _address(model: Model) -> tuple[URL, str]:
    """Where to ask, and for which model. Azure's older addresses name a deployment, and have no such API below them."""
    url = url_of(model, "/responses")
    root, found, rest = url.path.partition("/openai/deployments/")
    return (url.with_path(f"{root}/openai/v1/responses"), rest.partition("/")[0]) if found else (url, model.model)


def _translated(body: Json) -> Json:
    """A `body` that was written for Chat Completions, with its fields where this API has them."""
    body = dict(body)
    if isinstance(form := body.get("response_format"), dict):
        body["response_format"] = {"type": form.get("type"), **(form.get("json_schema") or {})}
    for field, group, name in (
        ("reasoning_effort", "reasoning", "effort"),
        ("verbosity", "text", "verbosity"),
        ("response_format", "text", "format"),
    ):
        if (value := body.pop(field, None)) is not None and isinstance(others := body.get(group) or {}, dict):
            body[group] = {name: value} | others
    if isinstance(options := body.pop("stream_options", None), dict) and options.keys() - {"include_usage"}:
        body["stream_options"] = {key: value for key, value in options.items() if key != "include_usage"}
    return body


class ResponsesEncoder(PrefixEncoder):
    def __init__(self, target: Target, setup: Setup) -> None:
        defaults: Json = {"store": False, "include": ["reasoning.encrypted_content"]}
        if target.options.get("cache") != "none":  # requests with one key go to the machines that hold their prefix
            defaults["prompt_cache_key"] = hashlib.sha256(orjson.dumps([setup.system, setup.tools])).hexdigest()[:32]
        head = head_of(target, defaults)
        if setup.tools:  # unless told otherwise, the API would make every parameter required
            head["tools"] = [{"type": "function", **spec, "strict": False} for spec in setup.tools]
        head["input"] = [_message("system", setup.system)]
        super().__init__(target, setup, head)
        self._needs_input = True  # nothing has been said since the system prompt or the latest reply

    def catch_up(self, conversation: Conversation) -> int:
        for message in conversation.messages[self._seen :]:
            if isinstance(message, Reply):
                opening = [_message("user", GO_ON)] if self._needs_input else []
                self._add([*opening, *_items(message, extras_for(self._origin, message).get("items"))])
                self._needs_input = True
            elif isinstance(message, ToolResult) or message.text.strip():
                self._add([_input(message, *self.images.take(message))])
                self._needs_input = False
        self._seen = len(conversation.messages)
        return len(self._prefix) + self.images.weight

    def request(self, notice: str | None, max_output: int, *, tools: bool) -> Request:
        tail = b"," + orjson.dumps(_message("user", notice or GO_ON)) if notice or self._needs_input else b""
        return self._request(tail, "max_output_tokens", max(max_output, _SMALLEST_OUTPUT), tools)

    def _add(self, items: list[Json]) -> None:
        self._append(b"".join(b"," + orjson.dumps(item) for item in items))


def _message(role: str, content: str | list[Json]) -> Json:
    return {"type": "message", "role": role, "content": content}


def _input(message: Message | ToolResult, text: str, images: tuple[StoredFile, ...]) -> Json:
    shown: list[Json] = [{"type": "input_image", "image_url": as_url(image), "detail": "auto"} for image in images]
    content = [{"type": "input_text", "text": text}, *shown] if shown else text
    if isinstance(message, Message):
        return _message("user", content)
    return {"type": "function_call_output", "call_id": message.call, "output": content}


def _items(reply: Reply, layout: list[Json] | None) -> list[Json]:
    """A reply's items. `layout` is those that came, with the calls left blank: their ids may have changed."""
    calls = (
        {"type": "function_call", "call_id": call.id, "name": name_of(call), "arguments": arguments_of(call)}
        for call in reply.calls
    )
    items = []
    for item in layout or ([_message("assistant", reply.text)] if reply.text.strip() else []):
        if item["type"] != "function_call":
            items.append(item)
        elif call := next(calls, None):
            items.append(item | call)
    items += calls
    while items and items[-1]["type"] == "reasoning":  # what it led to was dropped, and it may not come last
        items.pop()
    return items


class ResponsesReader(Reader):
    """Deltas are only shown. The reply is made of whole items, as only they have whole encrypted reasoning."""

    def __init__(self, origin: str, on_text: OnText) -> None:
        super().__init__(origin, on_text)
        self._items: list[Json] = []
        self._incomplete: str | None = None  # the reason

    def _event(self, event: Json) -> None:
        match event.get("type") or event.get("object"):
            case "response.output_text.delta":
                self._add_text(str(event["delta"]))
            case "response.output_item.added":
                self.progress += 1
            case "response.output_item.done":
                self.progress += 1
                self._items.append(_kept(event["item"]))
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                self._finish_response({"status": kind.removeprefix("response.")} | event["response"])
            case "response":  # from a server that does not stream
                self._finish_response(event)
            case _ if isinstance(delta := event.get("delta"), str):
                self._advance(delta)

    def _finish_response(self, response: Json) -> None:
        usage = response.get("usage") or {}
        details, read = usage.get("input_tokens_details") or {}, count(usage.get("input_tokens"))
        cached, written = min(count(details.get("cached_tokens")), read), count(details.get("cache_write_tokens"))
        self.tokens = Tokens(read, cached, count(usage.get("output_tokens")), None, written)
        if response.get("error") or response.get("status") not in ("completed", "incomplete"):
            raise failure_of(200, response.get("error") or f"the response is {response.get('status')}")
        if response["status"] == "incomplete":
            self._incomplete = str((response.get("incomplete_details") or {}).get("reason"))
        if len(output := response.get("output") or ()) > len(self._items):
            self._items = [_kept(item) for item in output]
        self.finish, self.done = response["status"], True

    def _reply(self, text: str) -> Reply:
        if self.finish is None:
            raise ModelError("transient", "the reply broke off")
        messages = [item for item in self._items if item["type"] == "message"]
        refusal = "".join(item.pop("refusal") for item in messages)
        if refusal or self._incomplete == "content_filter":
            raise ModelError("refusal", f"refused: {excerpt(refusal, 400) or 'stopped by a content filter'}")
        cut = self._incomplete is not None
        calls = [] if cut else [item for item in self._items if item["type"] == "function_call"]
        final = [item for item in messages if item.get("phase") == "final_answer"] or messages
        text = valid("\n\n".join(filter(None, (item["text"] for item in final)))) or text
        reply = Reply(text, [Call(*item["call"]) for item in calls], self.tokens, cut)
        if text and not (calls or cut) and messages and all(item.get("phase") == "commentary" for item in messages):
            reply.flaw = "That was commentary. Go on: call a tool, or give your final answer."
        if not cut and (layout := _layout(self._items)) and (messages or not text):
            reply.extras = {"origin": self._origin, "items": layout}
        return reply


def _kept(item: Json) -> Json:
    """What matters of an item. An unknown shape raises here, where that is reported as the provider's fault."""
    kept = {key: item[key] for key in ("type", "id", "phase") if isinstance(item.get(key), str)}
    match kept["type"]:
        case "message":
            for field in ("text", "refusal"):
                kept[field] = "".join(part.get(field) or "" for part in item.get("content") or ())
        case "function_call":
            arguments = item.get("arguments") or ""
            arguments = arguments if isinstance(arguments, str) else orjson.dumps(arguments).decode()
            kept["call"] = [valid(str(each or "")) for each in (item.get("call_id"), item.get("name"), arguments)]
        case "reasoning":
            kept["summary"] = item.get("summary") or []
            kept |= {key: item[key] for key in ("content", "encrypted_content") if item.get(key)}
    return kept


def _layout(items: list[Json]) -> list[Json] | None:
    """What must go back as it came: reasoning, the ids that tie it to what followed, and each message's phase."""
    reasoning = [item for item in items if item["type"] == "reasoning"]
    # With nothing stored at the provider, reasoning that came only as an id cannot be handed back.
    hands_back = bool(reasoning) and all("encrypted_content" in item or "content" in item for item in reasoning)
    if not (hands_back or any("phase" in item for item in items)):
        return None
    layout: list[Json] = []
    for item in items:
        id, phase = _field(item, "id"), _field(item, "phase")
        match item["type"]:
            case "reasoning" if hands_back:
                layout.append(item)
            case "function_call":
                layout.append({"type": "function_call"} | (id if hands_back else {}))
            case "message" if hands_back and id:
                content = [{"type": "output_text", "text": item["text"], "annotations": []}]
                layout.append({"type": "message", "role": "assistant", "status": "completed", "content": content})
                layout[-1] |= id | phase
            case "message":
                layout.append(_message("assistant", item["text"]) | phase)
    return layout


def _field(item: Json, key: str) -> Json:
    return {key: item[key]} if key in item else {}
