import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.core.conversation import Conversation
from swarm.core.entries import Begun, Reply, Setup, decode, encode
from swarm.models.markup import UNREADABLE, UNSURE, extract
from swarm.models.markup.streaming import MarkupFilter

SETUP = Setup("Be brief.", [{"name": "read_file"}, {"name": "list_files"}], "")
CALL = '{"name": "read_file", "arguments": {"path": "a"}}'


def extracted(text, task="Go.", **fields):
    extract(reply := Reply(text, **fields), Conversation([SETUP, Begun("r", task)]))
    return reply


@pytest.mark.parametrize(
    "text",
    [
        "<think>\nAdding up.\n</think>\n\nIt is 12.",
        "\n<think>Adding up.</think>It is 12.",
        "Adding up.\n</think>\n\nIt is 12.",
        "<think></think>\n<thinking>Adding up.</thinking>\nIt is 12.",
        "[THINK]Adding up.[/THINK]It is 12.",
        "<|channel>thought\nAdding up.<channel|>It is 12.",
        "<|channel|>analysis<|message|>Adding up.<|end|><|start|>assistant<|channel|>final<|message|>It is 12.",
    ],
)
def test_reasoning_is_kept_apart(text):
    reply = extracted(text)
    assert reply.text == "It is 12." and reply.reasoning.startswith("Adding up.")


def test_reasoning_that_never_ends_is_no_answer_and_a_call_in_it_is_not_made():
    reply = extracted(f"<think>Perhaps ``` <tool_call>{CALL}</tool_call>")
    assert (reply.text, reply.calls) == ("", [])
    assert extracted("First this.\n<think>\nNow?\n</think>\nThen that.").text == "First this.\nThen that."


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>{CALL}</tool_call>",
        f"<tool_call>\n{CALL}\n",
        f"<tool_call>[{CALL}]</tool_call>\n<tool_response>invented</tool_response>\n<tool_call>{CALL}</tool_call>",
        f"<think>So.</think>{CALL}",
        f"{CALL}\nThe file says: invented.",
        f"```json\n{CALL}\n```",
        f"```xml\n<tool_call>{CALL}</tool_call>\n```",
        f"<tools>\n{CALL}\n</tools>",
        f"[TOOL_CALLS][{CALL}]",
        '[TOOL_CALLS]read_file[ARGS]{"path": "a"}',
        '<|python_tag|>{"name": "read_file", "parameters": {"path": "a"}}',
        '<function=read_file>{"path": "a"}</function>',
        "<tool_call>\n<function=read_file>\n<parameter=path>\na\n</parameter>\n</function>\n</tool_call>",
        '<function_calls><invoke name="read_file"><parameter name="path">a</parameter></invoke></function_calls>',
        "<tool_call>read_file\n<arg_key>path</arg_key>\n<arg_value>a</arg_value>\n</tool_call>",
        "<tool_call>{'name': 'read_file', 'arguments': {'path': 'a',}}</tool_call>",
        json.dumps({"type": "function", "function": {"name": "read_file", "arguments": '{"path": "a"}'}}),
        '[read_file(path="a")]',
        '```tool_code\nprint(default_api.read_file(path="a"))\n```',
        'Action: read_file\nAction Input: {"path": "a"}\nObservation: invented',
        'read_file {"path": "a"}',
    ],
)
def test_a_call_with_one_reading_is_the_call(text):
    reply = extracted(text)
    assert [(call.name, json.loads(call.arguments)) for call in reply.calls] == [("read_file", {"path": "a"})]
    assert (reply.text, reply.flaw) == ("", None)


def test_words_before_calls_stay():
    for text in (f"Both.<tool_call>{CALL}</tool_call>\n<tool_call>{CALL}</tool_call>", f"Both.\n{CALL}\n{CALL}"):
        assert (extracted(text).text, len(extracted(text).calls)) == ("Both.", 2)


