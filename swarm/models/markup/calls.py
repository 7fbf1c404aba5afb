"""Tool calls written as text, in the forms that open models are trained on."""

import ast
import json
import re
from collections.abc import Container
from itertools import islice
from typing import Any, NamedTuple

from swarm.core.entries import Call
from swarm.core.text import valid
from swarm.models.calls import repaired
from swarm.models.markup.reasoning import CODE

MARKERS = (
    "<tool_call>",
    "<tool_calls>",
    "<function_call>",
    "<function_calls>",
    "<function=",
    '<invoke name="',
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
    "<|python_tag|>",
    "<|tool_call",
    "<|channel|>commentary to=",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "<｜tool▁call",
    "<｜DSML｜",
    "```tool_code",
)
_NAMES = ("name", "tool", "tool_name", "function")
_ARGUMENTS = ("arguments", "parameters", "args", "input", "tool_input")
_MOST_CANDIDATES = 20  # objects in one reply that are examined
_MOST_QUOTES = 200  # in one message
_LONGEST_PYTHON = 100_000

_MARKER = "|".join([*map(re.escape, MARKERS), r"<tools>(?=\s*\{)"])
_OBJECT = rf"""(?:\[\s*)?\{{\s*["'](?:{"|".join((*_NAMES, *_ARGUMENTS))}|type|id|tool_calls)["']\s*:"""
_FENCE = r"```(?:json|xml|python|tool_call|tool)?[ \t]*\r?\n\s*"
_ACTION = r"(?m:^)Action: *(?=[\w-]+\s+Action Input:)"  # the ReAct form
_HINT = re.compile(rf"{_MARKER}|{_ACTION}|{_OBJECT}|\A\W{{0,20}}(?:\w+\s+)?[\w-]+(?:\s?[({{]| \w+=)")
_NEXT = re.compile(
    rf"(?P<fence>{_FENCE})(?={_MARKER}|{_OBJECT})|(?P<marker>{_MARKER}|{_ACTION})|{CODE}|(?P<object>{_OBJECT})"
)
_BETWEEN = re.compile(
    r"(?:[\s,;]|</?(?:\w+:)?(?:tool|function)_calls?>|</?tools>|\[(?:TOOL_CALLS|TOOL_REQUEST|END_TOOL_REQUEST)\]"
    r"|<\|(?:python_tag|tool_call(?:_start|_end)?)\|>|</function>|```tool_code|Action:)*"
)
_ENDING = re.compile(rf"{_BETWEEN.pattern}+[`\s]*")
_RESULT = re.compile(rf"{_BETWEEN.pattern}+<\|?(?:tool|function)_(?:response|result|output)")
_START = re.compile(rf"{_MARKER}|{_OBJECT}")
_XML = re.compile(
    r'(?:<function=([\w.-]+)>|<invoke name="([\w.-]+)">)(?!\s*\{)(.*?)</(?:function|invoke)>'
    r"|([\w.-]+)\s*(<arg_key>.*?)(?=</tool_call>)",
    re.DOTALL,
)
_PARAMETER = re.compile(
    r'\s*(?:<parameter=([\w.-]+)>|<parameter name="([\w.-]+)"[^>]*>|<arg_key>([\w.-]+)</arg_key>\s*<arg_value>)'
    r"\n?(.*?)\n?</(?:parameter|arg_value)>\s*",
    re.DOTALL,
)
_NAME_FIRST = re.compile(r"(?:<function=([\w.-]+)>|([\w.-]+)(?:\[ARGS\]|\s+Action Input:)?)\s*(?=\{)")
_PYTHON = re.compile(r"\[?\s*[\w.]+\(.*\)\s*\]?", re.DOTALL)
_ATTEMPT = re.compile(r"([\w-]+)(?:\s?\{| \w+=|\(\w+=|\([\"'])")  # a tool's name, and what can only be arguments
_WHOLE_FENCE = re.compile(rf"\s*{_FENCE}")
_NAMED = re.compile(rf"""["'](?:{"|".join(_NAMES)})["']\s*:\s*["']([\w.-]+)""")
_MENTION = re.compile(r"(?:[.,)]| +([\w-]+))")
_DECODER = json.JSONDecoder(strict=False)  # models put raw line breaks in strings


class TextCalls(NamedTuple):
    start: int
    end: int
    calls: list[Call]  # none, if they cannot be read
    is_certain: bool = True  # they are meant to be run
    may_be_text: bool = False  # they could well be an example, or data


def find(text: str, tools: Container[str]) -> TextCalls | None:
    """The first run of calls in a reply."""
    if not _HINT.search(text):
        return None
    opening = fence.end() if (fence := _WHOLE_FENCE.match(text)) else len(text) - len(text.lstrip())
    if (first := re.match(r"\[?\s*([\w-]+)\s?[({]", text[opening : opening + 100])) and first[1] in tools:
        calls, end = _read(text, opening)
        if calls and _ENDING.fullmatch(text, end):
            return TextCalls(0, len(text), calls)
    if (first := _ATTEMPT.match(text, opening)) and first[1] in tools:
        return TextCalls(0, len(text), [], may_be_text=first[0].endswith("=") and "(" not in first[0])
    position = 0
    for _ in range(_MOST_CANDIDATES):
        while (found := _NEXT.search(text, position)) and not found.lastgroup:
            position = found.end()
        if not found:
            break
        if written := _examine(text, found, tools):
            return written
        closing = text.find("```", found.end()) if found["fence"] else -1
        position = closing + 3 if closing >= 0 else found.end()
    return None


