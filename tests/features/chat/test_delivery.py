"""What is sent unasked, and what outages, reloads and a fleet do to a bridge."""

import pytest

from swarm.features.chat import queries
from swarm.store import outbox
from tests.features.chat.support import SHELL, quiet, report
from tests.features.chat.telegram_server import BOB, error
from tests.support.model import call, say
from tests.support.site import Site
from tests.support.waiting import eventually, free_port


def test_a_heartbeat_delivers_only_its_news(site, model, telegram, connect):
    model.on("the disk", lambda asked: say("**HEARTBEAT_OK**." if "It is full" in asked.last else "It is full."))
    connect(telegram, {"heartbeat": {"every": "100ms", "prompt": "look at the disk", "deliver": "chat:chat:-100/7"}})
    eventually(lambda: len(model.requests) > 3 and telegram.posts)
    assert [(post.chat, post.text) for post in telegram.posts] == [("-100/7", "It is full.")]


def test_a_reminder_comes_back_to_the_chat_that_set_it(site, model, telegram, connect):
    model.on("remind me", call("schedule", action="set", prompt="say tea", after="1s"), say("I will."))
    model.on("say tea", say("Tea!"))
    connect(telegram, {"tools": ["schedule"]})
    telegram.write("remind me", user=BOB)
    assert {(post.chat, post.text) for post in (telegram.next(), telegram.next())} == {("2", "I will."), ("2", "Tea!")}


def test_a_schedules_call_is_approved_in_the_chat_that_it_delivers_to(site, model, telegram, connect):
    model.on("tidy", call("shell", command="touch swept"), say("Tidied."))
    job = {"cron": "0 0 1 1 *", "prompt": "tidy", "deliver": "chat:chat:2"}
    connect(telegram, SHELL, {"schedules": {"tidy": job}}, approvers=[BOB])
    site.ask("schedule.run", name="tidy")
    assert "touch swept" in telegram.next().text
    assert "Approved" in telegram.ask("/approve", user=BOB)
    assert telegram.next().text == "Tidied." and (site.workspace / "swept").exists()


def test_an_undeliverable_answer_is_counted_and_alerts_another_chat(site, telegram, connect):
    connect(telegram, top={"alerts": "chat:chat:2"})
    telegram.faults.append(error(403, "Forbidden: bot was blocked by the user"))
    assert "could not be delivered to chat:chat:1" in telegram.ask("hello")
    quiet(site)
    assert [post.chat for post in telegram.posts] == ["2"] and report(site)["undelivered"] == 1


def test_a_reply_is_cut_at_max_parts(site, model, telegram, connect):
    model.on("essay", say("word " * 5000))
    connect(telegram, max_parts=2)
    telegram.write("essay")
    assert len(telegram.until("max_parts is 2. `swarm show chat-")) == 3


def test_bad_tokens_and_outages_leave_the_rest_running_and_are_shown(site, telegram, slack, discord):
    bridges = {
        "good": telegram.settings(),
        "bad": telegram.settings(token="42:wrong-secret"),
        "slack": slack.settings(app_token="xapp-wrong-secret"),
        "discord": discord.settings(token="wrong-secret"),
        "matrix": {"url": f"http://127.0.0.1:{free_port()}", "token": "matrix-secret"},
    }
    site.configure(bridges=bridges)
    site.serve()
    assert telegram.ask("hello") == "ok"
    eventually(lambda: all(report(site, name)["trouble"] for name in bridges.keys() - {"good"}))
    status = site.cli("status").stdout
    assert "good (telegram): connected" in status and "bad (telegram): NOT CONNECTED: Telegram does not" in status
    found = {each["check"]: each["verdict"] for each in site.ask("daemon.doctor") if "bridge" in each["check"]}
    assert found == {f"bridge {name}": "ok" if name == "good" else "failed" for name in bridges}
    site.configure(bridges={"good": telegram.settings(), "slack": slack.settings(), "discord": discord.settings()})
    site.ask("daemon.reload")
    assert slack.ask("hello") == discord.ask("hello") == telegram.ask("hello") == "ok"
    assert {each["verdict"] for each in site.ask("daemon.doctor") if "bridge" in each["check"]} == {"ok"}
    site.stop()
    assert "-secret" not in site.log + status and "Traceback" not in site.log and not telegram.conflicts


def test_a_reload_changes_who_is_let_in_and_messages_wait_for_a_removed_bridge(site, model, gate, telegram, connect):
    model.on("slow", say("Late.").after(gate))
    connect(telegram)
    telegram.write("slow")
    eventually(lambda: model.requests)
    site.configure(bridges={"chat": telegram.settings(allow=[1])})
    site.ask("daemon.reload")
    assert "I do not know you" in telegram.ask("hello", user=BOB)
    eventually(lambda: not site.read(outbox.due, "chat", 1))
    site.configure()
    site.ask("daemon.reload")
    gate.set()
    eventually(lambda: site.read(outbox.due, "chat", 1))
    site.configure(bridges={"chat": telegram.settings()})
    site.ask("daemon.reload")
    assert telegram.next().text == "Late."


@pytest.mark.both_stores
async def test_messages_for_a_bridge_that_is_gone_are_dropped_after_a_week(store):
    for bridge in ("gone", "kept"):
        await store.write(queries.tell, bridge, "1", "old")
    await store.write(lambda tx: tx.run("UPDATE outbox SET created = 0"))
    await store.write(queries.tell, "gone", "1", "new")
    await store.write(queries.drop_orphans, ["kept"])
    left = [(message.address, message.payload) for message in await store.read(outbox.due, "chat", 9)]
    assert left == [("kept:1", b"old"), ("gone:1", b"new")]


@pytest.mark.slow
def test_a_fleet_holds_each_bridge_once_and_fails_over(tmp_path, model, gate, database, telegram, slack):
    model.on("slow", say("Late.").after(gate))
    first, second = Site(tmp_path / "a", model, database), Site(tmp_path / "b", model, database)
    first.configure(bridges={"chat": telegram.settings()}, limits={"lease_seconds": 3})
    second.configure(bridges={"chat": telegram.settings(), "own": slack.settings()}, limits={"lease_seconds": 3})
    try:
        first.serve()
        eventually(lambda: report(first)["connected"])
        second.start()
        assert [telegram.ask("hello"), slack.ask("hello"), telegram.ask("again")] == ["ok"] * 3
        assert report(second)["held_by"] and not report(second)["connected"]
        telegram.write("slow")
        eventually(lambda: model.asked("slow"))
        first.kill()
        telegram.write("meanwhile", user=BOB)
        gate.set()
        assert {telegram.next().text, telegram.next().text} == {"Late.", "ok"}
        quiet(second)
        assert len(telegram.posts) == 4 and not telegram.conflicts and report(second)["connected"]
    finally:
        first.close()
        second.close()


def test_an_agents_message_reaches_a_named_chat_as_plain_text(site, model, telegram, connect):
    model.on("tell them", call("send_message", to="team", text="<b>é</b> is *out*"), say("Told."))
    connect(telegram, {"tools": ["send_message"], "messages": {"deliver": {"team": "chat:chat:-100/7"}}})
    assert site.run("tell them")["output"] == "Told."
    telegram.next()
    quiet(site)
    assert [(post.chat, post.text) for post in telegram.posts] == [("-100/7", "<b>é</b> is *out*")]
