import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.config.home import Home
from swarm.config.memory import Memory
from swarm.core.errors import Conflict
from swarm.features.memory import prompt
from swarm.features.memory.local import LocalFiles
from swarm.features.memory.notes import Notes, merge
from swarm.features.skills import library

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


def test_a_fact_that_starts_with_a_number_keeps_it():
    notes = Notes(b"- 4. Mai: Inventur\n")
    for text in ("3. Mai: Inventur", "- 3. Mai: Inventur", "3. Mai: Inventur"):
        notes.add(text)
    notes.replace(notes.find("4. Mai: Inventur"), "5. Mai: Inventur")
    assert notes.text == "- 5. Mai: Inventur\n- 3. Mai: Inventur\n"
    notes = Notes(b"1. one\n")
    for text in ("2. two", "2. two", "two"):
        notes.add(text)
    notes.replace(notes.find("1. one"), "1. uno")
    assert notes.text == "1. uno\n2. two\n"


def test_an_accent_matches_however_it_was_typed():
    notes = Notes("- cafe\u0301\n".encode())
    notes.add("caf\u00e9")
    notes.remove(notes.find("caf\u00e9"))
    assert notes.text == ""


@pytest.mark.parametrize("codec", ["cp1252", "utf-8", "utf-16"])
async def test_a_file_in_a_legacy_encoding_is_named_in_the_log(tmp_path, caplog, codec):
    for name in ("MEMORY.md", "SKILL.md"):
        (tmp_path / name).write_text("---\nname: a\ndescription: Café\n---\n", codec)
    assert "Caf" in await prompt.snapshot([tmp_path], LocalFiles(None, Home(tmp_path), 1), ["MEMORY.md"], Memory())
    assert list(library.scan([tmp_path]).skills) == ["a"]
    assert caplog.text.count("Save it as UTF-8") == (2 if codec == "cp1252" else 0)


@given(st.text(), st.text("abc -*\n1."))
def test_adding_keeps_every_byte_and_the_entry_can_be_found(typed, text):
    notes = Notes(typed.encode())
    notes.add(f"x{text}")
    assert bytes(notes).startswith(typed.encode())
    assert notes.find(f"x{text}").text == " ".join(f"x{text}".split())


def test_a_change_is_carried_over_later_ones_unless_they_touch_its_lines():
    assert merge(b"a\nb\nc\n", b"a\nB\nc\n", b"z\na\nb\nc\nd\n") == b"z\na\nB\nc\nd\n"
    assert merge(b"a\n", b"a\nb\n", b"a\nc\n") == b"a\nb\nc\n"
    with pytest.raises(Conflict, match="changed since: b"):
        merge(b"a\nb\n", b"a\nB\n", b"a\nbee\n")
