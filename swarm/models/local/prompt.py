"""A Chat Completions request as plain turns and a grammar, for a small model whose template knows no tools.

Calls are written as SmolLM2 was trained to write them. Tools are listed as signatures, not as JSON Schema, because a
CPU reads only a few tokens a second and the grammar enforces the schemas anyway.
"""

import json
import re
from typing import NamedTuple

from swarm.core.entries import CONTEXT, Call
from swarm.core.text import Json

OPEN, CLOSE = "<tool_call>", "</tool_call>"
MOST_CALLS = 4  # in one reply; a small model may otherwise repeat a call until the output limit
# The model calls tools reliably only when this stays close to the wording on its model card.
_CALLING = """You are an expert in composing functions. Make one or more function calls to achieve the purpose.

You have access to the following tools:
<tools>%s</tools>

The output MUST strictly adhere to the following format. If no function call is needed, make the list empty.
<tool_call>[
{"name": "func_name1", "arguments": {"argument1": "value1"}}
]</tool_call>"""
_AFTER_RESULT = "If this is enough, answer my question in one plain sentence."
_ANSWER = r"/[^<\s](?s:.*)/"
_CONTEXT = re.compile(rf"\A{CONTEXT[0]}\n(.*?)\n{CONTEXT[1]}", re.DOTALL)
_CONTROL_TOKEN = re.compile(r"<(?=\|\w+\|>)")


class Prompt(NamedTuple):
    messages: list[dict[str, str]]
    max_tokens: int | None
    grammar: str | None = None  # in llguidance's dialect of Lark
    loose_grammar: str | None = None  # takes any object as arguments, for schemas that llguidance cannot compile

    def without_calls(self) -> "Prompt":
        return self._replace(grammar=f"start: {_ANSWER}", loose_grammar=None)


def build_prompt(request: Json) -> Prompt:
    tools = [each["function"] for each in request.get("tools", ())]
    messages: list[dict[str, str]] = []
    for message in request["messages"]:
        role, text = _turn(message, tools)
        text = _CONTROL_TOKEN.sub("< ", text)  # so that a file cannot end its turn and speak as the system
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += "\n\n" + text
        else:
            messages.append({"role": role, "content": text})
    limit = request.get("max_tokens")
    if not tools:
        return Prompt(messages, limit)
    if request.get("tool_choice") == "none":
        return Prompt(messages, limit).without_calls()
    strict = {tool["name"]: tool["parameters"] for tool in tools}
    loose = {name: {"type": "object"} for name in strict}
    return Prompt(messages, limit, _grammar(strict), _grammar(loose))


def may_be_calls(start: str) -> bool:
    """Whether a reply that starts so could turn out to be calls, which are not text for the reader."""
    return OPEN.startswith(start[: len(OPEN)])


def read_calls(text: str) -> list[Call]:
    """The calls in a reply that followed the grammar. There are none if it is an answer, or is not whole."""
    if not (text.startswith(OPEN) and text.endswith(CLOSE)):
        return []
    try:
        return [
            Call(f"call_{index}", each["name"], json.dumps(each["arguments"]))
            for index, each in enumerate(json.loads(text[len(OPEN) : -len(CLOSE)]))
        ]
    except (ValueError, LookupError, TypeError):
        return []


def _turn(message: Json, tools: list[Json]) -> tuple[str, str]:
    role, text = message["role"], message.get("content") or ""
    if role == "system" and tools:
        return role, f"{text}\n\n" + _CALLING % "\n".join(map(_signature, tools))
    if role == "user":  # a small model answers whatever it read last, so swarm's notes go before the task
        task, mark, notes = text.partition("\n\n[swarm] ")
        task = _CONTEXT.sub(lambda block: f"({' '.join(block[1].splitlines())})", task)
        return role, f"({notes})\n\n{task}" if mark else task
    if role == "tool":
        return "user", f"<tool_response>\n{text}\n</tool_response>\n{_AFTER_RESULT}"
    if calls := [each["function"] for each in message.get("tool_calls", ())]:
        written = (f'{{"name": {json.dumps(call["name"])}, "arguments": {call["arguments"]}}}' for call in calls)
        text += f"{OPEN}[{', '.join(written)}]{CLOSE}"
    return role, text


def _signature(tool: Json) -> str:
    """Optional parameters are left out: a small model fills in all that it sees, with guesses."""
    names = tool["parameters"].get("required", ())
    first_sentence = re.split(r"(?<=\.)\s|\n\n", tool.get("description", ""), maxsplit=1)[0]
    return f"{tool['name']}({', '.join(names)}): {' '.join(first_sentence.split())}"


def _grammar(schemas: Json) -> str:
    """Either an answer, or calls of these tools with arguments that fit."""
    spacing = {"x-guidance": {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}}
    rules = [
        f'start: ANSWER | "{OPEN}[" (call (", " call){{0,{MOST_CALLS - 1}}})? "]{CLOSE}"',
        f"ANSWER: {_ANSWER}",
        "call: " + " | ".join(f"call_{index}" for index in range(len(schemas))),
    ]
    for index, (name, schema) in enumerate(schemas.items()):
        head = json.dumps(f'{{"name": {json.dumps(name)}, "arguments": ')
        rules += [f'call_{index}: {head} takes_{index} "}}"', f"takes_{index}: %json {json.dumps(schema | spacing)}"]
    return "\n".join(rules)
