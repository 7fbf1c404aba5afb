"""What the model is told of who speaks, where and when, and the tools by which it changes its own instructions."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.features.chat.telegram_server import ANN, BOB, GROUP
from tests.support.model import call, say

OWNER = {"users": {"ann": {"accounts": f"chat:{ANN}", "owner": True, "timezone": "Pacific/Kiritimati"}}}
BEAT = {"heartbeat": {"every": "1d", "deliver": f"chat:chat:{ANN}"}}
TERSER = call("edit_soul", action="add", text="Be terse.")


def zone_told(request):
    """The zone that a request names, if the time is that zone's."""
    told, zone = re.search(r"It is \w+ ([-\d]+, [:\d]+) \S+ \((\S+)\)\.", request.last).groups()
    assert (
        timedelta()
        <= datetime.now(ZoneInfo(zone)) - datetime.strptime(told, "%Y-%m-%d, %H:%M").replace(tzinfo=ZoneInfo(zone))
        < timedelta(minutes=3)
    )
    return zone


def test_each_run_is_told_only_what_applies_and_the_prefix_holds(site, model, telegram, connect):
    connect(telegram, BEAT, OWNER | {"timezone": "Pacific/Pago_Pago"})
    for text, how in [("one", {}), ("two", {}), ("three", {"user": BOB}), ("@swarm_bot four", {"chat": GROUP})]:
        telegram.ask(text, **how)
    site.run("five", user="someone")
    one, two, bob, group, task = model.requests
    assert "private chat on Telegram" in one.system and "The user is ann, your owner." in one.last
    assert two.messages[:2] == one.messages and two.body["tools"] == one.body["tools"]
    assert "The user is User2." in bob.last and "in a group on Telegram" in group.system
    assert "Where you are" not in task.system and "The user is" not in task.last + group.last
    assert [zone_told(each) for each in (one, bob, task)] == ["Pacific/Kiritimati", *["Pacific/Pago_Pago"] * 2]
    editors = [[name for name in each.tools if name in ("edit_soul", "edit_heartbeat")] for each in model.requests]
    assert list(map(len, editors)) == [2, 2, 0, 0, 0] and "keep an eye on" in one.system


def test_a_schedule_has_its_own_date_knows_its_reader_and_tells_its_children_the_zone(site, model, telegram, connect):
    model.on("note", call("memory", action="add", file="user", text="Bob is vegetarian"), say("Noted."))
    model.on("Plan dinner", call("delegate", task="find a dish"), say("Soup."))
    dinner = {"cron": "0 7 1 1 *", "timezone": "Asia/Tokyo", "prompt": "Plan dinner", "deliver": f"chat:chat:{BOB}"}
    schedules = {"dinner": dinner, "quiet": {"cron": "0 7 1 1 *", "prompt": "Tidy up"}}
    connect(telegram, {"timezone": "Asia/Kolkata"}, {"timezone": "UTC", "schedules": schedules})
    telegram.ask("note", user=BOB)
    for name in schedules:
        site.wait(site.ask("schedule.run", name=name)["id"])
    parent, child, _, quiet = model.requests[2:]
    assert "Bob is vegetarian" in parent.system and "sent to the user" in parent.last and "NO_REPLY" in parent.last
    assert "on Telegram" in parent.last and "Telegram" not in quiet.last
    assert "is only stored" in quiet.last and "schedule" not in child.last
    assert [zone_told(each) for each in (parent, child, quiet)] == ["Asia/Tokyo", "Asia/Tokyo", "Asia/Kolkata"]
    site.stop()
    assert [row["next"][10:] for row in site.json("schedule", "list")] == ["T07:00:00+09:00", "T07:00:00+05:30"]


@pytest.mark.both_stores
def test_soul_and_heartbeat_change_on_record_and_can_be_reverted(site, model, telegram, connect):
    (soul := site.workspace / "SOUL.md").write_bytes(b"\xef\xbb\xbf# Me\r\n* Be kind.\r\n")
    model.on("be terser", TERSER + call("edit_heartbeat", action="add", text="Is the build red?"), say("Done."))
    connect(telegram, BEAT)
    telegram.ask("be terser")
    telegram.ask("and now?")
    assert b"Be terse." in model.requests[-1].raw
    assert soul.read_bytes() == b"\xef\xbb\xbf# Me\r\n* Be kind.\r\n* Be terse.\r\n"
    site.wait(site.ask("schedule.run", name="heartbeat:main")["id"])
    assert "Be terse." in model.requests[-1].system and "- Is the build red?" in model.requests[-1].task
    change = site.json("memory", "log", "--file", "soul")[0]
    assert change["diff"] == "+* Be terse." and change["run"].startswith("chat-")
    site.cli("memory", "revert", change["id"])
    assert b"terse" not in soul.read_bytes()
    assert sorted(path.name for path in site.workspace.iterdir()) == ["HEARTBEAT.md", "SOUL.md"]


def test_soul_is_not_changed_through_a_link(site, model, telegram, connect):
    (outside := site.folder / "outside.md").write_text("mine\n")
    (site.workspace / "SOUL.md").symlink_to(outside)
    model.on("be terser", TERSER, say("Done."))
    connect(telegram)
    telegram.ask("be terser")
    assert "is a link" in model.requests[-1].last and outside.read_text() == "mine\n"


@pytest.mark.parametrize("main", [{"permissions": {"write_file": "ask"}}, {"tools": ["read_file", "memory"]}])
def test_an_agent_that_may_not_write_the_files_gets_no_other_way(site, model, telegram, connect, main):
    connect(telegram, main | BEAT)
    telegram.ask("hello")
    assert not {"edit_soul", "edit_heartbeat"} & set(model.requests[0].tools)


def test_after_untrusted_text_a_change_of_soul_is_asked_about(site, model, telegram, connect):
    model.on("be terser", TERSER)
    connect(telegram, {"untrusted": {"permissions": {"shell": "ask"}}})
    forward = {"type": "hidden_user", "sender_user_name": "Mal", "date": 1}
    assert "Asked because" in telegram.ask("be terser", forward_origin=forward)


def test_a_skill_is_saved_at_the_terminal_and_held_from_a_chat(site, model, telegram, connect):
    def save(steps):
        return call("save_skill", name="Brew tea", description="How to brew tea.", instructions=steps)

    model.on("save that", save("Steep."), save("Boil."), say("Saved."))
    model.on("save this", call("save_skill", name="toast", description="Toast.", instructions="Heat."), say("Saved."))
    connect(telegram, {"skills": {"learn": True}}, OWNER)
    assert site.cli("chat", input="save that\n/skills\n").stdout == "Saved.\n/brew-tea: How to brew tea.\n"
    assert "exists" in model.requests[-1].last and "in a terminal" in model.requests[-1].system
    assert "waits for review" in telegram.ask("save this") and telegram.next().text == "Saved."
    assert "rejected" in telegram.ask("/skills reject toast")
    assert [each["name"] for each in site.json("skills", "list")] == ["brew-tea"]


@pytest.mark.parametrize(("zone", "name"), [("Pacific/Kiritimati", "+14"), ("Pacific/Pago_Pago", "SST")])
def test_the_archive_has_the_user_s_days(site, model, zone, name):
    site.configure(timezone=zone)
    site.start()
    day = str(datetime.fromtimestamp(site.run("the walnut tree")["created"], ZoneInfo(zone)).date())
    model.on("look", call("session_search", query="walnut", since=day), say("Found."))
    site.run("look")
    assert re.search(rf"(?s){day} \S+ {re.escape(name)}  agent.*walnut tree", model.requests[-1].last)
