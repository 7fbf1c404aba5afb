"""Input within the limits that is built to trip a parser. The long ones would take minutes in quadratic time."""

import unicodedata

import pytest
import yaml

from swarm.core import schema, yaml_limits
from swarm.features.memory import words
from swarm.features.strategies import quoting
from swarm.tools.parsing.pages import whole_text


def test_a_long_run_of_combining_marks_is_indexed():
    assert words.spaced("x" + "\u0316\u0301" * 250_000 + " Ｅnd").endswith(" end")


def test_a_letter_keeps_its_marks_wherever_it_stands_in_a_long_text():
    for length in range(190, 210):
        text = "x" * length + "ệ한が"
        assert words.spaced(unicodedata.normalize("NFD", text)) == words.spaced(text)


def test_a_long_command_is_checked():
    assert quoting.fill("cat " + "a " * 30_000 + quoting.HOLE, ["b"]).endswith("a 'b'")
    with pytest.raises(quoting.Unsafe):
        quoting.check(f"python {'.' * 100_000}! {quoting.HOLE}")


def test_a_schema_of_very_many_parts_is_refused_unread():
    assert schema.flaw_in({"allOf": [{}] * 16_000}) == "has 16,002 values; the limit is 2,000"


def test_only_a_pattern_that_is_quick_to_compile_is_tried_with_its_schema():
    assert schema.flaw_in({"pattern": "(?i)" + "[ -\uffff]" * 5000 + "("}) is None
    assert "is not a 'regex'" in schema.flaw_in({"pattern": "a("})


@pytest.mark.parametrize("base", [{}, {"$id": "urn:example:order"}])
def test_references_resolve_within_the_schema(base):
    parts = base | {"$defs": {"a": {"$anchor": "here"}}}
    assert schema.flaw_in(parts | {"allOf": [{"$ref": "#here"}, {"$ref": "#/$defs/a"}]}) is None
    assert "not in it" in schema.flaw_in(parts | {"$ref": "#there"})


@pytest.mark.parametrize(
    ("each", "text", "why"),
    [
        ({"pattern": "é("}, '"a"', "pattern in the schema is not valid"),
        ({"multipleOf": 0.5}, "1e999", "too large"),
        ({"$ref": "#/title", "title": "a"}, "1", "no schema"),
        ({"$ref": "#/default", "default": {"type": "a"}}, "1", "no schema"),
    ],
)
def test_what_a_schema_cannot_judge_is_a_misfit(each, text, why):
    assert why in schema.mismatch(each, text)


@pytest.mark.parametrize("loader", [yaml_limits.SafeLoader, yaml_limits.BaseLoader])
def test_deep_brackets_are_given_up_at_the_limit(loader):
    with pytest.raises(RecursionError):
        yaml.load("[" * 50 + "]" * 50, loader)


def test_an_endless_character_number_does_not_cost_the_page():
    assert whole_text(f"<p>a &#{'1' * 5000}; b") == "a \ufffd b"
