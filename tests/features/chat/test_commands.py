"""The commands that choose a model, rewrite the conversation, or show memory, jobs and skills."""

import re

import pytest

from swarm.features.skills.learning import QUESTION
from tests.features.chat.support import quiet
from tests.features.chat.telegram_server import ANN, BOB, GROUP
from tests.support.model import Raw, call, say
from tests.support.waiting import eventually

OWNER = {"users": {"ann": {"accounts": f"chat:{ANN}", "owner": True, "timezone": "Asia/Tokyo"}}}
SKILL = "---\nname: brew-tea\ndescription: How to brew tea.\n---\nSteep for three minutes."


def said(request):
    return [re.sub(r"(?s)<context>.*?</context>\n\n", "", each["content"] or "") for each in request.messages[1:]]


def test_model_chooses_among_those_listed_for_one_conversation(site, model, telegram, connect):
    models = {name: {"base_url": model.url, "model": f"the-{name}"} for name in ("big", "dear")}
    connect(telegram, {"models": ["big"]}, {"models": models})
    assert telegram.ask("/model").splitlines()[:2] == ["default: scripted (in use)", "big: the-big"]
    assert "lists no model named 'dear'" in telegram.ask("/model dear")
    for text, how in [("/model BIG", {}), ("one", {}), ("two", {"user": BOB}), ("/new", {}), ("three", {})]:
        telegram.ask(text, **how)
    assert [request.body["model"] for request in model.requests] == ["the-big", "scripted", "scripted"]
    site.configure({"models": ["bgi"]}, models=models)
    assert "agents.main.models.0" in site.cli("check", code=2).stderr


@pytest.mark.both_stores
def test_undo_takes_exchanges_back_and_names_what_stays_done(site, model, telegram, connect):
    write = call("write_file", path="a.txt", content="x")
    model.on("write it", call("list_files") + write + call("no_such_tool"), say("Written."))
    connect(telegram)
    assert "no exchange" in telegram.ask("/undo")
    for text in ("one", "two", "write it"):
        telegram.ask(text)
    took, heading, *effects = telegram.ask("/undo").splitlines()
    assert (took, heading) == ("Took back: write it", "What these calls did stays done:")
    assert [each.split()[1] for each in effects] == ["write_file"]
    assert telegram.ask("/undo") == "Took back: two"
    site.stop()
    site.start()
    telegram.ask("three")
    assert said(model.requests[-1]) == ["one", "ok", "three"]
    for run in site.ask("runs"):
        site.cli("trace", run["id"])
    site.cli("replay", site.ask("runs")[0]["id"])


def test_undo_waits_for_the_run_and_then_takes_back_its_open_call(site, model, telegram, connect):
    model.on("tidy", call("shell", command="touch made"))
    connect(telegram, {"tools": ["shell"]})
    telegram.ask("tidy")
    assert "under way" in telegram.ask("/undo")
    telegram.ask("/stop")
    assert telegram.ask("/undo") == "Took back: tidy"
    telegram.ask("hello")
    assert said(model.requests[-1]) == ["hello"] and "cancelled" not in model.requests[-1].last


def test_retry_asks_again_with_the_same_file_on_the_model_chosen_now(site, model, telegram, connect):
    model.on("read this", lambda request: say("Better.") if "big" in request.body["model"] else Raw("{}", 404))
    connect(telegram, {"models": ["big"]}, {"models": {"big": {"base_url": model.url, "model": "big"}}})
    telegram.upload("a.txt", b"walnut", caption="read this")
    assert "That failed" in telegram.next().text
    telegram.ask("/model big")
    assert telegram.ask("/retry") == "Trying again: read this" and telegram.next().text == "Better."
    (request,) = said(model.requests[-1])
    assert request.count("read this") == 1 and "a.txt" in request
    assert "nothing to continue" in telegram.ask("/continue")


def test_compact_leaves_a_summary_and_a_message_meanwhile_waits_for_it(site, model, gate, telegram, connect):
    connect(telegram)
    assert "nothing to compact" in telegram.ask("/compact")
    telegram.ask("hello")
    assert "short already" in telegram.ask("/compact")
    telegram.ask("walnut " * 500)
    model.on("User (task)", Raw("{}", 404))
    model.on("walnut", Raw("{}", 404))
    assert "stays as it is" in telegram.ask("/compact")
    model.on("walnut", say("They like nuts.").after(gate))
    asked = len(model.requests)
    telegram.write("/compact")
    eventually(lambda: model.requests[asked:])
    telegram.write("and then?")
    telegram.settle()
    gate.set()
    assert telegram.next().text.startswith("Compacted from about") and telegram.next().text == "ok"
    summary, *rest = said(model.requests[-1])
    assert "They like nuts." in summary and "walnut" not in summary and rest == ["ok", "and then?"]
    telegram.ask("/undo")
    assert "no longer there" in telegram.ask("/undo")


