import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.core.silence import is_silent, may_become_silent, without_token

TOKENS = ["HEARTBEAT_OK", "NO_REPLY", "[SILENT]", "heartbeat_ok", "HEARTBEAT\\_OK", "\\[SILENT\\]", "Heartbeat OK"]
DRESSES = ["**{}**", "_{}_", "`{}`", "{}.", '"{}"', "<b>{}</b>", "> {}", "# {}", " {}\r\n", "✅ {}!", "\ufeff{}"]
FENCES = ["{}", "```\n{}\n```", "```text\r\n{}\r\n```", "```{}```"]


@given(st.sampled_from(TOKENS), st.lists(st.sampled_from(DRESSES), max_size=3), st.sampled_from(FENCES))
def test_a_dressed_token_is_silent_and_held_back_at_every_length(text, dresses, fence):
    for dress in (*dresses, fence):
        text = dress.format(text)
    assert is_silent(text)
    assert all(may_become_silent(text[:end]) for end in range(len(text) + 1))


@pytest.mark.parametrize(
    "text", ["", "OK", "No reply.", "Silent", "HEARTBEAT_OK, but the disk is full", "Say NO_REPLY", "NO_REPLY 2"]
)
def test_anything_more_or_less_is_said(text):
    assert not is_silent(text)


@pytest.mark.parametrize("start", ["The", "Hello", "No, ", "**HEARTBEAT_OK** b", "```python\nimport", "-" * 300])
def test_a_stream_is_let_go_once_it_cannot_be_a_token(start):
    assert not may_become_silent(start)


@given(
    st.sampled_from(["Nothing new.\n\n", "All fine. ", "All fine\r\n", "一切正常。", "Nothing to add — "]),
    st.sampled_from(TOKENS[:-1]),
    st.sampled_from(DRESSES),
)
def test_a_token_after_a_remark_is_silent_and_after_a_report_is_taken_off(remark, token, dress):
    assert is_silent(remark + dress.format(token))
    report = "The disk is full. " * 20 + remark
    assert not is_silent(report + dress.format(token))
    assert without_token(report + dress.format(token), "cli") == report.rstrip(" \r\n—")


@pytest.mark.parametrize(
    "text",
    ["I would answer:\n\nNO_REPLY", "Restarted it. Heartbeat OK.", '{"a": "Done. NO_REPLY"}', "Use HEARTBEAT_OK."],
)
def test_a_token_that_is_spoken_of_stays(text):
    assert not is_silent(text) and without_token(text, "chat:home") == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("HEARTBEAT_OK\n\nBut the disk is full.", "But the disk is full."),
        ("HEARTBEAT_OK, but the disk is full", "OK, but the disk is full"),
        ("Disk: full\nMail: HEARTBEAT_OK", "Disk: full\nMail: OK"),
    ],
)
def test_a_report_is_delivered_without_the_token(text, shown):
    assert not is_silent(text) and without_token(text, "heartbeat:main") == shown
