"""Skills as other programs' users write them and lay them out."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.core.errors import Refused
from swarm.features.skills import finding, library
from swarm.features.skills.skill import parse, render
from tests.features.skills.test_skills import put, text_of
from tests.support.model import call, say


@pytest.mark.parametrize(
    "text",
    [
        "# Tea\n\nBrews tea: green.\n\nMore.",
        "# SKILL.md\n[![ok](b.svg)](c)\n<!-- x -->\n\n```sh\nbrew\n```\n## About\n> **Brews** `tea`:\n> [green](x).",
        "# Brews tea: green.",
        "---\n---\nBrews tea: green.",
        "---\nname: Tea\nversion: 2\n---\n# Tea\nBrews tea: green.",
        "---\nsummary: 'Brews tea: green.'\n---\nSteep.",
        "<!-- generated -->\n\n---\ndescription: Brews tea: green.\n---\nSteep.",
        "# Tea\n---\ndescription: Brews tea: green.\n---\nSteep.",
        "---\ndescription: >-\n  Brews tea:\n  green.\nargument-hint: [kind] [cups]\n---\n",
        '---\ndescription: Brews\n  tea: green.\nmetadata: {"openclaw": {"emoji": "x",,}}\n---\n',
        "---\ndescription: |\n  Brews tea:\ngreen.\n---\n",
        "---\nname: tea\n@ stray\ndescription: Brews tea: green.\n---\n",
        "---\n  name: tea\n  description: Brews tea: green.\n---\n",
        '---\ndescription: "Brews tea:"\nwhen_to_use: green.\nmetadata:\n\thermes: x\n---\n',
    ],
)
def test_a_name_and_a_description_are_found(text):
    skill = parse(text, "Tea")
    assert (skill.name, skill.description) == ("tea", "Brews tea: green.")


@pytest.mark.parametrize(("text", "cause"), [("\n", "some text"), ("---\nname: tea\n\nSteep.", "must end with")])
def test_what_cannot_be_read_is_told_why(text, cause):
    with pytest.raises(Refused, match=cause):
        parse(text, "tea")


@pytest.mark.parametrize(
    "line",
    ["disable-model-invocation: true", "Disable_Model_Invocation: 'Yes'", "disable-model-invocation: On\n@ stray"],
)
def test_a_skill_stays_manual_beside_broken_yaml_and_when_it_is_written_again(line):
    skill = parse(text_of(description=f"Use when: ever\n{line}"))
    assert not skill.model_may_start and not parse(render(skill).decode()).model_may_start


@given(st.text("./\\~é\0 a", max_size=80), st.text('-#<!>:\n a"|', max_size=60))
def test_any_name_can_be_a_folders_and_reads_as_itself(name, rest):
    with suppress(Refused):
        name = parse(f"{rest}\nText.", name).name
        assert name.isprintable() and "/" not in name and name[0] != "." and parse("Text.", name).name == name


def test_skills_are_found_at_any_depth_and_inside_others_but_not_in_quarantine(tmp_path):
    places = ["a/b/c/d/e/f/deep", "kit", "kit/references/inner", "skills/.curated/curated", ".claude/skills/claude"]
    for place in [*places, ".hub/quarantine/bad", ".archive/old", "kit/node_modules/x", "users.d/ann/hers"]:
        put(tmp_path / place / "SKILL.md", "Text.")
    put(tmp_path / "kit/zebra/SKILL.md", "A sample.")
    put(tmp_path / ".claude/skills/zebra/SKILL.md", "The real one.")
    put(tmp_path / "zebra/SKILL.md", "The real one.")
    (tmp_path / "a/up").symlink_to(tmp_path)
    (tmp_path / "a/loop").symlink_to("loop")
    found = library.scan([tmp_path])
    assert sorted(found.skills) == ["claude", "curated", "deep", "inner", "kit", "zebra"]
    assert found.skills["zebra"].path == tmp_path / "zebra/SKILL.md"
    assert len(found.warnings) == 1 and "kit/zebra/SKILL.md is left out" in found.warnings[0]


def test_a_search_that_is_cut_short_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(finding, "MOST_FOLDERS", 2)
    put(tmp_path / "a/b/SKILL.md", "Text.")
    assert "were searched" in library.scan([tmp_path]).warnings[0]


def test_only_a_person_starts_a_manual_skill_and_only_the_model_a_background_one(site, model):
    manual = text_of("deploy", "Deploy the shop.\ndisable-model-invocation: true", "Ship $ARGUMENTS.")
    put(site.home.path / "skills/deploy/SKILL.md", manual)
    put(site.home.path / "skills/style/SKILL.md", text_of("style", "House style.\nuser-invocable: false"))
    model.on("the shop", call("skills", name="deploy") + call("skills", name="deplo"), say("done"))
    model.on("hand over", call("delegate", task="/deploy the shop"), say("done"))
    site.start()
    site.run("deploy the shop")
    first, refusal, suggestion = model.requests[0], *model.requests[-1].results
    assert b"House style." in first.raw and b"Deploy the shop." not in first.raw
    assert "Only a person" in refusal and "deploy" not in suggestion
    site.run("hand over")
    assert "Only a person" in model.requests[-2].results[0]
    site.run("/deploy the shop")
    assert model.requests[-1].results[0].startswith("Ship")
    assert list(site.ask("skills.offered", agent="main")) == ["deploy"]
    assert site.ask("skills.load", name="deploy", agent="main", words=r"v\2") == r"Ship v\2."


def test_a_variable_that_a_skill_sets_itself_is_not_taken_for_its_folder():
    assert library.located("node ${SKILL_DIR}/a.js", "/s") == "node /s/a.js"
    assert library.located(own := "SKILL_DIR=~/x; node ${SKILL_DIR}/a.js", "/s") == own