def holds(text: str, call: Call) -> bool:
    """Whether a text spells out this call, in code or not."""
    wanted = call.name, json.loads(call.arguments)
    starts = islice(_START.finditer(text), _MOST_QUOTES)
    return any(
        (each.name, json.loads(each.arguments)) == wanted for at in starts for each in _read(text, at.start())[0]
    )


def _examine(text: str, found: re.Match[str], tools: Container[str]) -> TextCalls | None:
    start, body = found.start(), found.end() if found["fence"] else found.start()
    is_marked = text.startswith(MARKERS, body)
    if found["marker"] and is_marked and (word := _MENTION.match(text, found.end())) and word[1] not in tools:
        return None  # a sentence about the tag
    calls, end = _read(text, body)
    leads, ends = not text[:start].strip(), _ENDING.fullmatch(text, end) is not None
    if found["marker"]:  # with prose on both sides it may only be mentioned
        return TextCalls(start, end, calls, is_certain=leads or ends or _RESULT.match(text, end) is not None)
    if not calls:
        named = _NAMED.search(text, body, body + 200)
        if not (is_marked or (named and named[1] in tools)) or (found["fence"] and not leads):
            return None
        is_valid = not is_marked and _json_at(text, body) is not None  # a tool's name among other fields
        return TextCalls(start, end, [], may_be_text=is_valid) if leads or not is_valid else None
    if is_marked and not (leads and ends):
        return None  # markup in a fence, among prose
    is_known = all(call.name in tools for call in calls)
    if not (is_known or leads):
        return None
    is_alone_on_its_line = not text[text.rfind("\n", 0, start) + 1 : start].strip()
    is_certain = is_known and (leads or (ends and is_alone_on_its_line and not found["fence"]))
    return TextCalls(start, end, calls, is_certain, may_be_text=not (is_known and (leads or ends)))


def _read(text: str, position: int) -> tuple[list[Call], int]:
    """The calls that follow each other from here, and where they end. None at all, if one of them is broken."""
    calls: list[Call] = []
    while True:
        between = _BETWEEN.match(text, position)
        assert between
        if (read := _xml(text, between.end()) or _json(text, between.end()) or _python(text, between.end())) is None:
            is_broken = between[0].rstrip().endswith(MARKERS) or text.startswith(MARKERS, between.end())
            return [] if is_broken else calls, position
        more, position = read
        calls += [
            Call("", valid(name.removeprefix("functions.").removeprefix("default_api.")), valid(arguments))
            for name, arguments in more
        ]


Read = tuple[list[tuple[str, str]], int] | None  # names and arguments, and where they end


def _xml(text: str, position: int) -> Read:
    """Every value is text here. The tool's schema gives it its type."""
    if not (found := _XML.match(text, position)):
        return None
    body, arguments, at = found[3] or found[5] or "", {}, 0
    while parameter := _PARAMETER.match(body, at):
        arguments[parameter[1] or parameter[2] or parameter[3]], at = parameter[4], parameter.end()
    name = found[1] or found[2] or found[4]
    return None if body[at:].strip() else ([(name, json.dumps(arguments, ensure_ascii=False))], found.end())


def _json(text: str, position: int) -> Read:
    named = _NAME_FIRST.match(text, position)
    if (decoded := _json_at(text, named.end() if named else position)) is None:
        return None
    value, end = decoded
    if named:
        value = {"name": named[1] or named[2], "arguments": value}
    if isinstance(value, dict) and isinstance(value.get("tool_calls"), list):
        value = value["tool_calls"]
    calls = [_call(each) for each in (value if isinstance(value, list) else [value])]
    return ([call for call in calls if call], end) if calls and all(calls) else None


def _json_at(text: str, position: int) -> tuple[Any, int] | None:
    if not text.startswith(("{", "["), position):
        return None
    try:
        return _DECODER.raw_decode(text, position)
    except (ValueError, RecursionError):
        end = closer if (closer := text.find("</", position)) >= 0 else len(text.rstrip("` \r\n"))
        return (json.loads(fixed), end) if (fixed := repaired(text[position:end])) else None


def _call(value: Any) -> tuple[str, str] | None:
    """An object with a name, arguments, and nothing else of substance."""
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not isinstance(value, dict) or value.keys() - {*_NAMES, *_ARGUMENTS, "id", "type"}:
        return None
    names, given = [value[key] for key in _NAMES if key in value], [value[key] for key in _ARGUMENTS if key in value]
    if len(names) != 1 or not isinstance(names[0], str) or len(given) != 1:
        return None
    if isinstance(given[0], str):
        return (names[0], fixed) if (fixed := repaired(given[0] or "{}")) else None
    return (names[0], json.dumps(given[0] or {}, ensure_ascii=False)) if isinstance(given[0], dict | None) else None


def _python(text: str, position: int) -> Read:
    """`name(key=value)`, or a list of such, with literal values."""
    if not (found := _PYTHON.match(text, position, position + _LONGEST_PYTHON)):
        return None
    try:
        tree, calls = ast.parse(found[0].strip(), mode="eval").body, []
        for node in tree.elts if isinstance(tree, ast.List) else [tree]:
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "print" and len(node.args) == 1:
                node = node.args[0]  # as Gemma writes them
            if not isinstance(node, ast.Call) or node.args or not all(each.arg for each in node.keywords):
                return None
            arguments = {each.arg: ast.literal_eval(each.value) for each in node.keywords}
            calls.append((ast.unparse(node.func), json.dumps(arguments, ensure_ascii=False)))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
    return calls, found.end()
