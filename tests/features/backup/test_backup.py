import os

import pytest

from tests.support.model import call, say
from tests.support.waiting import eventually


@pytest.fixture
def store_setting():
    return "sqlite"


def test_a_backup_made_while_running_is_a_state_folder_that_goes_on(site, model, gate):
    model.on("go", call("list_files"), say("done").after(gate))
    (site.home.path / "memory/shared").mkdir(parents=True)
    (site.home.path / "memory/shared/MEMORY.md").write_text("- a fact\n")
    (site.home.path / "pending-skills/held").mkdir(parents=True)
    (site.home.path / "pending-skills/held/SKILL.md").write_text("awaits review")
    site.start()
    id = site.submit("go")
    eventually(lambda: len(model.requests) == 2)
    site.cli("backup", "copy")
    assert "exists already" in site.cli("backup", "copy", code=2).stderr
    gate.set()
    assert site.json("run", "go", "--id", id, "--home", "copy")["iterations"] == 2
    assert (site.folder / "copy/memory/shared/MEMORY.md").read_text() == "- a fact\n"
    assert (site.folder / "copy/pending-skills/held/SKILL.md").read_text() == "awaits review"


def test_it_refuses_a_missing_database_and_postgres_and_makes_no_folder(site):
    assert "nothing to back up" in site.cli("backup", "copy", code=2).stderr
    site.configure(store="postgresql://swarm@127.0.0.1/unused")
    assert "pg_dump" in site.cli("backup", "copy", code=2).stderr
    assert not (site.folder / "copy").exists()


def test_a_backup_that_fails_midway_leaves_nothing(site):
    site.start()
    (site.home.path / "skills").mkdir(exist_ok=True)
    os.mkfifo(site.home.path / "skills/uncopyable")
    assert "No backup was made" in site.cli("backup", "backups/copy", code=1).stderr
    assert list((site.folder / "backups").iterdir()) == []
