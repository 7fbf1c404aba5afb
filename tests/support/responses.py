"""OpenAI's Responses API for the strict server: its rules and its events, after the types in OpenAI's SDK."""

import hashlib
import json
from collections.abc import Iterator
from functools import cache

from pydantic import TypeAdapter, ValidationError

from tests.support.model import history_fault, text_of


def sealed(model, id):
    """Stands for encrypted reasoning."""
    return hashlib.sha256(f"{model}/{id}".encode()).hexdigest()


def unfolded(value):
    """The SDKs' types validate lists only as they are read."""
    if isinstance(value, dict):
        return {key: unfolded(item) for key, item in value.items()}
    return [unfolded(item) for item in value] if isinstance(value, list | Iterator) else value


@cache
def _parameters():
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    return TypeAdapter(ResponseCreateParamsStreaming)


def type_fault(body):
    """Whether the SDK's types refuse a request, or do not know one of its fields. This is slow."""
    try:
        known = unfolded(_parameters().validate_python(body))
    except ValidationError as error:
        return str(error)
    return None if known == body else "a field that the SDK does not know"


def responses_fault(body):
    items = body["input"]
    for name in ("messages", "max_tokens", "max_completion_tokens", "reasoning_effort", "response_format", "seed"):
        if name in body:
            return f"Unsupported parameter: '{name}'."
    if body.get("store") is not False:
        return "the response would be stored"
    if body.get("max_output_tokens", 16) < 16:
        return "Invalid 'max_output_tokens': integer below minimum value."
    if "tool_choice" in body and not body.get("tools"):
        return "tool_choice without tools"
    if any(tool.get("strict") is not False for tool in body.get("tools", [])):
        return "a tool would be held to a strict schema"
    for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
        if item["type"] == "reasoning" and (fault := _reasoning_fault(item, after, body["model"])):
            return fault
        if "id" in item and item["type"] != "reasoning" and "id" not in before:
            return f"Item '{item['id']}' of type '{item['type']}' was provided without its required 'reasoning' item."
    return history_fault(as_chat(body))


def _reasoning_fault(item, after, model):
    if "encrypted_content" not in item:
        return f"Item with id '{item['id']}' not found. Items are not persisted when `store` is set to false."
    if item["encrypted_content"] != sealed(model, item["id"]):
        return f"The encrypted content for item {item['id']} could not be verified."
    if "id" not in after:
        return f"Item '{item['id']}' of type 'reasoning' was provided without its required following item."
    return None


def as_chat(body):
    chat = []
    for item in body["input"]:
        if item["type"] == "function_call_output":
            chat.append({"role": "tool", "tool_call_id": item["call_id"], "content": text_of(item["output"])})
        elif item["type"] == "function_call":
            if chat[-1]["role"] != "assistant":
                chat.append({"role": "assistant", "content": ""})
            chat[-1].setdefault("tool_calls", []).append({"id": item["call_id"]})
        elif item["type"] == "message":
            text = text_of(item["content"])
            if chat and chat[-1]["role"] == item["role"]:
                chat[-1]["content"] += f"\n\n{text}"
            else:
                chat.append({"role": item["role"], "content": text})
    return chat


def stream(request, turn, thought, text, calls):
    body, tag = request.body, hashlib.sha256(request.raw).hexdigest()[:12]
    items = []
    if thought:
        items.append({"type": "reasoning", "id": f"rs_{tag}", "summary": []})
        items[0]["encrypted_content"] = sealed(body["model"], f"rs_{tag}")
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message = {"type": "message", "id": f"msg_{tag}", "role": "assistant", "content": content}
        items.append(message | {"status": "completed", "phase": "commentary" if calls else "final_answer"})
    for index, (name, arguments) in enumerate(calls):
        call = {"type": "function_call", "id": f"fc_{tag}{index}", "call_id": f"call_{index}", "name": name}
        items.append(call | {"arguments": arguments, "status": "completed"})
    response = {"id": f"resp_{tag}", "object": "response", "created_at": 0, "model": body["model"], "output": []}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "error": None}
    events = [{"type": "response.created", "response": response | {"status": "in_progress"}}]
    for index, item in enumerate(items):
        events += _item_events(item, {"output_index": index})
    reason = {"length": "max_output_tokens", "max_tokens": "max_output_tokens"}.get(turn.finish, turn.finish)
    read, written = turn.usage or (request.tokens, 10)
    usage = {"input_tokens": read, "input_tokens_details": {"cached_tokens": request.cached, "cache_write_tokens": 0}}
    usage |= {
        "output_tokens": written,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": read + written,
    }
    status = "incomplete" if reason else "completed"
    ended = {"status": status, "output": items, "usage": usage, "incomplete_details": reason and {"reason": reason}}
    events.append({"type": f"response.{status}", "response": response | ended})
    return [json.dumps(event | {"sequence_number": number}) for number, event in enumerate(events)]


def _item_events(item, place):
    """As it is added, an item is empty, and its encrypted content is not whole."""
    blank = {"encrypted_content": "unfinished", "content": [], "arguments": ""}
    yield {"type": "response.output_item.added", **place, "item": item | {k: blank[k] for k in blank if k in item}}
    about = place | {"item_id": item["id"]}
    if item["type"] == "message":
        for piece in (item["content"][0]["text"][:3], item["content"][0]["text"][3:]):
            yield {"type": "response.output_text.delta", **about, "content_index": 0, "delta": piece, "logprobs": []}
    elif item["type"] == "function_call":
        yield {"type": "response.function_call_arguments.delta", **about, "delta": item["arguments"]}
    yield {"type": "response.output_item.done", **place, "item": item}
