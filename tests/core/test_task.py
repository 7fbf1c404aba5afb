import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.core.errors import Refused
from swarm.core.task import MAX_PROMPT_BYTES, parse_task


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["Où est 4471 ?", '\r\n {"prompt": "Où est 4471 ?"}\r\n'])
def test_a_task_is_json_or_plain_text_in_any_usual_encoding(text, encoding):
    assert parse_task(text.encode(encoding)).prompt == "Où est 4471 ?"


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b'{"prompt": "a"', "not valid JSON"),
        (b"caf\xe9", "not valid UTF-8"),
        (b" ", "empty"),
        (b'```json\r\n{"prompt": "a"}\r\n```\r\n', "code fence"),
        (b'// exported\n{"prompt": "a"}', "after a comment"),
        (b'[{"prompt": "a"}, {"prompt": "b"}]', "in a list"),
        (b'{"prompt": "a", "sesion": "s"}', "Did you mean 'session'"),
        (b'{"prompt": "a", "parent": "p"}', "unknown field 'parent'"),
        (b'{"prompt": "a", "id": "../x"}', "letters, digits"),
        (b'{"prompt": "a", "id": "x\\n"}', "letters, digits"),
        (b'{"prompt": "a", "budget": {"iterations": 0}}', "budget.iterations"),
        (b'{"prompt": "a", "budget": {"iterations": true}}', "budget.iterations"),
        pytest.param(b"a" * (MAX_PROMPT_BYTES + 1), "1 MB", id="long"),
        pytest.param(b'{"prompt":' + b"[" * 100_000, "not valid JSON", id="deep"),
    ],
)
def test_a_bad_task_is_refused_with_its_cause(payload, cause):
    with pytest.raises(Refused, match=cause):
        parse_task(payload)


@pytest.mark.parametrize("text", ["[urgent] call Ann", "[1, 2]", '```\n{"sku": 1}\n```', 'Explain {"prompt": "a"}'])
def test_other_text_with_json_in_it_is_a_prompt(text):
    assert parse_task(text.encode()).prompt == text


@given(st.binary() | st.text().map(lambda text: f'{{"prompt": "{text}"}}'.encode()))
def test_any_payload_is_a_task_that_can_be_stored_or_is_refused(payload):
    try:
        task = parse_task(payload)
    except Refused:
        return
    assert "\0" not in task.prompt
    assert parse_task(task.model_dump_json().encode()) == task
