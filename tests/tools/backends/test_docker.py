"""The orders that swarm gives a container engine."""

import os

from swarm.tools.backends import docker
from tests.support.model import call
from tests.support.tools import SHELL, results, script, sleepers
from tests.support.waiting import eventually

TRUE = call("shell", command="true")


def sweep(site):
    site.inside(docker.remove_unused(site.home, site.node.store))


def test_a_container_is_limited_and_sees_only_the_workspace(site, engine):
    backend = engine.backend(image="alpine:3", memory="256M", cpus=0.5, processes=64)
    site.configure(SHELL | {"backend": backend, "workspace": 'a,"b:', "shell": {"secrets": {"KEY": "hush-hush"}}})
    site.start()
    assert results(site, call("shell", command="pwd")) == [f'{site.folder}/a,"b:\n[exit status 0]']
    (create,) = engine.given("create")
    assert {"--memory=256m", "--memory-swap=256m", "--cpus=0.5", "--pids-limit=64", "--network=none"} < set(create)
    assert {"--cap-drop=ALL", "--security-opt=no-new-privileges", f"--user={os.getuid()}:{os.getgid()}"} < set(create)
    assert sum(word.startswith("--mount") for word in create) == 1 and create[-3] == "alpine:3"
    (executed,) = engine.given("exec")
    assert executed[0] == "--env=KEY" and executed[2] == create[1] and executed[-3:] == ["/bin/sh", "-c", "pwd"]
    assert engine.orders[-1] == ["kill", create[1]] and not engine.running


def test_rootless_podman_keeps_the_users_id(site, engine, monkeypatch):
    engine.program = engine.program.rename(engine.program.with_name("podman"))
    site.configure(SHELL | {"backend": engine.backend(network=True)})
    site.start()
    monkeypatch.setattr(os, "getuid", lambda: 1000)
    results(site, TRUE)
    (create,) = engine.given("create")
    assert "--userns=keep-id" in create and "--network=none" not in create


def test_a_session_keeps_its_container_until_it_has_been_idle(site, engine):
    site.configure(SHELL | {"backend": engine.backend()})
    site.start()
    results(site, TRUE, session="chat")
    results(site, TRUE, session="chat")
    (kept,) = engine.containers
    results(site, TRUE)
    assert len(engine.given("create")) == 2
    eventually(lambda: sweep(site) or list(engine.containers) == [kept])
    os.utime(docker.records(site.home) / kept, (0, 0))
    eventually(lambda: sweep(site) or not engine.containers)


def test_a_run_keeps_its_container_between_commands(site, engine, gate):
    site.configure(SHELL | {"backend": engine.backend()})
    site.start()
    id = site.submit(prompt := script(site, TRUE, TRUE.after(gate)))
    eventually(lambda: len(site.model.asked(prompt)) == 2)
    sweep(site)
    gate.set()
    site.wait(id)
    assert len(engine.given("create")) == 1


def test_a_container_left_by_a_crash_is_removed_even_if_no_agent_uses_docker_any_more(site, engine):
    site.configure(SHELL | {"backend": engine.backend()})
    site.serve()
    id = site.submit(script(site, call("shell", command="sleep 300")))
    eventually(lambda: sleepers(site.workspace))
    site.kill()
    site.configure(SHELL)
    site.start()
    site.wait(id)
    site.stop()
    assert not engine.containers and not list(docker.records(site.home).iterdir())


def test_an_engine_that_is_down_or_missing_is_an_error(site, engine):
    engine.complaint = "Cannot connect to the engine"
    other = SHELL | {"workspace": "work", "backend": {"kind": "docker", "engine": "/no/docker"}}
    site.configure(SHELL | {"backend": engine.backend()}, agents={"other": other})
    site.start()
    (down,) = results(site, call("shell", command="touch ran"))
    (missing,) = results(site, call("shell", command="touch ran"), agent="other")
    assert "is unavailable" in down and "Cannot connect" in down and "no program `/no/docker`" in missing
    assert not list(site.workspace.iterdir())
