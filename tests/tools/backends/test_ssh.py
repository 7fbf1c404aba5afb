import ast
import inspect
from importlib import import_module

import pytest

from swarm.tools.ssh import requests
from tests.support.model import call
from tests.support.sshd import new_key
from tests.support.tools import SHELL, results, script, sleepers
from tests.support.waiting import eventually


def start(site, sshd, **changes):
    site.configure(SHELL | {"backend": sshd.backend(site.workspace) | changes})
    site.start()


def test_one_connection_serves_many_calls_and_leaves_nothing_on_the_host(site, sshd):
    start(site, sshd, folder=None)
    results(site, call("write_file", path="a", content="there"), call("list_files"))
    assert results(site, call("shell", command="cat a")) == ["there\n[exit status 0]"]
    assert (sshd.folder / "swarm/main/a").exists() and not (site.workspace / "a").exists()
    assert sshd.logins == 1
    eventually(lambda: not list(sshd.spool.iterdir()))


def test_more_commands_at_once_than_one_connection_takes(site, sshd):
    start(site, sshd)
    prompt = script(site, call("shell", command="touch $$; until [ -e go ]; do sleep 0.1; done"))
    ids = [site.submit(prompt) for _ in range(12)]
    eventually(lambda: len(list(site.workspace.iterdir())) == 12)
    (site.workspace / "go").touch()
    assert {site.wait(id)["status"] for id in ids} == {"completed"}
    assert [request.last for request in site.model.asked(prompt) if request.turn] == ["[exit status 0]"] * 12


@pytest.mark.parametrize("fault", ["unknown host", "changed host", "wrong key", "no python", "down"])
def test_a_host_that_cannot_be_trusted_or_used_runs_nothing(site, sshd, fault):
    stranger = new_key(site.folder / "stranger")
    known = site.folder / "known"
    known.write_text(f"[127.0.0.1]:{sshd.port} {stranger}" if fault == "changed host" else "")
    changes, expected = {
        "unknown host": ({"known_hosts": "known"}, f"host key is not in {known}"),
        "changed host": ({"known_hosts": "known"}, "or has changed"),
        "wrong key": ({"key": "stranger"}, "Permission denied"),
        "no python": ({"python": "/no/python"}, "Check backend.python"),
        "down": ({}, f"port {sshd.port}"),
    }[fault]
    if fault == "down":
        sshd.close()
    start(site, sshd, **changes)
    for told in results(site, call("shell", command="touch ran"), call("write_file", path="ran", content="")):
        assert told.startswith("Error: The ssh back end is unavailable") and expected in told
    assert not list(site.workspace.iterdir())


def test_a_workspace_that_cannot_be_made_is_named(site, sshd):
    start(site, sshd, folder=f"{site.config}/work")
    (told,) = results(site, call("shell", command="true"))
    assert "Not a directory" in told and "backend.folder" in told


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_lost_connection_is_an_unknown_outcome_that_says_whether_the_command_was_stopped(site, sshd, comes_back):
    start(site, sshd)
    id = site.submit(prompt := script(site, call("shell", command="echo so far; sleep 300")))
    (sleeper,) = eventually(lambda: sleepers(site.workspace))
    sshd.hang_up(for_good=not comes_back)
    site.wait(id)
    told = site.model.asked(prompt)[-1].last
    assert told.startswith("Outcome unknown")
    if comes_back:
        assert "was stopped" in told and "so far" in told and not sleepers(site.workspace)
    else:
        sleeper.kill()
        assert "could not be reached" in told


@pytest.mark.parametrize("name", requests._MODULES)
def test_what_is_sent_to_hosts_is_in_the_syntax_of_older_pythons(name):
    source = inspect.getsource(import_module(f"swarm.{name}"))
    assert ast.parse(source, feature_version=(3, 8)).body
