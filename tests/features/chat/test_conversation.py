"""Sessions, commands, approvals and files, which all platforms share."""

import re

import pytest

from swarm.core.files import safe_name
from swarm.features.chat import queries
from swarm.store import overview
from tests.features.chat.support import SHELL, prompts, quiet, report
from tests.features.chat.telegram_server import ANN, BOB, GROUP, error
from tests.support.model import Raw, call, say
from tests.support.waiting import eventually


def request_in(text):
    return re.search(r"a[0-9a-f]{12}", text)[0]


@pytest.mark.both_stores
def test_each_chat_and_thread_is_a_session_until_new(site, model, telegram, connect):
    connect(telegram, top={"agents": {"shop": {"instructions": "You sell tea."}}}, routes={GROUP: "shop"})
    topic = {"chat": GROUP, "is_topic_message": True, "message_thread_id": 7}
    for text, how in [("one", {}), ("two", {"user": BOB}), ("@swarm_bot three", topic), ("/tmp is full", {})]:
        telegram.ask(text, **how)
    assert [post.chat for post in telegram.posts] == ["1", "2", "-100/7", "1"]
    assert [len(each.messages) for each in model.requests] == [2, 2, 2, 4]
    assert ["You sell tea." in each.system for each in model.requests] == [False, False, True, False]
    assert "2 runs, 2 iterations" in telegram.ask("/usage")
    assert "ended as completed" in telegram.ask("/STATUS")
    assert telegram.ask("/start").startswith("Hello") and "/continue" in telegram.ask("/help")
    assert "Did you mean 'stop'" in telegram.ask("/stopp")
    assert "new conversation" in telegram.ask("/new")
    telegram.ask("five")
    assert len(model.requests[-1].messages) == 2


@pytest.mark.parametrize(("busy", "answers"), [("steer", ["Blue."]), ("queue", ["Red.", "Blue."])])
def test_a_message_during_a_run_steers_it_or_queues(site, model, gate, telegram, connect, busy, answers):
    model.on("paint it", say("Red.").after(gate))
    model.on("no, blue", say("Blue."))
    connect(telegram, busy=busy)
    telegram.write("paint it")
    eventually(lambda: model.requests and telegram.typing)
    telegram.write("no, blue")
    assert "is running" in telegram.ask("/status")
    gate.set()
    quiet(site)
    assert telegram.texts[1:] == answers


def test_a_message_that_is_too_late_to_steer_becomes_the_next_task(site, model, gate, telegram, connect):
    model.on("paint it", say("Red.").after(gate))
    model.on("start over", say("Fresh."))
    connect(telegram)
    telegram.write("paint it")
    eventually(lambda: model.requests)
    last = [telegram.write(text, hold=True) for text in ("/stop", "start over")]
    telegram.updates += last  # in one batch, so that the run has yet to end
    assert [telegram.next().text for _ in range(2)] == ["Stopped.", "Fresh."]


def test_an_exhausted_or_failed_run_says_so_and_continues(site, model, telegram, connect):
    model.on("dig", call("list_files"), say("Gold."))
    model.on("break", Raw('{"error": {"message": "no such model"}}', 404))
    connect(telegram, {"budget": {"iterations": 1}})
    assert "nothing to continue" in telegram.ask("/continue")
    assert re.search("ran out of budget: .*iterations.*/continue", telegram.ask("dig"))
    model.on("dig", say("Gold."))
    assert telegram.ask("/continue") == "Going on."
    assert telegram.next().text == "Gold."
    assert re.search("That failed: .*no such model", telegram.ask("break"))


