"""Background commands, as far as the back end makes no difference."""

import signal

import pytest

from tests.support.model import call
from tests.support.tools import SHELL, in_background, results, script, sleepers, tend
from tests.support.waiting import eventually


def shell_spec(site):
    tools = site.model.requests[-1].body["tools"]
    return next(each["function"] for each in tools if each["function"]["name"] == "shell")


@pytest.mark.both_stores
def test_a_waiting_run_holds_no_slot_and_a_steer_ends_its_wait(site):
    site.configure(SHELL, limits={"concurrent_runs": 1})
    site.start()
    id = site.submit(prompt := script(site, in_background("sleep 300"), tend("wait")))
    eventually(lambda: site.show(id)["status"] == "waiting")
    assert site.run("hello")["status"] == "completed"
    assert "a background command" in site.cli("show", id).stdout
    site.cli("steer", id, "Never mind.")
    assert site.wait(id)["status"] == "completed"
    assert "is running" in site.model.asked(prompt)[-1].results[-1]


def test_a_wait_gives_the_output_so_far_at_its_timeout_and_secrets_are_masked(site):
    site.configure(SHELL | {"shell": {"secrets": {"DEPLOY": "granted-secret"}}})
    site.start()
    command = "seq 5; until [ -e go ]; do sleep 0.02; done; sleep 0.3; echo $DEPLOY"
    turns = tend("wait", timeout=0.2, lines=2), call("shell", command="touch go"), tend("wait", lines=1)
    _, early, _, late = results(site, in_background(command), *turns)
    assert early.startswith("[Earlier lines left out: 3]\n4\n5\n") and "is running" in early
    assert "\n[secret]\n" in late and late.endswith("ended with exit status 0]")


def test_the_latest_lines_of_a_long_output_can_be_read_while_it_runs(site):
    site.configure(SHELL, limits={"kept_output_chars": 2000})
    site.start()
    told = results(site, in_background("seq 100000; sleep 300"), tend("wait", timeout=1.5, lines=1))[-1]
    assert "\n100000\n" in told and "is running" in told


def test_commands_are_bounded_in_number_and_time(site):
    site.configure(SHELL | {"shell": {"max_background": 1, "background_timeout": 50}})
    site.start()
    sleep = in_background("sleep 300", timeout=9999)
    first, refused, unknown, _, again = results(
        site, sleep, sleep, call("process", action="stop", id="7"), tend("stop"), sleep
    )
    assert "for 50 s at most" in first and "shell.max_background is 1" in refused and "is running" in again
    assert "no background command with the id '7'. There are: p" in unknown


def test_the_model_is_told_of_its_shell_and_offered_only_what_it_may_use(site):
    site.configure(SHELL | {"shell": {"timeout": 45}})
    site.start()
    site.run("hello")
    spec = shell_spec(site)
    assert all(words in spec["description"] for words in ("/bin/sh", "POSIX", "killed", "45 s"))
    assert "background" in spec["parameters"]["properties"] and "process" in site.model.requests[-1].tools
    site.configure(SHELL | {"shell": {"max_background": 0}})
    site.ask("daemon.reload")
    assert "Background commands are off" in results(site, in_background("sleep 300"))[0]
    assert "background" not in shell_spec(site)["parameters"]["properties"]
    assert "process" not in site.model.requests[-1].tools


def test_a_background_command_needs_the_same_approval_and_tending_it_none(site):
    site.configure({"tools": ["shell"], "permissions": {"shell": {"default": "deny", "allow": "sleep *"}}})
    site.start()
    denied, _, stopped = results(site, in_background("touch ran"), in_background("sleep 300"), tend("stop"))
    assert denied.startswith("Error") and not (site.workspace / "ran").exists() and stopped.endswith("was stopped]")


def test_an_interrupted_lone_run_leaves_nothing_running(site):
    site.configure(SHELL)
    prompt = script(site, in_background("sleep 300"), call("shell", command="touch begun; sleep 300"))
    command = site.spawn("run", prompt, "--session", "work")
    eventually((site.workspace / "begun").exists)
    command.send_signal(signal.SIGINT)
    command.wait(30)
    assert not sleepers(site.workspace)


def test_a_new_conversation_stops_the_commands_of_the_old_one(site):
    site.configure(SHELL)
    site.start()
    results(site, in_background("sleep 300"), session="work")
    assert sleepers(site.workspace)
    site.ask("chat.command", text="/new", agent="main", session="work", by="ann")
    eventually(lambda: not sleepers(site.workspace), timeout=30)


def test_a_command_outlasts_its_run_in_a_session_named_as_the_run_and_else_the_model_is_told(site):
    site.configure(SHELL)
    site.start()
    assert "your final answer stops it" in results(site, in_background("sleep 300"))[0]
    assert "final answer" not in results(site, in_background("sleep 300"), id="work", session="work")[0]
    listed, _ = results(site, call("process"), tend("stop"), session="work")[-2:]
    assert "is running" in listed
