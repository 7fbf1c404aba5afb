import os
import tempfile
from pathlib import Path

import pytest
import skills_ref
from hypothesis import given
from hypothesis import strategies as st

from swarm.core.errors import Conflict, Refused
from swarm.features.skills.learning import LANE, QUESTION
from swarm.features.skills.scrub import scrub
from swarm.features.skills.skill import parse, render
from tests.support.model import Raw, call, say
from tests.support.waiting import eventually

ABOUT = "Refund a damaged order."


def text_of(name="refund-order", description=ABOUT, body="Check the photo first."):
    return f"---\nname: {name}\ndescription: {description}\n---\n\n{body}\n"


def put(path, text, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, **options)
    return path


def work(calls=5):
    return sum((call("list_files", path="./" * number + ".") for number in range(1, calls)), call("list_files"))


def settled(site):
    eventually(lambda: not site.read(lambda tx: tx.value("SELECT count(*) FROM outbox WHERE lane = ?", LANE)))


def statuses(site):
    settled(site)
    return [(each["name"], each["status"]) for each in site.ask("skills.list")["skills"]]


@pytest.fixture
def skill(site, model):
    """The place of the skill that the model writes after the task `chore`."""
    site.configure({"skills": {"learn": True}})
    model.on("chore", work(), say("Refunded."))
    model.on(QUESTION, say(text_of()))
    return site.home.path / "skills/refund-order/SKILL.md"


def test_save_skill_overwrites_a_skill_where_it_lies(site, model, skill):
    path = put(site.home.path / "skills/orders/refund-order/SKILL.md", text_of())
    fields = {"name": "refund-order", "description": ABOUT, "instructions": "Ask first.", "overwrite": True}
    model.on("save that", call("save_skill", **fields), say("Saved."))
    site.start()
    site.cli("chat", input="save that\n")
    assert site.ask("skills.show", name="refund-order")["text"] == path.read_text() == text_of(body="Ask first.")
    assert not skill.exists()


def test_a_second_similar_task_is_offered_and_loads_the_skill_of_the_first(site, model, gate, skill):
    model.on(QUESTION, say(f"Here:\n```markdown\n{text_of('Refund Order')}```").after(gate))
    site.start()
    first = site.run("chore: refund order 1")
    assert first["output"] == "Refunded." and not skill.exists()
    gate.set()
    settled(site)
    assert skill.read_text() == text_of() and skills_ref.validate(skill.parent) == []
    assert site.show(first["id"])["usage"]["input_tokens"] > first["usage"]["input_tokens"]
    assert [change["run"] for change in site.ask("skills.log", name="refund-order")] == [first["id"]]
    model.on("order 2", call("skills", name="refund-order"), say("done"))
    site.run("refund order 2")
    assert f"- refund-order: {ABOUT}" in model.requests[-1].system
    assert model.requests[-1].last == "Check the photo first."


def test_learning_survives_a_restart(site, model, gate, skill):
    model.on(QUESTION, say(text_of()).after(gate))
    site.serve()
    site.run("chore")
    eventually(lambda: model.asked(QUESTION))
    site.kill()
    gate.set()
    site.start()
    assert statuses(site) == [("refund-order", "active")]


def test_a_lone_run_learns_too(site, skill):
    site.cli("run", "chore")
    assert site.json("skills", "show", "refund-order")["text"] == text_of()


def test_nothing_is_learned_from_a_small_failed_or_exhausted_run_a_child_or_a_heartbeat(site, model, skill, run_from):
    model.on("small", work(4), say("done"))
    model.on("broken", work(), Raw("{}", 400))
    model.on("parent", call("delegate", task="chore"), say("done"))
    site.start()
    ended = [site.run("small"), site.run("broken"), site.run("chore", budget={"iterations": 1}), site.run("parent")]
    assert [each["status"] for each in ended] == ["completed", "failed", "exhausted", "completed"]
    run_from("heartbeat:main", "chore")
    assert statuses(site) == [] and not model.asked(QUESTION)


@pytest.mark.parametrize("answer", [say("NONE"), say("ok"), say("---\nname: x\n---\nbody"), Raw("{}", 400)])
def test_the_side_call_may_decline_or_fail(site, model, skill, answer):
    model.on(QUESTION, answer)
    site.start()
    site.run("chore")
    assert statuses(site) == [] and len(model.asked(QUESTION)) == 1


@pytest.mark.parametrize(
    ("source", "learn"), [("chat:x", True), ("webhook:x", True), ("trigger:x", True), ("cli", "review")]
)
def test_a_skill_is_held_for_review_until_it_is_approved(site, model, skill, run_from, source, learn):
    site.configure({"skills": {"learn": learn}})
    site.start()
    run_from(source, "chore")
    assert statuses(site) == [("refund-order", "pending")]
    site.run("refund a damaged order")
    assert b"refund-order" not in model.requests[-1].raw
    put(skill, text_of(body="Typed later."))
    with pytest.raises(Conflict, match="--force"):
        site.ask("skills.approve", name="refund-order")
    site.ask("skills.approve", name="refund-order", force=True)
    assert statuses(site) == [("refund-order", "active")] and skill.read_text() == text_of()


