import re
import sqlite3
from contextlib import closing

import pytest

from tests.support.model import call, say
from tests.support.waiting import eventually

SAMPLES = {"INTEGER": 7, "REAL": 1234567890.123, "TEXT": "naïve ✓", "BLOB": b"\0\xff"}


@pytest.fixture
def store_setting():
    return "sqlite"


def change(site, script):
    with closing(sqlite3.connect(site.home.database)) as database:
        database.executescript(script)


def test_an_installation_carries_on_after_the_copy(database, site, model, gate):
    model.on("note", call("memory", action="add", text="The door code is blue."), say("noted ✓"))
    model.on("linger", say("at last").after(gate))
    site.serve()
    first = site.run("note", session="s")
    unfinished = site.submit("linger")
    eventually(lambda: model.in_flight)
    assert "already running" in site.cli("store", "copy", database, code=2).stderr
    site.kill()
    gate.set()
    with (site.home.path / "memory/shared/MEMORY.md").open("a") as file:
        file.write("- Written by hand.\n")
    tables = site.json("store", "copy", database)["tables"]
    assert (tables["runs"], tables["workers"]) == (2, 0) and tables["journal"] > 4
    site.configure(store=database)
    assert "is in use" in site.cli("store", "copy", code=2).stderr
    site.start()
    assert site.show(first["id"]) == first
    assert site.wait(unfinished)["output"] == "at last"
    site.run("linger again", session="s")
    assert "noted ✓" in [message["content"] for message in model.requests[-1].messages]
    site.run("a new session")
    assert "door code" in model.requests[-1].system and "by hand" in model.requests[-1].system


def test_every_table_is_copied_but_the_search_index(site, postgres, database):
    """Each table gets a row, so one that a new migration adds is tried too."""
    site.cli("runs")
    with closing(sqlite3.connect(site.home.database)) as source, source:
        schemas = dict(source.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'"))
        tables = {name for name in schemas if name != "archive" and not name.startswith(("sqlite_", "archive_words"))}
        for table in tables - {"workers", "counters"}:
            allowed = dict(re.findall(r"CHECK \((\w+) IN \('(\w+)'", schemas[table]))
            columns = source.execute(f"PRAGMA table_info({table})")
            row = [allowed.get(name, SAMPLES[kind]) for _, name, kind, *_ in columns]
            source.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
    assert site.json("store", "copy", database)["tables"] == dict.fromkeys(tables, 1) | {"workers": 0}
    counts = " UNION ALL ".join(f"SELECT count(*) FROM {table}" for table in tables - {"workers"})
    assert set(postgres.sql(counts, database).split()) == {"1"}


@pytest.mark.slow
def test_a_copy_that_fails_leaves_the_database_empty(site, postgres, database):
    site.cli("submit", "hello")
    change(site, "INSERT INTO usage VALUES ('day', 'main', 'cli', 'many', 0, 0, 0, 0, 0)")
    assert "the table usage" in site.cli("store", "copy", database, code=1).stderr
    assert postgres.sql("SELECT count(*) FROM runs", database) == "0"


@pytest.mark.slow
def test_a_value_that_arrives_changed_is_found(site, postgres, database):
    site.cli("submit", "hello")
    change(site, "UPDATE runs SET created = 1234567890.123")
    site.configure(store=database)
    site.cli("runs")
    postgres.sql("ALTER TABLE runs ALTER created TYPE float4", database)
    assert "runs read back differently" in site.cli("store", "copy", code=1).stderr


def test_it_says_what_is_missing(site, database):
    assert "Name the database" in site.cli("store", "copy", code=2).stderr
    assert "nothing to copy" in site.cli("store", "copy", database, code=2).stderr