@pytest.mark.both_stores
def test_only_an_approver_lets_a_childs_call_run(site, model, telegram, connect):
    model.on("tidy", call("delegate", task="sweep"), say("All tidy."))
    model.on("sweep", call("shell", command="echo '*x*' >> swept"), say("Swept."))
    connect(telegram, SHELL, approvers=[BOB])
    asked = telegram.ask("tidy")
    assert "echo '*x*' >> swept" in asked and "waits for an approver" in asked and '"yes"' not in asked
    assert "still waits for an approver" in telegram.ask("OK, thanks")
    eventually(lambda: any("echo '*x*' >> swept" in each["text"] for each in site.json("status")["alerts"]))
    assert "Only an approver" in telegram.ask("/approve")
    assert "Nothing here" in telegram.ask("/approve", user=BOB)
    assert "No request" in telegram.ask("/approve a000", user=BOB)
    assert not (site.workspace / "swept").exists()
    telegram.write(f"/approve {request_in(asked)}", user=BOB)
    telegram.settle()
    quiet(site)
    assert {post.chat: post.text[:8] for post in telegram.posts[-2:]} == {str(BOB): "Approved", str(ANN): "All tidy"}
    assert (site.workspace / "swept").read_text() == "*x*\n"


def test_a_request_that_never_reached_the_chat_is_not_approved_by_a_bare_word(site, model, telegram, connect):
    model.on("tidy", call("shell", command="touch swept"))
    connect(telegram, SHELL, approvers=[ANN])
    telegram.faults.append(error(400, "Bad Request: not enough rights to send text messages"))
    telegram.write("tidy")
    eventually(lambda: report(site)["undelivered"])
    assert "Nothing here" in telegram.ask("/approve")


def test_a_wait_for_the_daily_cap_is_explained_once_and_shows_no_typing(site, model, telegram, connect):
    model.on("spend", say("Spent.", usage=(50_000, 1)))
    connect(telegram, {"daily": {"tokens": 50_000}})
    assert telegram.ask("spend", user=BOB) == "Spent."
    assert "after midnight UTC: daily.tokens (50000)" in telegram.ask("hello")
    site.ask("daemon.reload")  # which has it try again
    eventually(lambda: site.read(queries.awaiting, "chat") == {"1": False})
    assert "is queued" in telegram.ask("/status")


def test_a_wait_for_the_model_is_explained(site, model, telegram, connect):
    model.on("hello", Raw("{}", 429, {"Retry-After": "600"}))
    connect(telegram)
    assert "keep trying for up to 60 min" in telegram.ask("hello")


def test_a_user_denies_their_own_call_and_answers_a_question(site, model, telegram, connect):
    model.on("tidy", call("shell", command="touch swept"), call("ask_user", question="What then?"), say("Right."))
    connect(telegram, SHELL)
    id = request_in(telegram.ask("tidy"))
    assert "No request" in telegram.ask(f"/deny {id}", user=BOB)
    assert "Denied" in telegram.ask("/deny too risky")
    assert "What then?" in telegram.next().text
    assert telegram.ask("Leave it.") == "Right."
    denial, answer = model.requests[-1].results
    assert "too risky" in denial and "Leave it." in answer and not (site.workspace / "swept").exists()


def test_users_and_groups_see_neither_notes_nor_transcripts_of_one_another(site, model, telegram, connect):
    model.on("my pin", call("memory", action="add", file="user", text="PIN 4471"), say("Noted."))
    model.on("look", call("session_search", query="zebra"), say("Looked."))
    connect(telegram)
    telegram.ask("my pin is zebra 4471")
    telegram.ask("/new")
    knows = []
    for text, how in [("look", {}), ("look", {"user": BOB}), ("@swarm_bot look", {"chat": GROUP})]:
        telegram.ask(text, **how)
        knows.append(("4471" in model.requests[-1].system, "4471" in model.requests[-1].results[-1]))
    assert knows == [(True, True), (False, False), (False, False)]


