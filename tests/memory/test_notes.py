import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.core.errors import Conflict
from swarm.memory.notes import Notes, carry

TYPED = "# Café\n\nprose  \n* one\n  goes on\n    + nested\n* two"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("bom", "codec"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be"), ("", "cp1252")],
)
def test_what_a_person_typed_survives_as_typed(bom, codec, newline):
    def saved(text):
        return (bom + text.replace("\n", newline)).encode(codec)

    notes = Notes(saved(TYPED))
    notes.add("three")
    notes.replace(notes.find("- one goes on"), "uno")
    notes.remove(notes.find("two"))
    assert bytes(notes) == saved("# Café\n\nprose  \n* uno\n    + nested\n* three\n")


def test_a_numbered_list_goes_on():
    notes = Notes(b"1. one\n2. two\n")
    notes.add("three\nlines")
    assert notes.text == "1. one\n2. two\n3. three lines\n"


@given(st.text(), st.text("abc -*\n1."))
def test_adding_keeps_every_byte_and_the_entry_can_be_found(typed, text):
    notes = Notes(typed.encode())
    notes.add(f"x{text}")
    assert bytes(notes).startswith(typed.encode())
    assert notes.find(f"x{text}").text == " ".join(f"x{text}".split())


def test_a_change_is_carried_over_later_ones_unless_they_touch_its_lines():
    assert carry(b"a\nb\nc\n", b"a\nB\nc\n", b"z\na\nb\nc\nd\n") == b"z\na\nB\nc\nd\n"
    assert carry(b"a\n", b"a\nb\n", b"a\nc\n") == b"a\nb\nc\n"
    with pytest.raises(Conflict, match="changed since: b"):
        carry(b"a\nb\n", b"a\nB\n", b"a\nbee\n")
