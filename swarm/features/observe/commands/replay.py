"""`swarm replay`."""

import json
import sys
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from swarm.cli.common import call, note, say, say_json
from swarm.cli.options import RunId
from swarm.core.text import Json


def replay(
    id: RunId,
    iteration: Annotated[int | None, typer.Option(min=1, help="Which, counting from 1. By default the latest.")] = None,
    closing: Annotated[bool, typer.Option("--closing", help="The request for the closing report instead.")] = False,
    critique: Annotated[bool, typer.Option("--critique", help="The request for the critique after it.")] = False,
    model: Annotated[
        str | None, typer.Option(help="Send it to this model, and show both replies. No tool runs.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the request body itself, or both replies.")] = False,
) -> None:
    """Show exactly what the model saw. Exits 1 if the rebuilt request lacks the hash that was recorded."""
    found = call("observe.replay", id=id, iteration=iteration, closing=closing, critique=critique, model=model)
    if as_json and model is not None:
        say_json({name: value for name, value in found.items() if name != "body"})
    elif as_json and sys.stdout.isatty():
        say(found["body"])
    elif as_json:
        sys.stdout.buffer.write(found["body"].encode())  # with no line end, so that it has the recorded hash
    else:
        purpose = "critique" if critique else "closing report"
        which = f"iteration {found['iteration']}" if found["iteration"] else purpose
        check = f"SHA-256 {found['digest']}, as recorded" if found["exact"] else "NOT as it was sent"
        note(f"Run {id}, {which}: {len(found['body'].encode()):,} bytes, {check}.")
        parts = [*_request(json.loads(found["body"]))] if model is None else []
        say("\n\n".join([*parts, *(_reply(found[side]) for side in ("reply", "other") if side in found)]))
    if not found["exact"]:
        note("The rebuilt request lacks the recorded hash: the journal was edited, or another version worded it.")
        raise typer.Exit(1)


def _request(body: Json) -> Iterator[str]:
    """A body in any wire format. It is read from the bytes, so it shows nothing that they do not hold."""
    messages, items = body.pop("messages", []), body.pop("input", [])
    system, tools = body.pop("system", None), body.pop("tools", [])
    yield _section("settings", *(f"{name}: {_compact(value)}" for name, value in body.items()))
    if tools:
        yield _section("tools", *(_tool(each.get("function", each)) for each in tools))
    if system:
        yield _section("system", *_content(system))
    for message in messages:
        title = " ".join(filter(None, [message.pop("role"), message.pop("tool_call_id", None)]))
        said = _content(message.pop("content", None))
        calls = [_call(each["id"], **each["function"]) for each in message.pop("tool_calls", [])]
        yield _section(title, *(f"[{name}] {_compact(value)}" for name, value in message.items()), *said, *calls)
    yield from map(_item, items)


def _item(item: Json) -> str:
    """An item of the Responses API."""
    match item["type"]:
        case "message":
            return _section(item["role"], *_content(item["content"]))
        case "function_call":
            return _section("assistant", _call(item["call_id"], item["name"], item["arguments"]))
        case "function_call_output":
            return _section(f"tool {item['call_id']}", *_content(item["output"]))
        case other:
            return _section(other, _compact(item))


def _content(content: str | list[Json] | None) -> Iterator[str]:
    if isinstance(content, str):
        yield content
        return
    for block in content or []:
        match block["type"]:
            case "text" | "input_text" | "output_text":
                yield block["text"]
            case "image" | "image_url" | "input_image":
                yield "[image]"
            case "tool_use":
                yield _call(block["id"], block["name"], _compact(block["input"]))
            case "tool_result":
                yield f"← {block['tool_use_id']}{' (error)' if block.get('is_error') else ''}"
                yield from _content(block.get("content"))
            case other:
                yield f"[{other}] {block.get(other) or _compact(block)}"


def _tool(spec: Json) -> str:
    schema = spec.get("parameters") or spec.get("input_schema")
    return f"{spec.get('name')}: {spec.get('description')}\n    {_compact(schema)}"


def _reply(reply: Json) -> str:
    if failure := reply.get("failure"):
        return _section(f"failure of {reply['model']} ({failure['cause']})", failure["reason"])
    tokens, cost = reply["tokens"], "" if reply["cost"] is None else f", cost {reply['cost']:.4f}"
    facts = f"{tokens['input']:,} tokens in, {tokens['output']:,} out{cost}, {reply['seconds']:.1f} s"
    title = f"reply of {reply['model']} ({facts}{', cut off' if reply['cut'] else ''})"
    notes = [f"[{name}] {reply[name]}" for name in ("reasoning", "flaw") if reply.get(name)]
    return _section(title, *notes, *filter(None, [reply["text"]]), *(_call(**each) for each in reply["calls"]))


def _call(id: str, name: str, arguments: str) -> str:
    return f"→ {id} {name} {arguments}"


def _section(title: str, *texts: str) -> str:
    """Only titles start at the margin, so no text can pass for one."""
    return f"── {title}\n" + "\n".join(f"  {line}" for text in texts for line in text.split("\n"))


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
