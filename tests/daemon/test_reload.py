import pytest

from swarm.agent import checkpoints
from swarm.core.errors import ConfigError
from swarm.daemon.reload import reload
from tests.support.model import call, say
from tests.support.waiting import eventually


def test_a_reload_serves_new_runs_and_drops_none(site, model, gate):
    model.on("slow", call("list_files").after(gate), say("done"))
    site.start()
    id = site.submit("slow")
    eventually(lambda: model.asked("slow"))
    site.configure({"instructions": "Be terse."}, agents={"extra": {}})
    assert site.cli("reload").stdout == "Reloaded. Changed: agents.main, agents.extra.\n"
    assert site.run("hello", "extra")["status"] == "completed"
    site.run("hello")
    assert "Be terse." in model.requests[-1].system
    gate.set()
    assert site.wait(id)["output"] == "done"
    assert len(model.asked("slow")) == 2


def test_an_invalid_file_is_reported_and_the_old_one_stays(site):
    site.start()
    before = site.node.config
    site.configure({"tools": ["shel"]})
    error = site.cli("reload", code=2).stderr
    assert "agents.yaml:" in error and "Did you mean 'shell'?" in error and "keeps its old" in error
    assert "shel" in site.ask("daemon.status")["daemon"]["refused_reload"]
    site.config.unlink()
    with pytest.raises(ConfigError, match="No such file"):
        site.ask("daemon.reload")
    assert site.node.config is before and site.run("hello")["status"] == "completed"
    site.configure()
    assert site.ask("daemon.reload")["changed"] == []
    assert site.ask("daemon.status")["daemon"]["refused_reload"] is None


def test_keys_that_need_a_restart_are_named_and_the_rest_applies(site):
    site.start()
    site.configure(store="postgresql://u:hunter22@db.invalid/x", bus="nats://bus.invalid", limits={"tree_runs": 7})
    report = site.ask("daemon.reload")
    assert (report["changed"], report["needs_restart"]) == (["limits"], ["bus", "store"])
    assert "until a restart" in report["warnings"][0] and "hunter22" not in str(report)
    assert (site.node.config.store.get_secret_value(), site.node.config.limits.tree_runs) == ("sqlite", 7)
    assert site.ask("daemon.status")["daemon"]["needs_restart"] == ["bus", "store"]


def test_a_removed_agent_loses_no_run(site, model, gate):
    model.on("slow", call("list_files").after(gate), say("done"))
    site.configure(agents={"extra": {}})
    site.start()
    working, queued = site.submit("slow", "extra", session="s"), site.submit("slow", "extra", session="s")
    eventually(lambda: model.asked("slow"))
    site.configure()
    assert "extra is no longer configured, and has 2" in site.ask("daemon.reload")["warnings"][0]
    gate.set()
    assert site.wait(working)["output"] == "done"
    site.run("hello")
    assert site.show(queued)["status"] == "queued"
    assert site.ask("daemon.status")["stranded"] == {"extra": 1}
    site.configure(agents={"extra": {}})
    site.ask("daemon.reload")
    assert site.wait(queued)["output"] == "done"


def test_a_run_that_was_claimed_just_before_its_agent_was_removed_goes_on(site, monkeypatch):
    site.configure(agents={"extra": {}})
    site.start()
    site.run("first", "extra", session="s")
    site.configure()
    read = site.node.store.read

    async def reload_then_read(operation, *arguments, **options):
        if operation is checkpoints.fold:
            await reload(site.node)
        return await read(operation, *arguments, **options)

    monkeypatch.setattr(site.node.store, "read", reload_then_read)
    assert site.run("second", "extra", session="s")["status"] == "completed"
    assert list(site.node.config.agents) == ["main"]


def test_a_feature_that_cannot_follow_does_not_hold_back_the_others(site):
    followed = []

    async def broken():
        raise OSError("address in use")

    async def sound():
        followed.append(True)

    site.start()
    site.node.reloaders += [broken, sound]
    assert "address in use" in site.ask("daemon.reload")["warnings"][0]
    assert followed


def test_a_reload_needs_a_daemon(site):
    assert "No daemon is running" in site.cli("reload", code=1).stderr
