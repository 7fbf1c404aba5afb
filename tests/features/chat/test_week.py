"""A week with an assistant, over a real Synapse. Each day begins with a kill, and the daemon's clock is moved."""

import re
import subprocess
import time
from datetime import datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
import yaml

from tests.features.chat.support import quiet, report
from tests.features.chat.synapse import User
from tests.support.model import call, say
from tests.support.waiting import eventually, program

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

TOKYO = ZoneInfo("Asia/Tokyo")
MONDAY = datetime(2031, 3, 3, tzinfo=TOKYO)
DIGEST = "Try the lentil curry tonight. Shall I list what to buy?"
BACKUP = "echo done >> backups"


class Week:
    def __init__(self, site, synapse):
        self.site, self.ann, self.bot = site, User(synapse, "ann"), User(synapse, "bot")
        self.room, self._read = None, 0
        shown = subprocess.check_output([program("faketime"), "-f", "+0", "printenv", "LD_PRELOAD"], text=True)
        self._clock = {"LD_PRELOAD": shown.strip(), "FAKETIME_DONT_FAKE_MONOTONIC": "1"}

    def move_to(self, day, hour, minute=0):
        if self.site.daemon:
            self.site.kill()
        lead = (MONDAY + timedelta(day, hours=hour, minutes=minute)).timestamp() - time.time()
        self.site.env |= self._clock | {"FAKETIME": f"{lead:+.0f}", "TZ": "UTC"}
        self.site.serve(launcher=("-m", "swarm"))
        eventually(lambda: report(self.site, "matrix")["connected"])

    @property
    def heard(self):
        return [each["body"] for each in self.ann.heard(self.room, self.bot)]

    def next(self):
        self._read += 1
        return eventually(lambda: self.heard[self._read - 1 :])[0]

    def ask(self, text):
        self.ann.write(self.room, text)
        return self.next()


def script(model, gate):
    def digest(request):
        return say(DIGEST if "vegetarian" in request.system else "Try the steak.")

    model.on("front door", call("get_code", door="front"), lambda request: say(request.results[0]))
    model.on("I am vegetarian", call("memory", action="add", text="Ann is vegetarian.", file="user"), say("Noted."))
    model.on(
        "Every Tuesday", call("schedule", action="set", prompt="Suggest a dinner", cron="0 7 * * tue"), say("I will.")
    )
    model.on("Suggest a dinner", digest)
    model.on("Yes please", lambda request: say("Lentils and rice." if DIGEST in request.last else "Yes to what?"))
    for words, when in [("Remind me", {"at": "2031-03-05T15:00"}), ("Snooze", {"after": "1h"})]:
        model.on(words, call("schedule", action="set", prompt="Tell Ann to ring the dentist", **when), say("Set."))
    model.on("Tell Ann to ring", say("Time to ring the dentist."))
    model.on("Clear my drafts", call("shell", command="rm drafts").after(gate))
    model.on("do not delete", say("I left them."))
    model.on("Back up", call("shell", command=BACKUP), say("Backed up."))
    model.on("Keep an eye", call("edit_heartbeat", action="add", text="Tell Ann if drafts is gone."), say("I will."))
    model.on("your heartbeat", say("All is there.\n\nHEARTBEAT_OK"))


def test_a_week(site, model, gate, synapse):
    week = Week(site, synapse)
    script(model, gate)
    site.config.unlink()
    site.env["MATRIX_TOKEN"] = week.bot.token
    where = "--base-url", model.url, "--model", "scripted", "--chat", "matrix", "--chat-url", synapse.url
    init = site.spawn("init", *where, "--timezone", "Asia/Tokyo", "--name", "Ann")
    code = next(line for line in init.stderr if "this code" in line).split()[-1]
    week.room = week.ann.room(week.bot, is_direct=True)
    eventually(lambda: week.bot.id in week.ann.members(week.room))
    assert "my owner" in week.ask(code) and init.wait(60) == 0
    del site.env["MATRIX_TOKEN"], model.requests[:]
    (site.workspace / "drafts").touch()
    settings = yaml.safe_load(site.config.read_text())
    settings["bridges"]["matrix"]["progress"] = False  # which a busy machine would bring about
    site.config.write_text(yaml.safe_dump(settings))

    week.move_to(0, 9)
    assert week.ask("Remember that I am vegetarian") == "Noted."
    assert week.ask("Every Tuesday at 7, suggest what to cook") == "I will."

    week.move_to(1, 7)  # still Monday on the host
    assert week.next() == DIGEST
    assert "It is Tuesday 2031-03-04, 07:0" in model.asked("Suggest a dinner")[0].last
    week.move_to(1, 7, 30)
    assert week.ask("Yes please") == "Lentils and rice."
    assert week.ask("Remind me tomorrow at 3 to ring the dentist") == "Set."

    week.move_to(2, 15)
    assert week.next() == "Time to ring the dentist."
    assert week.ask("Snooze that for an hour") == "Set."
    assert "> Time to ring the dentist." in model.asked("Snooze")[0].last
    week.move_to(2, 16, 10)
    assert week.next() == "Time to ring the dentist."

    week.move_to(3, 10)
    week.ann.write(week.room, "Clear my drafts")
    eventually(lambda: model.asked("Clear my drafts"))
    week.ann.write(week.room, "No, do not delete anything")
    eventually(lambda: site.read(lambda tx: tx.value("SELECT count(*) FROM inbox")))
    gate.set()
    assert week.next() == "I left them." and (site.workspace / "drafts").exists()

    week.move_to(4, 10)
    request = re.search(r"a[0-9a-f]{12}", week.ask("Back up my notes"))[0]
    week.move_to(4, 10, 5)
    assert "Approved" in week.ask(f"!approve {request} always") and week.next() == "Backed up."

    week.move_to(5, 10)
    assert week.ask("Back up my notes") == "Backed up."
    assert week.ask("Keep an eye on my drafts") == "I will."

    week.move_to(6, 10)
    eventually(lambda: model.asked("your heartbeat"))
    quiet(site)
    assert week.ask("!jobs").count("job:") == 1
    assert (site.workspace / "backups").read_text() == "done\n" * 2 and len(week.heard) == week._read

    talk = [request for request in model.requests if "private chat on Matrix" in request.system]
    assert all(later.messages[1 : len(each.messages)] == each.messages[1:] for each, later in pairwise(talk))
    told = "".join(message["content"] or "" for message in talk[-1].messages)
    assert (told.count(DIGEST), told.count("> Time to ring the dentist.")) == (1, 2)
    assert not any(week.bot.token.encode() in request.raw for request in model.requests)