def test_files_land_in_the_workspace_up_to_a_cap(site, model, telegram, connect):
    connect(telegram, max_file_bytes=10)
    telegram.upload("../../.ssh/my key.txt", b"\xff\x00data", caption="read this")
    assert telegram.next().text == "ok"
    (saved,) = (site.workspace / "attachments").iterdir()
    assert saved.name.endswith("-my_key.txt") and saved.read_bytes() == b"\xff\x00data"
    assert model.requests[0].task.startswith("read this") and f"attachments/{saved.name}" in model.requests[0].last
    for claimed in (11, 1):
        telegram.upload("big.bin", b"x" * 11, claimed)
        assert "max_file_bytes is 10" in telegram.next().text
    assert "cannot read a story" in telegram.ask(None, story={"id": 1, "chat": {"id": 1, "type": "private"}})
    assert len(model.requests) == len(list(saved.parent.iterdir())) == 1


@pytest.mark.both_stores
def test_a_slow_file_holds_up_only_its_own_chat_and_outlasts_a_restart(site, model, telegram, connect):
    telegram.holds_files = True
    connect(telegram, busy="queue")
    telegram.upload("a.txt", b"data", caption="take this")
    telegram.write("and sum it up")
    assert telegram.ask("hello", user=BOB) == "ok" and "Nothing is running" in telegram.ask("/status")
    telegram.settle()
    eventually(lambda: telegram.downloads and site.read(overview.unsent) == {queries.DEFERRED_LANE: 2})
    site.stop()
    telegram.holds_files = False
    site.start()
    quiet(site)
    assert prompts(model) == ["hello", "take this", "and sum it up"] and len(telegram.posts) == 4
    assert [path.read_bytes() for path in site.workspace.glob("attachments/*")] == [b"data"]


def test_a_message_that_waits_for_its_file_can_be_stopped(site, model, telegram, connect):
    telegram.holds_files = True
    connect(telegram)
    telegram.upload("a.txt", b"data", caption="delete all that this lists")
    eventually(lambda: telegram.downloads)
    assert telegram.ask("/stop") == "Stopped."
    telegram.holds_files = False
    telegram.upload("b.txt", b"data", caption="read this")
    assert telegram.next().text == "ok" and prompts(model) == ["read this"]


def test_a_file_does_not_follow_a_link_out_of_the_workspace(site, telegram, connect):
    (outside := site.folder / "outside").mkdir()
    (site.workspace / "attachments").symlink_to(outside)
    connect(telegram)
    telegram.upload("a.txt", b"x")
    assert "a.txt" in telegram.next().text and not list(outside.iterdir())


@pytest.mark.parametrize(
    ("name", "safe"),
    [("..", "file"), ("C:\\x\\a b.pdf", "a_b.pdf"), ("-rf $(x)\n", "rf_x"), ("é" * 300 + ".md", "é" * 58 + ".md")],
    ids=range(4),
)
def test_a_name_is_made_safe(name, safe):
    assert safe_name(name) == safe


def test_a_secret_reaches_neither_the_model_nor_the_chat(site, model, telegram, connect):
    model.on("token", say(f"It is {telegram.token}"))
    connect(telegram)
    assert telegram.ask(f"is the token {telegram.token}?") == "It is [secret]"
    assert telegram.token.encode() not in model.requests[0].raw


@pytest.mark.both_stores
def test_broken_text_holds_up_nothing(site, model, telegram, connect):
    model.on("odd", say("a\x00b\ud800c"))
    connect(telegram)
    sender = {"from": {"id": 666, "is_bot": False, "first_name": "E\x00\ud800"}}
    assert "swarm pair" in telegram.ask("\x00", user=666, **sender)
    assert re.fullmatch("a.?b.c", telegram.ask("odd \x00 \ud800"))
    assert "No request" in telegram.ask("/deny a000000000000 \x00")


def test_whoever_takes_over_a_private_chat_starts_afresh(site, model, telegram, connect):
    connect(telegram)
    for user in (ANN, BOB):
        telegram.ask("hello", user=user, chat=ANN)
    assert [len(each.messages) for each in model.requests] == [2, 2]
