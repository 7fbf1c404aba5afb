"""`swarm users`: what is listed and exported, and that nothing of a forgotten user is left."""

import json
import sqlite3
from contextlib import closing

import pytest

from swarm.features.users import erasing
from tests.features.chat.conftest import connect, telegram  # noqa: F401
from tests.features.chat.telegram_server import ANN, BOB
from tests.support.model import call, say
from tests.support.waiting import eventually

TOOLS = ["files", "memory", "session_search", "schedule", "delegate", "send_file", "shell"]
MAIN = {"tools": TOOLS, "isolation": "user", "per_user": {"daily": {"tokens": 10**9, "alert_at": 1e-9}}}
USERS = {"users": {"annabelle": {"accounts": [f"chat:{ANN}"]}}}


def plant(model, mark):
    model.on(
        f"plant {mark}",
        call("memory", action="add", text=f"{mark} note")
        + call("memory", action="add", text=f"{mark} me", file="user"),
        call("write_file", path="a.txt", content=f"{mark} file"),
        call("send_file", path="a.txt") + call("delegate", task=f"{mark} child"),
        call("schedule", action="set", prompt=f"{mark} job", every="1d"),
        call("session_search", query=mark),
        say(f"{mark} answer"),
    )
    model.on(f"ask {mark}", call("shell", command=f"echo {mark}"), say("done"))


async def dump(tx):
    """Every row of every table."""
    if tx.dialect == "sqlite":
        tables = await tx.all("SELECT name FROM sqlite_master WHERE type = 'table'")
    else:
        tables = await tx.all("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
    return {name: repr([tuple(row) for row in await tx.all(f"SELECT * FROM {name}")]) for (name,) in tables}


@pytest.fixture
def planted(site, model, telegram, connect):  # noqa: F811
    connect(telegram, MAIN, USERS, allow=[ANN, BOB])
    for mark, user, account in [("zebrafish", "annabelle", ANN), ("quokka", f"chat:{BOB}", BOB)]:
        plant(model, mark)
        assert site.run(f"plant {mark}", user=user, session="s")["output"] == f"{mark} answer"
        telegram.write(f"ask {mark}", user=account)
        telegram.until("wants to call")
        site.submit(f"{mark} later", user=user, not_before="2099-01-01T00:00Z")
    eventually(lambda: len(site.ask("daemon.status")["alerts"]) == 4)  # for each, a cap and a request


@pytest.mark.both_stores
@pytest.mark.parametrize("daemon", ["up", "down"])
@pytest.mark.usefixtures("planted")
def test_nothing_of_a_forgotten_user_is_left_and_all_of_another_is(site, daemon):
    before = site.json("users", "export", f"chat:{BOB}")
    if daemon == "down":
        site.stop()
    done = site.json("users", "forget", f"chat:{ANN}")
    assert (done["user"], done["runs"], done["jobs"]) == ("annabelle", 4, 1)
    assert any("users.annabelle" in line for line in done["kept"])

    tables = site.read(dump)
    assert [name for name, rows in tables.items() if "zebrafish" in rows] == []
    assert [name for name, rows in tables.items() if "annabelle" in rows] == ["revisions"] * (site.store != "sqlite")
    assert "quokka" in tables["journal"]
    if daemon == "up":
        site.stop()  # closing the database's file would drop this process's locks on it
    files = [path for path in site.home.path.rglob("*") if path.is_file()]
    assert [path for path in files if b"zebrafish" in path.read_bytes() or "annabelle" in str(path)] == []
    after = site.json("users", "export", f"chat:{BOB}")
    assert (after["files"], len(after["runs"]), after["jobs"]) == (before["files"], 4, before["jobs"])


@pytest.mark.usefixtures("planted")
def test_an_export_has_all_of_one_user_and_nothing_of_another(site):
    for request in site.ask("approvals.list"):
        site.ask("approvals.approve", id=request["id"], grant="always")
    printed = site.cli("users", "export", "annabelle")
    held = json.loads(printed.stdout)
    assert ["echo zebrafish" in grant["text"] for grant in held["grants"]] == [True]
    assert all(
        f"zebrafish {each}" in printed.stdout for each in ("note", "me", "file", "child", "job", "answer", "later")
    )
    assert "quokka" not in printed.stdout and held["accounts"] == [f"chat:{ANN}"]
    assert held["workspaces"][0] in printed.stderr and held["usage"]
    assert [(user["user"], user["runs"]) for user in site.json("users", "list")] == [
        (f"chat:{BOB}", 4),
        ("annabelle", 4),
    ]
    assert "annabelle" in site.cli("users", "list").stdout


def test_forget_says_what_a_user_has_left_in_shared_places(site, model):
    plant(model, "zebrafish")
    site.configure({"tools": TOOLS})
    site.start()
    site.run("plant zebrafish", user="ann")
    said = site.cli("users", "forget", "ann").stdout
    assert "memory/shared/MEMORY.md: revisions 1." in said and "workspace of main" in said
    assert "Nothing is stored of a user 'ann'" in site.cli("users", "forget", "ann", code=2).stderr


def test_forget_knows_every_table_that_names_a_user(site):
    site.cli("runs")
    with closing(sqlite3.connect(site.home.database)) as database:
        sql = "SELECT m.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE c.name = 'user_id'"
        assert {name for (name,) in database.execute(sql)} == {"runs", *erasing.TABLES}
