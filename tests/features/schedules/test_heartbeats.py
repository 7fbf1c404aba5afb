import json
from datetime import UTC, datetime, timedelta

import pytest

from swarm.config.load import load_config
from swarm.config.schedules import Heartbeat
from swarm.features.schedules.actions import action_for
from swarm.features.schedules.jobs import declared
from swarm.features.schedules.slots import Broken, Skip
from tests.features.schedules.support import ticks
from tests.support.model import say
from tests.support.overhearing import overhear
from tests.support.waiting import eventually

BEAT = "heartbeat:main"
CHECKLIST = "# Café\n- [ ] look at the disk\n"


async def planned(site, **keys):
    site.configure({"heartbeat": keys})
    config = load_config(site.config)
    return await action_for(declared(config)[BEAT], config, site.home)


def test_only_news_is_delivered_and_later_beats_are_reminded_of_it(site, model):
    model.on("the disk", lambda asked: say("**HEARTBEAT_OK**." if "It is full" in asked.last else "It is full."))
    site.configure({"heartbeat": {"every": "100ms", "deliver": "ops.beats"}})
    site.start()
    heard = overhear(site, "ops.beats")
    skipped = eventually(lambda: ticks(site, BEAT, "skipped"))[0]
    assert skipped["reason"] == f"there is no checklist at {site.workspace}/HEARTBEAT.md" and not model.requests
    (site.folder / "list").write_text(CHECKLIST)
    (site.folder / "list").rename(site.workspace / "HEARTBEAT.md")
    silent = eventually(lambda: ticks(site, BEAT, "silent")[2:])
    assert [(each["output"], each["source"]) for each in map(json.loads, heard)] == [("It is full.", BEAT)]
    assert site.show(silent[0]["run"])["output"] == "**HEARTBEAT_OK**."
    assert {(len(each.messages), each.last.count("It is full")) for each in model.requests[1:]} == {(2, 1)}


def test_the_token_is_never_delivered_and_a_remark_before_it_does_not_replace_the_report(site, model):
    report, remark = say("HEARTBEAT_OK\nIt is full."), say("Nothing new.\n\nHEARTBEAT_OK")
    model.on("the disk", lambda asked: remark if "You reported" in asked.last else report)
    site.configure({"heartbeat": {"every": "1h", "prompt": "the disk", "deliver": "ops.beats"}})
    site.start()
    heard = overhear(site, "ops.beats")
    for _ in range(3):
        site.cli("wait", site.ask("schedule.run", name=BEAT)["id"])
    assert [json.loads(each)["output"] for each in eventually(lambda: heard)] == ["It is full."]
    assert model.requests[-1].last.endswith("changed:\nIt is full.") and ticks(site, BEAT, "silent")


def test_the_model_is_asked_only_when_the_check_prints_something_new(site, model):
    (site.workspace / "state").write_text("first")
    site.configure({"heartbeat": {"every": "100ms", "prompt": "look at the disk", "check": "cat state"}})
    site.start()
    eventually(lambda: sum(tick["reason"] == "nothing changed" for tick in ticks(site, BEAT)) > 1)
    assert len(model.requests) == 1
    (site.workspace / "next").write_text("second")
    (site.workspace / "next").rename(site.workspace / "state")
    eventually(lambda: len(model.requests) > 1)
    assert "first" in model.requests[0].last and "second" in model.requests[1].last


def test_a_broken_check_raises_an_alert_without_a_model_call(site, model):
    site.configure({"heartbeat": {"every": "100ms", "prompt": "look", "check": "echo no such host; exit 7"}})
    site.start()
    (alert,) = eventually(lambda: site.ask("daemon.status")["alerts"])
    assert "status 7: no such host" in alert["text"] and not model.requests


async def test_a_check_says_by_its_status_that_nothing_changed_and_has_a_time_limit(site):
    assert (await planned(site, prompt="look", check="test -f mail")).reason == "nothing changed"
    assert "check_timeout" in (await planned(site, prompt="look", check="sleep 60", check_timeout=0.1)).reason


@pytest.mark.parametrize("text", ["", "# Tasks\n\n<!-- - one\n- two -->\n", "- [ ]\n* \n1.\n---\n```md\n```\n## More"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_checklist_with_no_items_is_empty(site, text, encoding):
    (site.workspace / "HEARTBEAT.md").write_text(text, encoding, newline="\r\n")
    assert await planned(site) == Skip(f"the checklist is empty. Write its items in {site.workspace}/HEARTBEAT.md")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_checklist_reads_the_same_however_it_was_saved(site, encoding):
    (site.workspace / "HEARTBEAT.md").write_text(CHECKLIST, encoding, newline="\r\n")
    assert await planned(site) == await planned(site, prompt=CHECKLIST)


async def test_a_checklist_is_bounded_and_stays_in_the_workspace(site):
    path = site.workspace / "HEARTBEAT.md"
    path.write_text("- look\n" * 10_000)
    assert len(prompt := (await planned(site, max_chars=100)).prompt) < 500 and "heartbeat.max_chars" in prompt
    path.write_text(CHECKLIST, "latin-1")
    assert "Save it as UTF-8" in (await planned(site)).reason
    path.unlink()
    path.symlink_to(site.config)
    assert isinstance(await planned(site), Broken)


@pytest.mark.parametrize(
    ("hours", "active"), [("8-11", [8, 9, 10]), ("22:00 - 01:30", [0, 1, 22, 23]), ("22:30-24:00", [23])]
)
def test_active_hours_are_read_in_the_heartbeats_zone(hours, active):
    heartbeat = Heartbeat(active_hours=hours, timezone="Asia/Tokyo")
    midnight = datetime.fromisoformat("2026-06-01T00:00+09:00").timestamp()
    assert [hour for hour in range(24) if heartbeat.is_active(midnight + hour * 3600)] == active


async def test_no_beat_is_made_outside_the_active_hours(site):
    hours = "-".join(f"{datetime.now(UTC) + timedelta(hours=ahead):%H:%M}" for ahead in (2, 3))
    assert await planned(site, prompt="look", timezone="UTC", active_hours=hours) == Skip("outside active_hours")
