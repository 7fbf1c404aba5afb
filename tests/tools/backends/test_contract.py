"""What holds on every back end."""

import asyncio
import re

import pytest

from swarm.config.load import load_config
from swarm.tools import spool
from swarm.tools.backends import run_command
from tests.support.model import call
from tests.support.tools import SHELL, results, script, sleepers
from tests.support.waiting import eventually

REMOTE = [pytest.param(kind, marks=pytest.mark.slow) for kind in ("ssh", "docker")]
pytestmark = pytest.mark.parametrize("backend", ["local", "sandbox", *REMOTE], indirect=True)

# One in the background, one that ignores SIGTERM, and one that drops its parent, its session and its environment.
BROOD = "sleep 300 & (trap '' TERM; sleep 300) & (setsid env -i sleep 300 >/dev/null 2>&1 &); "
WAIT = "until [ -e go ]; do sleep 0.02; done"


def shell(command):
    return call("shell", command=command)


def begin(site, command):
    """Start a run whose command leaves a brood, and wait for the brood."""
    prompt = script(site, shell(f"echo so far; {BROOD}{command}"))
    id = site.submit(prompt)
    eventually(lambda: len(sleepers(site.workspace)) == 3)
    return id, prompt


def test_output_exit_status_and_files_reach_the_model(site, backend):
    site.configure(SHELL | {"backend": backend})
    site.start()
    told = results(
        site,
        call("write_file", path="notes/a.txt", content="it's $5 é\n"),
        call("edit_file", path="notes/a.txt", old="5", new="6"),
        shell("cat notes/a.txt -; echo made > b.txt; printf 'bad \\203\\n' >&2; exit 3"),
        call("read_file", path="b.txt") + call("list_files") + call("search_files", text="MADE"),
        call("read_file", path="../agents.yaml"),
        call("write_file", path="notes/a.txt", content="mine"),
        shell("echo theirs > b.txt; kill -9 $$"),
        call("write_file", path="b.txt", content="mine"),
    )
    assert told[2] == "Error: it's $6 é\nbad \ufffd\n[exit status 3]"
    assert told[3:6] == ["made\n", "b.txt\nnotes/", "b.txt:1: made"]
    assert "outside the workspace" in told[6] and told[7].startswith("Wrote")
    assert told[8].endswith("[exit status 137]") and "changed since you read it" in told[9]
    eventually(lambda: not list(site.home.spool.iterdir()))


def test_a_command_inherits_only_what_the_agent_grants(site, backend, monkeypatch):
    for name in ("OPENAI_API_KEY", "BOT_TOKEN", "NOTIFY_SOCKET"):
        monkeypatch.setenv(name, "not-for-commands")
    granted = {"env": {"STAGE": "a b"}, "secrets": {"DEPLOY": "granted-secret"}}
    site.configure(SHELL | {"backend": backend, "shell": granted})
    site.start()
    (told,) = results(site, shell("env"))
    assert "not-for-commands" not in told and "SSH_" not in told
    assert "STAGE=a b\n" in told and "DEPLOY=[secret]\n" in told


def test_long_output_keeps_its_head_and_tail(site, backend):
    site.configure(SHELL | {"backend": backend}, limits={"tool_output_chars": 200})
    site.start()
    id = site.submit(script(site, shell("echo first; yes é | head -n 2000000; echo last")))
    site.wait(id)
    (result,) = [entry for entry in site.entries(id) if hasattr(entry, "whole")]
    assert len(result.text) < 400 and 999_000 < len(result.whole) <= 1_000_000
    assert result.whole.startswith("first\né\n") and result.whole.endswith("é\nlast\n[exit status 0]")
    assert re.search(r"\[3\d{6} characters cut: limits.kept_output_chars]", result.whole)
    assert "\ufffd" not in result.whole