@pytest.mark.parametrize(
    ("text", "flaw"),
    [
        ("<tool_call>", UNREADABLE),
        ("read_file path=a", UNSURE),
        ('{"name": "read_file", "path": "a"}', UNSURE),
        ("read_file{path:a}", UNREADABLE),
        ('read_file("a")', UNREADABLE),
        ('<tool_call>{"name": "read_file", "arguments": {"path": </tool_call>', UNREADABLE),
        (f'<tool_call>{CALL}</tool_call><tool_call>{{"name": </tool_call>', UNREADABLE),
        ("<tool_call>read the file</tool_call>", UNREADABLE),
        ('{"name": "read_file", "arguments": {"path": "a"', UNREADABLE),
        ("<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>read_file", UNREADABLE),
        (f"I will do this:\n```json\n{CALL}\n```", UNSURE),
        (f"I will not run <tool_call>{CALL}</tool_call> without your OK.", UNSURE),
        (f"It looks like this:\n<tool_call>{CALL}</tool_call>\nShall I go ahead?", UNSURE),
        (f"With {CALL} I see that it is 12.", UNSURE),
        ('{"name": "calculator", "arguments": {"sum": "5+7"}}', UNSURE),
    ],
)
def test_the_rest_is_a_flaw(text, flaw):
    assert (extracted(text).flaw, extracted(text).calls) == (flaw, [])


@pytest.mark.parametrize(
    "text",
    [
        "Models wrap reasoning in <think> and </think> tags.",
        "It ends at `</think>`, and a call begins with `<tool_call>`.",
        "The <tool_call> tag holds JSON.",
        "The mail ended with a stray </think> tag, so I removed it.",
        "Refund approved.\n<reasoning>Late.</reasoning>\nAmount: 5",
        "Action: refund the order.",
        "<tools>\n<tool>hammer</tool>\n</tools>",
        f"Like this:\n```xml\n<tool_call>{CALL}</tool_call>\n```\nThat is all.",
        f"```text\n{CALL}\n```",
        "```\n<think>\nan example\n</think>\n```",
        '{"name": "Ada", "age": 36}',
        '```json\n{"name": "kiosk", "type": "module"}\n```\nand `<tool_call>`',
        "read_file (the tool) is enough.",
        'print(end="a")',
    ],
)
def test_an_answer_about_such_things_stays_whole(text):
    assert extracted(text) == Reply(text)


def test_a_closing_tag_in_a_calls_argument_or_beside_real_reasoning_is_text():
    (call,) = extracted('<tool_call>{"name": "read_file", "arguments": {"path": "the </think> tag"}}').calls
    assert "the </think> tag" in call.arguments
    assert extracted(text := "It ends so:\n</think>\nSee?", extras={"message": {}}).text == text


def test_tags_that_the_task_asks_for_stay():
    text = "<reasoning>Five and seven.</reasoning>\n<answer>12</answer>"
    assert extracted(text, "Put your steps in <reasoning> tags.").text == text


def test_a_call_that_is_quoted_from_the_task_or_cut_off_does_not_run():
    reordered = '<tool_call>{"arguments":{"path":"a"},"name":"read_file"}</tool_call>'
    quoted = extracted(f"It says:\n<tool_call>{CALL}</tool_call>", f"Repeat this: {reordered}")
    cut = extracted(f"Now. <tool_call>{CALL}", cut=True)
    assert (quoted.calls, quoted.flaw, cut.calls, cut.text) == ([], UNSURE, [], "Now.") and cut.flaw


PIECES = ["<think>", "</think>", "<tool_call>", "</tool_call>", CALL, "{", "[", "```", "`", "\n", " ", "so", "<", '"']


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.booleans())
def test_any_text_gives_a_reply_that_can_be_journaled(text, cut):
    reply = extracted(text, cut=cut)
    assert decode(*encode(reply)).text == reply.text
    assert all(isinstance(json.loads(call.arguments), dict) for call in reply.calls)
    assert not reply.text.lstrip().startswith("<think>")
    assert reply.flaw or not reply.text.lstrip().startswith(f"<tool_call>{CALL}")


@given(st.integers(1, 12))
@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("<think>\nAdding <b> up.\n</think>\n\nIt is < 12.", "It is < 12."),
        (f"Looking.<tool_call>{CALL}</tool_call><tool_response>invented", "Looking."),
        (CALL, ""),
        ("A call begins with `<tool_call>`, <thin", "A call begins with `<tool_call>`, <thin"),
    ],
)
def test_only_the_answer_is_streamed(text, shown, size):
    pieces = []
    markup_filter = MarkupFilter(pieces.append)
    for start in range(0, len(text), size):
        markup_filter.feed(text[start : start + size])
    markup_filter.finish(extracted(text).text)
    assert "".join(pieces) == shown