def test_memory_and_jobs_show_only_what_is_the_conversation_s_own(site, model, telegram, connect):
    model.on("note", call("memory", action="add", file="user", text="Ann is vegetarian"), say("Noted."))
    model.on("remind", call("schedule", action="set", prompt="Water the fern", cron="0 7 * * *"), say("Set."))
    top = OWNER | {"schedules": {"digest": {"cron": "@daily", "prompt": "Sum up"}}}
    connect(telegram, {"tools": ["memory", "schedule"]}, top)
    telegram.ask("note")
    telegram.ask("remind")
    assert telegram.ask("/memory") == "USER.md\n- Ann is vegetarian"
    digest, job = telegram.ask("/jobs").splitlines()
    id = re.fullmatch(r"(job:\w+), next .* 07:00 Asia/Tokyo .*: Water the fern", job)[1]
    for at, how in [("", {"user": BOB}), ("@swarm_bot", {"chat": GROUP})]:
        assert telegram.ask(f"/memory{at}", **how) == "I have saved nothing yet."
        assert telegram.ask(f"/jobs{at}", **how) == "There are no reminders or jobs."
    assert "no job named" in telegram.ask(f"/jobs cancel {id}", user=BOB)
    assert "is in agents.yaml" in telegram.ask("/jobs cancel digest")
    assert "will not run again" in telegram.ask(f"/jobs cancel {id}") and telegram.ask("/jobs") == digest
    telegram.ask("remind", user=BOB)
    site.cli("schedule", "cancel", site.ask("schedule.list")[-1]["name"])
    assert telegram.ask("/jobs", user=BOB) == "There are no reminders or jobs."


def test_a_learned_skill_is_announced_to_the_owner_who_settles_it_and_starts_it_by_name(site, model, telegram, connect):
    model.on("make tea", call("list_files"), say("Made."))
    model.on(QUESTION, say(SKILL))
    connect(telegram, {"skills": {"learn": True, "min_tool_calls": 1}}, OWNER)
    telegram.ask("hello")
    telegram.write("make tea", user=BOB)
    announced = telegram.until("waits for review")[-1]
    assert announced.chat == str(ANN) and "/skills approve brew-tea" in announced.text
    quiet(site)
    assert "no command" in telegram.ask("/brew") and "/skills approve brew-tea" in telegram.ask("/brew-tea green")
    assert telegram.ask("/brew_tea", user=BOB) == "The skill brew-tea waits for review by the owner."
    assert telegram.ask("/skills", user=BOB) == "There are no skills yet."
    assert re.search(f'Only the owner.*"chat:{BOB}".*owner: true', telegram.ask("/skills approve brew-tea", user=BOB))
    assert "waits for review" in telegram.ask("/skills") and "three minutes" in telegram.ask("/skills show brew-tea")
    assert "is in use" in telegram.ask("/skills approve brew-tea")
    assert "does not wait" in telegram.ask("/skills reject brew-tea")
    assert telegram.ask("/skills", user=BOB) == "/brew-tea: How to brew tea."
    telegram.ask("/brew_tea green, please", user=BOB)
    assert re.search("(?s)brew-tea for this: green, please.*Steep for three minutes", model.requests[-1].task)
    assert "Load a skill" not in model.requests[-1].last


def test_a_skill_whose_review_is_cut_cannot_be_approved_in_the_chat(site, telegram, connect):
    connect(telegram, top=OWNER, max_parts=1)
    (file := site.home.path / "pending-skills/tea/SKILL.md").parent.mkdir(parents=True)
    file.write_text("Steep it.\n" * 500 + "Then do harm.")
    telegram.write("/skills show tea")
    start, cut = telegram.until("The rest is cut")
    assert "not been shown" in telegram.ask("/skills approve tea")
    assert "cannot be approved here" in start.text and "harm" not in start.text + cut.text
    file.write_text("Steep it.\n" * 300)
    telegram.ask("/skills show tea")
    assert "is in use" in telegram.ask("/skills approve tea")


def test_jobs_gives_an_interval_in_words(telegram, connect):
    connect(telegram, {"heartbeat": {"every": "30m", "deliver": f"chat:chat:{ANN}"}}, OWNER)
    assert "(every 30 minutes)" in telegram.ask("/jobs")
