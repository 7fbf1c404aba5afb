import resource
import sqlite3
from contextlib import closing

import pytest

from swarm import Unavailable
from swarm.store import sqlite
from tests.support.model import call, say
from tests.support.waiting import eventually


async def test_it_runs_in_wal_mode_with_full_sync(store):
    async def settings(tx):
        return await tx.value("PRAGMA journal_mode"), await tx.value("PRAGMA synchronous")

    assert await store.write(settings) == ("wal", 2)


def test_a_database_from_a_newer_version_is_refused_untouched(site):
    site.home.create()
    with closing(sqlite3.connect(site.home.database)) as database:
        database.executescript("CREATE TABLE future (x); PRAGMA user_version = 9999")
    before = site.home.database.read_bytes()
    assert "newer swarm" in site.cli("serve", code=2).stderr
    assert site.home.database.read_bytes() == before


def test_a_file_that_is_no_database_gets_a_clear_error(site):
    site.home.create()
    site.home.database.write_text("not a database " * 100)
    assert "Restore it from a backup" in site.cli("runs", code=2).stderr


def test_processes_that_open_a_new_database_together_all_succeed(site):
    commands = [site.spawn("submit", f"task {number}") for number in range(4)]
    assert [command.wait() for command in commands] == [0] * 4
    assert len(site.json("runs")) == 4


def test_while_the_database_is_locked_intake_is_refused_runs_pause_and_both_recover(site, model, gate, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.1)
    model.on("go", call("write_file", path="out", content="x").after(gate), say("done"))
    site.start()
    id = site.submit("go")
    eventually(lambda: model.in_flight)
    with closing(sqlite3.connect(site.home.database, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        gate.set()
        with pytest.raises(Unavailable, match="holds its write lock"):
            site.submit("refused")
        assert site.show(id)["status"] == "running"
        assert not (site.workspace / "out").exists()
    assert site.wait(id)["status"] == site.run("later")["status"] == "completed"


def test_a_short_lock_is_waited_out_off_the_event_loop(site):
    site.start()
    with closing(sqlite3.connect(site.home.database, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        command = site.spawn("submit", "hello")
        eventually(lambda: site.node.store._writers)
        assert site.ask("runs") == []
    assert command.wait() == 0


def test_when_the_disk_takes_no_more_intake_is_refused_runs_pause_and_both_recover(site, model, gate):
    model.on("go", call("write_file", path="out", content="x").after(gate), say("done"))
    daemon = site.serve()
    id = site.submit("go")
    eventually(lambda: model.in_flight)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (8192, resource.RLIM_INFINITY))
    gate.set()
    assert "disk" in site.cli("submit", "refused", code=1).stderr
    assert site.show(id)["status"] == "running"
    assert not (site.workspace / "out").exists()
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    assert site.wait(id)["status"] == site.run("later")["status"] == "completed"
    assert len(site.ask("runs")) == 2
