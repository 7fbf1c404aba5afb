"""What becomes of memory and persona files: their entries, their templates and their secrets."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.features.importing import outline, templates
from swarm.features.importing.merging import merge
from swarm.features.importing.plan import Plan

PEOPLE = "# People\n\n## Ann\n- Likes tea\n\n## Bo\n- Has a dog\n"
FORM = "# About you\n\nFill this in.\n\n## Basics\n- Name:\n  (yours)\n- [ ] Terse\n-\n\n## Work\n(Anything)\n\n---\n"
FORM += "<!--\nA hint\n-->\n```\nAn example\n```"
LINES = st.lists(st.sampled_from(["# a", "## b", "## c", "- d", "- e", "  - f", "G:", "H.", "", "  i"]), max_size=12)


def entries(text):
    return [" > ".join(outline.keys_of(each)) for each in outline.parse(text.split("\n")).entries()]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (PEOPLE, ["People > Ann > Likes tea", "People > Bo > Has a dog"]),
        (
            "Avoid:\n\n* nuts\n* eggs\n\nShe rows.\nHe sails.",
            ["Avoid: > nuts", "Avoid: > eggs", "She rows.", "He sails."],
        ),
        ("**Cars**\n1. Volvo\n   - red,\n     and old", ["**Cars** > Volvo > red, and old"]),
        ("Shop\n====\nIt closes\nat six.", ["Shop ==== > It closes at six."]),
        ("| who | age |\n|--|--|\n| Bo | 9 |", ["| who | age | |--|--| > | Bo | 9 |"]),
        ("# Deploy\n```sh\n# first\n\nmake\n```\n- Wait", ["Deploy > ```sh # first make ```", "Deploy > Wait"]),
    ],
)
def test_an_entry_has_what_gives_it_its_meaning(text, found):
    assert entries(text) == found


def test_a_new_entry_goes_under_its_own_heading_also_if_another_has_the_same():
    text = "- Loose\n" + PEOPLE.replace("- Likes tea", "- Likes tea\n- Has a dog") + "\n## Cy\n- Likes tea\n"
    merged = merge(PEOPLE.replace("\n", "\r\n").encode(), text, 1000)
    assert (merged.content.decode(), merged.added) == (text.replace("\n", "\r\n"), 3)


def test_what_was_moved_reworded_or_removed_does_not_come_again():
    text = "## Shop\n- Closes\n  at six\n- Sells tea\n- Has a cat\n- Has a bell"
    merged = merge(b"## Mine\n- Sells tea\n", text, 1000, removed=["  at six", "* Has a cat"])
    assert entries(merged.content.decode()) == ["Mine > Sells tea", "Shop > Has a bell"] and merged.removed == 2


@pytest.mark.parametrize("days", [range(1, 29), range(28, 0, -1)])
def test_rules_and_the_newest_are_kept_and_room_is_left(days):
    text = "- Never ring Bo\n" + "".join(f"## 2026-03-{day:02}\n- Sold {day} boats\n" for day in days)
    merged = merge(None, text, 200, pointer="- See the archive")
    kept = entries(merged.content.decode())
    assert {"Never ring Bo", "See the archive", "2026-03-28 > Sold 28 boats"} < {*kept} and len(merged.content) <= 150
    assert "## 2026-03-01\n- Sold 1 boats" in map(outline.text_of, merged.overflow)
    assert merge(merged.content, text, 200, pointer="- See the archive").content == merged.content


@given(LINES, LINES, st.integers(1, 80))
def test_merged_memory_keeps_its_lines_leaves_room_and_loses_no_entry(present, offered, cap):
    before, text = "\n".join(present), "\n".join(offered)
    merged = merge(before.encode(), text, cap)
    after = iter(merged.content.decode().split("\n"))
    assert all(line in after for line in present if line) and len(merged.content) <= max(cap * 0.75, len(before))
    whole = merge(before.encode(), text, 10_000)
    assert merged.added + len(merged.overflow) == whole.added


def test_only_what_was_written_into_a_template_comes(monkeypatch):
    assert len(templates._known()) > 100
    monkeypatch.setattr(
        templates, "_known", lambda: templates.digests("USER.md", FORM) | templates.digests("SOUL.md", FORM)
    )
    filled = FORM.replace("Name:", "Name: Ann").replace("[ ]", "[x]")
    assert templates.without_template("USER.md", FORM) == templates.without_template("SOUL.md", FORM) == ""
    assert templates.without_template("USER.md", filled) == "# About you\n\n## Basics\n- Name: Ann\n- [x] Terse"
    assert templates.without_template("SOUL.md", filled) == filled
    assert templates.without_template("MEMORY.md", FORM) == FORM


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("The wifi password is {}.", "hunter22"),
        ("- **Password**: `{}`", "correcthorse"),
        ("API key for the shop: {}, from May", "a81bc77e90"),
        ("The PIN of the door is {}", "4711"),
        ("Deploys with {}", "ghp_" + "a1" * 18),
        ("postgres://ann:{}@db/shop", "tiger"),
    ],
)
def test_a_secret_that_no_setting_has_is_masked_and_reported(text, secret):
    plan = Plan("hermes", Path())
    masked = plan.without_secrets(text.format(secret), "MEMORY.md")
    assert secret not in masked and masked.startswith(text.format("[secret]").partition("]")[0])
    assert [row.item for row in plan.report.rows] == ["secrets in MEMORY.md"] and plan.masked(masked) == masked


def test_talk_of_secrets_stays():
    text = "The password is in the safe. Token file: ~/.keys/a1.txt\nHer secret is patience. Token limit: 200000\n"
    text += "Password reset: https://example.org/r1\nPassword manager is Bitwarden. API key: ${SHOP_KEY}"
    assert Plan("hermes", Path()).masked(text) == text
