import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.tools.confinement import Refusal
from swarm.tools.edits import replaced


def edited(files, before, old, new, everywhere=False):
    (files.root / "a").write_bytes(before.encode())
    files.seen.clear()
    return files("edit", "a", old, new, everywhere), (files.root / "a").read_bytes().decode()


def test_replace_all_changes_every_place_and_is_offered_when_there_are_several(files):
    told, after = edited(files, "x\n.\nx x", "x", "y")
    assert "3 times in a (first at line 1, 3)" in told and "replace_all" in told and after == "x\n.\nx x"
    assert edited(files, "x\n.\nx x", "x", r"\1x", True) == ("Edited a in 3 places.", "\\1x\n.\n\\1x \\1x")
    assert "files.max_bytes" in edited(files, "x" * 1000, "x", "y" * 1000, True)[0]


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("a\r\nb\nc\n", "b", "b\nB", "a\r\nb\nB\nc\n"),
        ("a\r\nb\nc\n", "a", "a\nA", "a\r\nA\r\nb\nc\n"),
        ("a\r\nb\nc\r\nd", "a\nb\nc", "1\n2\n3", "1\r\n2\n3\r\nd"),
        ("a\nb\r\nc", "c", "c\nd", "a\nb\r\nc\r\nd"),
        ("a\r\nb\n", "", "c\n", "a\r\nb\nc\n"),
        ("a\rb\r", "a\nb", "1\n2\n3", "1\r2\r3\r"),
        ("a\r\nb\r\n", "\nb", "", "a\r\n"),
        ("a\nb\n", "a\r\nb", "1\r\n2", "1\n2\n"),
        ("x\r\nx\n", "x", "1\n2", "1\r\n2\r\n1\n2\n"),
        ("a\r\nb\r\n", "\r\n", "\n", "a\nb\n"),
    ],
)
def test_new_lines_end_as_their_neighbours_do(files, before, old, new, after):
    assert edited(files, before, old, new, True)[1] == after


@pytest.mark.parametrize(
    ("line", "old", "difference"),
    [
        ("total =\t5", "total = 5", "a tab where `old` has a space"),
        ("Price: 5\u00a0kr", "5 kr", "U+00A0 (no-break space) where `old` has a space"),
        ("\treturn total", "    return total", "a tab where `old` has a space 4 times"),
        ("it’s late", "it's late", 'U+2019 (right single quotation mark) where `old` has "\'"'),
        ("limit = 100 \nrest = 2", "limit = 100\nrest = 2", "a space where `old` has nothing"),
        ("colour", "color", "'u' where `old` has nothing"),
        ("pad, " * 500 + "needle(1,\t2)" + ", pad" * 500, "needle(1, 2)", "a tab where `old` has a space"),
    ],
    ids=range(7),
)
def test_a_miss_shows_the_nearest_lines_and_names_the_difference(files, line, old, difference):
    told, after = edited(files, before := f"import os\n\n{line}\nprint(1)\n", old, "new")
    assert "The nearest text is:\n3\t" in told and f"In line 3, the file has {difference}" in told
    assert after == before and len(told) < 600


def test_a_miss_in_a_long_passage_shows_the_line_that_differs(files):
    lines = [f"step number {number} of the work" for number in range(100)]
    told, _ = edited(files, "\n".join(lines), "\n".join(lines[20:70]).replace("60 of", "60  of"), "")
    assert "In line 61, the file has nothing where `old` has a space" in told and "\n61\tstep number 60" in told
    assert "Nothing in it comes close" in edited(files, "one\ntwo", "zzzz", "")[0]


@given(*[st.text("ab \t\n", min_size=size, max_size=12) for size in (0, 1, 0)], st.sampled_from(["\n", "\r\n"]))
def test_an_edit_is_a_plain_replacement_whatever_the_line_ends(text, old, new, end):
    text += "\n"
    try:
        after, count = replaced("a", text.replace("\n", end), old, new, True, 10_000)
    except Refusal as refusal:
        after, count = text.replace("\n", end), int(re.search(r"occurs (\d+)", str(refusal))[1])
    assert (after, count) == (text.replace(old, new).replace("\n", end), text.count(old))