@pytest.mark.parametrize("first_name", ["refund-order", "order-refunds"])
def test_a_known_or_nearly_known_skill_is_read_and_improved(site, model, skill, first_name):
    put(skill, f"---\nname: refund-order\ndescription: {ABOUT}\nversion: 2\n---\nOld wisdom.")
    improved, fresh = say(text_of(body="Old wisdom. New too.")), say(text_of(first_name))
    model.on(QUESTION, lambda request: improved if "Old wisdom." in request.last else fresh)
    site.start()
    site.run("chore")
    assert statuses(site) == [("refund-order", "active")] and "Old wisdom. New too." in skill.read_text()
    assert skills_ref.read_properties(skill.parent).metadata == {"version": "2"}


def test_secrets_reach_neither_the_side_call_nor_the_skill(site, model, skill):
    site.configure({"skills": {"learn": True}}, models={"default": {"api_key": "configured-key"}})
    secrets = ["configured-key", "ghp_" + "a1" * 18, "hunter2!", "s3cr3tpw"]
    text = "{} {} password: {} postgresql://me:{}@db/shop".format(*secrets)
    model.on(QUESTION, say(text_of(body=text)))
    site.start()
    site.run(f"chore {text}")
    settled(site)
    assert not [each for each in secrets if each in skill.read_text() + model.asked(QUESTION)[0].last]
    assert scrub(prose := "The token is renewed daily. Set API_KEY=$KEY, see tokens123456.") == prose


def test_skills_of_other_runtimes_are_read_and_a_broken_one_is_a_warning(site, model):
    site.configure({"skills": {"folders": "extra"}, "tools": ["files"]})
    foreign = "---\r\nName: PDF Tools\r\ndescription: Use when: a PDF comes\r\ntags: [a]\r\n---\r\nSplit it."
    folder = put(site.folder / "extra/office/pdf/skill.md", foreign, encoding="utf-16").parent
    put(folder / "references/forms.md", "About forms.")
    put(site.home.path / "skills/broken/SKILL.md", "---\nname: never closed")
    files = ("references/forms.md", "../../../agents.yaml")
    loads = sum((call("skills", name="pdf-tools", file=file) for file in files), call("skills", name="pdf-tools"))
    model.on("go", loads, say("done"))
    listed = site.cli("skills", "list")
    assert "pdf-tools" in listed.stdout and "broken/SKILL.md" in listed.stderr
    site.start()
    site.run("go")
    body, reference, outside = model.requests[-1].results
    assert "- pdf-tools: Use when: a PDF comes" in model.requests[-1].system
    assert body.startswith("Split it.") and body.endswith(files[0]) and reference == "About forms."
    assert "has no file" in outside
    with pytest.raises(Refused, match="only reads"):
        site.ask("skills.remove", name="pdf-tools")


def test_of_many_skills_the_best_matches_travel_with_the_task(site, model, skill):
    put(skill, text_of())
    for number in range(40):
        put(site.home.path / f"skills/job-{number}/SKILL.md", text_of(f"job-{number}", f"Sort order pile {number}."))
    site.start()
    site.run("Please handle refunds for this order")
    request = model.requests[-1]
    offered = [line for line in request.last.splitlines() if line.startswith("- ")]
    assert "job-1" not in request.system and len(offered) == 5 and offered[0] == f"- refund-order: {ABOUT}"


def test_a_removed_skill_can_be_brought_back_with_its_files(site, skill):
    put(skill, text_of())
    script = put(skill.parent / "scripts/pay", "#!/bin/sh\n")
    site.start()
    site.cli("skills", "remove", "refund-order")
    assert not skill.parent.exists()
    site.ask("memory.revert", id=site.ask("skills.log", name="refund-order")[0]["id"])
    assert skill.read_text() == text_of() and script.read_text() == "#!/bin/sh\n" and os.access(script, os.X_OK)


def test_removing_a_skill_takes_nothing_that_is_not_its_own_or_could_not_come_back(site, skill):
    put(skill, text_of())
    kept = [put(skill.parent / "big", "x" * 3_000_000), put(skill.parent / ".git/HEAD", "main")]
    kept.append(put(site.folder / "repository/SKILL.md", text_of("linked")))
    (site.home.path / "skills/linked").symlink_to(kept[-1].parent)
    put(site.home.path / "skills/SKILL.md", text_of("loose"))
    site.start()
    assert [site.ask("skills.remove", name=name)["left"] for name in ("loose", "linked", "refund-order")] == [
        False,
        False,
        True,
    ]
    assert statuses(site) == [] and all(path.exists() for path in kept)


def test_a_run_whose_answer_is_silence_is_learned_from(site, model, skill):
    model.on("chore", work(), say("HEARTBEAT_OK"))
    site.start()
    site.run("chore")
    assert statuses(site) == [("refund-order", "active")]


@given(st.text() | st.text("-:#'\"[]{}&*!|> a1"), st.text("aZ9 -_"), st.integers(1, 40))
def test_whatever_is_read_is_written_as_the_reference_validator_wants(description, name, repeats):
    line = " ".join(description.split()) * repeats
    skill = parse(text_of("x" + name * repeats, f"d{line}\nextra: e{line}"))
    with tempfile.TemporaryDirectory() as folder:
        path = put(Path(folder, skill.name, "SKILL.md"), render(skill).decode())
        assert skills_ref.validate(path.parent) == []


def test_no_break_spaces_pasted_into_front_matter_read_as_spaces():
    assert parse(text_of().replace(" ", "\xa0")).description == ABOUT