def test_the_time_limit_stops_endless_output_and_all_that_was_started(site, backend):
    site.configure(SHELL | {"backend": backend, "shell": {"timeout": 1.5}}, limits={"kept_output_chars": 5000})
    site.start()
    (told,) = results(site, call("shell", command=f"{BROOD} yes", timeout=120_000))
    assert told.startswith("Outcome unknown") and "shell.timeout (1.5 s) and was stopped" in told
    assert "y\ny\n" in told and "characters cut" in told and len(told) < 5100
    assert not sleepers(site.workspace)


def test_nothing_outlives_a_command_that_ends(site, backend):
    site.configure(SHELL | {"backend": backend})
    site.start()
    id, prompt = begin(site, WAIT)
    (site.workspace / "go").touch()
    site.wait(id)
    output, note, status = site.model.asked(prompt)[-1].last.splitlines()
    assert (output, status) == ("so far", "[exit status 0]") and "were killed" in note and "`background: true`" in note
    assert not sleepers(site.workspace)


def test_only_a_command_that_leaves_something_running_is_told_so(site, backend):
    site.configure(SHELL | {"backend": backend})
    site.start()
    commands = [
        "true & true & wait",
        "sleep 300 & kill $!",
        "nohup sleep 300 >/dev/null 2>&1 &",
        "setsid -f env -i sleep 300",
    ]
    assert ["were killed" in told for told in results(site, *map(shell, commands))] == [False, False, True, True]


def test_a_call_may_lower_its_time_limit(site, backend):
    site.configure(SHELL | {"backend": backend})
    site.start()
    (told,) = results(site, call("shell", command="sleep 300", timeout=0.5))
    assert "ran past its timeout (0.5 s) and was stopped" in told and not sleepers(site.workspace)


def test_cancel_stops_the_command_and_keeps_its_output(site, backend):
    site.configure(SHELL | {"backend": backend})
    site.start()
    id, _ = begin(site, WAIT)
    site.ask("cancel", id=id)
    assert site.wait(id)["status"] == "cancelled"
    eventually(lambda: not sleepers(site.workspace))
    (result,) = [entry for entry in site.entries(id) if hasattr(entry, "whole")]
    assert result.fault == "unknown" and "was stopped" in result.text and "so far" in result.text


def test_after_a_crash_an_ended_command_gives_its_outcome_and_the_others_are_stopped(site, backend, request):
    site.configure(SHELL | {"backend": backend})
    site.serve()
    paying = script(site, shell(f"touch begun; {WAIT}; echo paid | tee -a ledger; exit 7"))
    paid = site.submit(paying)
    eventually((site.workspace / "begun").exists)
    stuck, sticking = begin(site, "wait")
    site.kill()
    (site.workspace / "go").touch()
    spools = request.getfixturevalue("sshd").spool if "host" in backend else site.home.spool
    eventually(lambda: [path for path in spools.glob("**/status") if path.read_text() == "7"])
    site.configure(SHELL)  # recovery follows the command, not the present setting
    site.serve()
    site.wait(paid), site.wait(stuck)
    assert site.model.asked(paying)[-1].last == "Error: paid\n[exit status 7]"
    assert (site.workspace / "ledger").read_text() == "paid\n"
    told = site.model.asked(sticking)[-1].last
    assert told.startswith("Outcome unknown") and "so far" in told
    eventually(lambda: not sleepers(site.workspace))


def test_a_run_cancelled_while_the_daemon_is_dead_leaves_nothing_running(site, backend):
    site.configure(SHELL | {"backend": backend})
    site.serve()
    id, _ = begin(site, "wait")
    site.kill()
    site.cli("cancel", id)
    eventually(lambda: not sleepers(site.workspace))


def test_other_features_run_commands_that_tidying_leaves_alone(site, backend):
    site.configure({"backend": backend})
    site.start()
    work = run_command(load_config(site.config), site.home, "main", f"touch begun; {WAIT}; echo checked; exit 2")
    running = asyncio.run_coroutine_threadsafe(work, site.loop)
    eventually((site.workspace / "begun").exists)
    site.inside(spool.tidy(site.home, site.node.store))
    (site.workspace / "go").touch()
    assert running.result(60) == spool.Spooled("checked\n", 2)
    assert not list(site.home.spool.iterdir())
