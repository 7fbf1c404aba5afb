"""`swarm chat`, on a real pseudo-terminal."""

import signal
import termios

import pytest

from tests.support.model import call, say
from tests.support.terminal import Terminal
from tests.support.waiting import eventually


@pytest.fixture
def terminal(site):
    opened = []
    site.env["TERM"] = "xterm"
    yield lambda *words: opened.append(Terminal(site, "chat", *words)) or opened[-1]
    for each in opened:
        each.close()


def test_a_conversation_streams_takes_commands_and_is_recalled(site, model, terminal):
    model.on("hello", say("Good \x1b[2Jmorning."))
    screen = terminal("--session", "s")  # with no daemon
    screen.enter("hello", "morning.")
    screen.enter("/usage", "1 run,")
    screen.leave()
    assert screen.screen.count("morning.") == 1 and "\x1b[2J" not in screen.screen
    site.start()
    screen = terminal("--session", "s")
    screen.expect("morning.")
    screen.enter("\x1b[A", "morning.")  # the up arrow
    screen.enter("/new", "new conversation")
    screen.enter("hello", "morning.")
    screen.leave()
    assert [len(each.messages) for each in model.requests] == [2, 4, 2]


def test_a_childs_calls_are_approved_and_denied_inline(site, model, terminal):
    model.on("tidy", call("delegate", task="sweep"), call("ask_user", question="More?"), say("All tidy."))
    model.on("sweep", call("shell", command="touch one"), call("shell", command="touch two"), say("Swept."))
    site.configure({"tools": ["shell", "delegate", "ask_user"]})
    site.start()
    screen = terminal()
    screen.enter("tidy", "Run it?")
    for line, then in [("y", "Run it?"), ("too much", "Your answer"), ("No thanks", "All tidy.")]:
        screen.type(f"{line}\n")
        screen.expect(then)
    screen.leave()
    assert [path.name for path in site.workspace.iterdir()] == ["one"]
    assert "too much" in model.asked("sweep")[-1].results[-1] and "No thanks" in model.requests[-1].results[-1]


def test_a_line_steers_the_run_and_an_interrupt_stops_it(site, model, gate, terminal):
    model.on("paint it", say("Red.").after(gate))
    model.on("no, blue", say("Blue."))
    model.on("wait", say("Never.").after(600))
    site.start()
    screen = terminal()
    screen.expect("> ")
    screen.type("paint it\n")
    eventually(lambda: model.requests)
    screen.type("no, blue\n/status\n")
    screen.expect("is running")
    gate.set()
    screen.expect("Blue.")
    screen.enter("wait", "wait")
    eventually(lambda: model.asked("wait"))
    screen.process.send_signal(signal.SIGINT)
    screen.expect("Stopped.")
    screen.expect("> ")
    screen.process.send_signal(signal.SIGINT)
    assert screen.process.wait(60) == 0 and termios.tcgetattr(screen.line)[3] & termios.ECHO
    assert [run["status"] for run in site.ask("runs")] == ["cancelled", "completed"]


@pytest.mark.parametrize("daemon", [True, False])
def test_piped_lines_are_answered_in_turn_and_their_end_denies_a_request(site, model, daemon):
    model.on("one", say("First."))
    model.on("two", call("shell", command="touch made"), say("Second."))
    site.configure({"tools": ["shell"]})
    if daemon:
        site.start()
    out = site.cli("chat", input="\ufeffone\r\n\r\ntwo").stdout.splitlines()
    assert (out[0], out[-1]) == ("First.", "Second.") and not (site.workspace / "made").exists()


def test_an_exhausted_run_continues_with_no_daemon_even_in_a_later_process(site, model):
    model.on("dig", *[call("list_files", path=f"{n}") for n in range(3)], say("Gold."))
    site.configure({"budget": {"iterations": 1}})
    assert site.cli("chat", "--session", "s", input="dig\n/continue\n").stderr.count("ended as exhausted") == 2
    model.on("dig", say("Gold."))
    assert site.cli("chat", "--session", "s", input="/continue\n").stdout == "Going on.\nGold.\n"


def test_a_file_goes_with_the_next_message_and_one_comes_back(site, model):
    (site.folder / "my notes.txt").write_text("walnut")
    (site.workspace / "reply.txt").write_text("harbour")
    model.on("read this", call("send_file", path="reply.txt"), say("Read."))
    done = site.cli("chat", input="/attach gone.txt\n/attach 'my notes.txt'\nread this\nthanks\n")
    assert "Cannot attach gone.txt" in done.stderr and "It sent reply.txt" in done.stderr
    assert [path.read_text() for path in site.workspace.glob("attachments/*")] == ["walnut"]


@pytest.mark.parametrize(
    "keys", ["\x1b[200~a\rb\r\rd\x1b[201~\r", "a\nb\n\nd\n", "a\x1b\rb\\\r\x1b\rd\r"], ids=["marked", "bare", "typed"]
)
def test_four_lines_are_one_message(site, model, terminal, keys):
    site.start()
    screen = terminal()
    screen.expect("> ")
    screen.type(keys)
    screen.expect("ok")
    screen.leave()
    assert [request.task for request in model.requests] == ["a\nb\n\nd"]


def test_a_reminder_appears_at_the_prompt_or_in_the_next_terminal_and_can_be_discussed(site, model, gate, terminal):
    model.on("remind me", call("schedule", action="set", prompt="Say tea", after="100ms"), say("Set."))
    model.on("Say tea", say("Time for tea."))
    site.configure({"tools": ["schedule"]}, users={"ann": {"owner": True}})
    site.start()
    screen = terminal()
    screen.enter("remind me", "Set.")
    screen.expect("Time for tea.")
    model.on("which tea", say("Green."))
    screen.type("which tea?\n")
    screen.expect("Green.")
    assert "> Time for tea." in model.requests[-1].last
    model.on("Say tea", say("More tea.").after(gate))
    screen.enter("remind me", "Set.")
    screen.leave()
    gate.set()
    screen = terminal()
    screen.expect("More tea.")
    screen.expect("> ")
    screen.type("\x1b[A\x1b[A")  # what was typed in another session
    screen.expect("which tea?")
    screen.type("\x03")
    screen.type("\x04")
    screen.expect("To go on")


def test_commands_work_for_the_owner_with_no_daemon(site, model):
    (folder := site.home.path / "skills/brew").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\ndescription: Tea.\n---\nSteep.")
    big = {"big": {"base_url": model.url, "model": "big"}}
    site.configure({"models": ["big"]}, models=big, users={"ann": {"owner": True}})
    lines = ["/tmp is full", "/model big", "/retry", "/undo", "/brew green", "/compact", "/memory", "/jobs", "/usage"]
    out = site.cli("chat", input="\n".join(lines)).stdout
    asked = [(each.body["model"], len(each.messages), each.task[:12]) for each in model.requests]
    assert asked == [("scripted", 2, "/tmp is full"), ("big", 2, "/tmp is full"), ("big", 2, "Use the skil")]
    assert all(words in out for words in ("short already", "saved nothing", "no reminders", "4 runs"))
