"""The walk-throughs work as they are written."""

import re
from contextlib import closing

import pytest

from tests.docs.reader import Reader
from tests.features.chat.telegram_server import TelegramServer
from tests.support.model import call, say
from tests.support.waiting import free_port, program

pytestmark = pytest.mark.slow

OPENAI = "https://api.openai.com/v1"
# Starts the unit's own command. `make test-vm` has a real systemd do that.
SYSTEMCTL = """
case "$*" in
"--user enable --now swarm")
  unit=~/.config/systemd/user/swarm.service
  command=$(sed -n 's/^Environment=//p' "$unit"; sed -n 's/^ExecStart=//p' "$unit")
  (cd / && eval exec env -i HOME="$HOME" $command) >~/journal 2>&1 &
  echo $! > ~/pid
  until [ -S ~/.local/state/swarm/swarm.sock ]; do kill -0 $! || exit 1; sleep 0.1; done;;
"--user disable --now swarm") kill "$(cat ~/pid)";;
*) [ "$*" = "--user daemon-reload" ];;
esac"""


@pytest.fixture
def reader(site, model):
    model.on("front door", call("get_code", door="front"), lambda request: say(request.results[0]))  # doctor's trial
    with closing(Reader(site)) as reader:
        yield reader


def test_a_first_agent(reader, model):
    def report(request):
        has_failed = "FAILED" in request.last
        return say("The backup of /home failed at 03:00: the disk is full." if has_failed else "HEARTBEAT_OK")

    reading = call("read_file", path="backup.log")
    model.on("Did the last backup", reading, say("Yes, the backup of /home at 02:00 worked."))
    model.on("Tell me if the latest backup", reading, report)
    for name, script in {"systemctl": SYSTEMCTL, "loginctl": "", "journalctl": "cat ~/journal"}.items():
        reader.add_command(name, script)
    reader.follow("first-agent.md", {OPENAI: model.url})
    assert model.requests[-1].headers["Authorization"] == "Bearer put-your-key-here"
    shown = reader.type("echo Thanks | swarm chat")
    assert "the disk is full" in shown and "HEARTBEAT_OK" not in shown


def test_a_personal_assistant(reader, model):
    def send_the_code(printed):
        if code := re.search(r"this code .*: (\S+)\n", printed):
            reader.meanwhile = lambda printed: None
            assert "my owner" in telegram.ask(code[1])

    model.on("I am vegetarian", call("memory", action="add", text="Ann is vegetarian.", file="user"), say("Noted."))
    model.on("Be terser", call("edit_soul", action="add", text="Be terse."), say("Will do."))
    job = call("schedule", action="set", prompt="Suggest a dinner", cron="0 17 * * *")
    model.on("Every day at 17:00", job, say("I will, every day at 17:00."))
    watch = call("edit_heartbeat", action="add", text="Tell Ann if her site is down.")
    model.on("Keep an eye", watch, say("I will check every half hour."))
    model.on("How full", call("shell", command="df -h ."), say("There is plenty of room."))
    with TelegramServer() as telegram:
        reader.chat, reader.meanwhile = telegram, send_the_code
        servers = f"--base-url {model.url} --model scripted --chat-url {telegram.url}"
        reader.follow("assistant.md", {"--provider openai": servers, "put-the-token-here": telegram.token})
        reader.close()
    assert "her site" in (reader.home / "assistant/work/HEARTBEAT.md").read_text()
    assert "Filesystem" in model.requests[-1].last and not telegram.refused


def test_agents_behind_a_bus(reader, model):
    program("nats-server")
    model.on("When are you open", say('{"reply": "From nine to five.", "refunded": false}'))
    refunded = say('{"reply": "We have refunded 20 euros.", "refunded": true}')
    model.on("arrived broken", call("refund", order="4471", euros=20), refunded)
    reader.follow("company-bus.md", {OPENAI: model.url, "4222": str(free_port())})
    assert (reader.home / "support/refunds.log").read_text() == "globex 4471 20\n"
