"""Memory and skills on hosts that share a database."""

import asyncio
import os
import signal
import sys
from base64 import b64encode

import pytest

from swarm.config.home import Home
from swarm.core.entries import ToolResult
from swarm.features.memory import mirror
from swarm.features.memory.files import GuardedFile
from swarm.features.memory.mirror import Mirror
from swarm.features.memory.revisions import Change
from swarm.features.skills.learning import QUESTION
from swarm.store import open_store
from tests.support.model import call, say
from tests.support.site import Site
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

MEMORY = "memory/shared/MEMORY.md"
SKILL = "---\nname: refund\ndescription: Refund an order.\n---\n\n{}\n"
FILES = {"SKILL.md": SKILL.format("Ask first.").encode(), "scripts/pay": b"#!/bin/sh\n", "assets/logo": b"\xff\xfe\0"}
DYING = """
import os, runpy
from swarm.store.base import Store
from swarm.features.memory.revisions import follow

async def die(commit):
    await commit()
    os.kill(os.getpid(), 9)

write = Store.write
Store.write = lambda store, op, *a, **k: die({}) if op is follow else write(store, op, *a, **k)
runpy.run_module("swarm", run_name="__main__")
"""


def put(site, name, content):
    (path := site.home.path / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def held(site, folder):
    root = site.home.path / folder
    try:
        return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}
    except FileNotFoundError:
        return None


def add(line):
    return Change(line, "add"), lambda content: (content or b"") + f"{line}\n".encode()


@pytest.fixture
def pair(hosts):
    """Two hosts. The agent `main` is served by the first, and `other` by the second."""
    settings = {"skills": {"learn": "review", "min_tool_calls": 1}}
    sites = [hosts(settings, agents={"other": {"workspace": "work"}}) for _ in range(2)]
    for site, agent in zip(sites, ("main", "other"), strict=True):
        site.start(only=[agent])
    return sites


@pytest.fixture
async def files(tmp_path, database):
    """MEMORY.md on two hosts that run no daemon."""
    homes = [Home(tmp_path / name) for name in "ab"]
    stores = [await open_store(database, home) for home in homes]
    yield [GuardedFile(Mirror(store, home, 30), MEMORY) for store, home in zip(stores, homes, strict=True)]
    for store in stores:
        await store.close()


def test_what_one_host_notes_the_other_is_told_mirrors_and_finds(pair, model):
    a, b = pair
    model.on("note", call("memory", action="add", text="the door is blue"), say("done"))
    model.on("look", call("session_search", query="blue doors"), say("done"))
    a.run("note")
    b.run("look", "other")
    assert "- the door is blue" in model.asked("look")[0].system
    assert "the door is blue" in model.asked("look")[1].last
    eventually(lambda: held(b, "memory").get("shared/MEMORY.md") == b"- the door is blue\n")
    b.ask("memory.revert", id=b.ask("memory.log")[0]["id"])
    eventually(lambda: not (a.home.path / MEMORY).exists())


def test_of_two_hosts_that_replace_one_entry_one_gets_a_conflict(pair, model, gate):
    a, b = pair
    a.ask("memory.save", base="", content=b64encode(b"- deploy on Friday\n").decode())
    for day in ("Monday", "Tuesday"):
        model.on(day, call("memory", action="replace", old="deploy on Friday", text=day).after(gate), say("done"))
    ids = a.submit("Monday"), b.submit("Tuesday", "other")
    eventually(lambda: model.in_flight == 2)
    gate.set()
    answers = {}
    for id, day in zip(ids, ("Monday", "Tuesday"), strict=True):
        a.wait(id)
        (answers[day],) = [entry.text for entry in a.entries(id) if isinstance(entry, ToolResult)]
    winner, loser = sorted(answers, key=lambda day: "Conflict" in answers[day])
    assert answers[winner] == "Replaced in MEMORY.md." and "Conflict" in answers[loser]
    assert [site.ask("memory.show")["text"] for site in pair] == [f"- {winner}\n"] * 2


async def test_racing_changes_are_all_kept_and_one_that_both_hosts_make_is_kept_once(files):
    lines = [[f"{whose} {number}" for number in range(15) for whose in (host, "both")] for host in "ab"]
    changes = [file.change(*add(line)) for file, own in zip(files, lines, strict=True) for line in own]
    assert all(await asyncio.gather(*changes))
    for file in files:
        await mirror.Mirror(file.files.store, file.files.home, 30).refresh()
        assert sorted(file.path.read_text().splitlines()) == sorted({*lines[0], *lines[1]})
        assert not (file.files.home.path / mirror.CONFLICTS).exists()


@pytest.mark.parametrize(
    "commit",
    ["lambda: write(store, op, *a, **k)", "lambda: store.read(lambda tx: tx.one('SELECT'))"],
    ids=["after", "before"],
)
def test_a_change_is_made_once_if_its_host_is_killed_at_the_commit(hosts, model, commit):
    a, b = (hosts(limits={"lease_seconds": 3}) for _ in range(2))
    put(a, MEMORY, b"- old\n- old\n")
    a.start()
    a.stop()
    model.on("tidy", call("memory", action="remove", text="old"), say("done"))
    a.serve(launcher=("-c", DYING.format(commit)))
    id = a.submit("tidy")
    assert a.daemon.wait(60) == -signal.SIGKILL
    b.start()
    b.wait(id)
    assert model.requests[-1].results == ["Removed from MEMORY.md."]
    a.start()
    assert [(site.home.path / MEMORY).read_text() for site in (a, b)] == ["- old\n"] * 2
    assert not held(a, mirror.CONFLICTS)


@pytest.mark.parametrize("typed", [b"one\ntwo\nmine\n", b"one\n", b"x" * 3_000_000], ids=["added", "undone", "huge"])
async def test_a_mirror_that_was_edited_is_set_aside_and_one_that_is_behind_is_not(files, caplog, typed):
    a, b = files
    await b.change(*add("one"))
    await a.change(*add("two"))
    a.path.write_bytes(typed)
    await b.change(*add("three"))
    await a.change(*add("four"))
    assert a.path.read_text() == "one\ntwo\nthree\nfour\n"
    (kept,) = (a.files.home.path / mirror.CONFLICTS).rglob("MEMORY.md*")
    assert kept.read_bytes() == typed and str(kept) in caplog.text and "swarm memory edit" in caplog.text
    assert not (b.files.home.path / mirror.CONFLICTS).exists()


async def test_a_mirror_that_cannot_be_written_fails_no_change_and_catches_up(files, caplog):
    a, b = files
    a.path.mkdir(parents=True)
    assert await a.change(*add("one")) and "not in step" in caplog.text
    assert await b.files.content(MEMORY) == b"one\n"
    a.path.rmdir()
    await a.files.refresh()
    assert a.path.read_text() == "one\n"


def test_the_daemon_notices_edits_and_deletions_and_people_edit_through_the_command(hosts, monkeypatch):
    monkeypatch.setattr(mirror, "LOOK_SECONDS", 0.1)
    a, b = hosts(), hosts()
    put(a, MEMORY, b"- seeded\n")
    a.start()
    (b.folder / "editor.py").write_text("import sys\nopen(sys.argv[1], 'a').write('- typed\\n')")
    b.env["VISUAL"] = f"{sys.executable} editor.py"
    b.cli("memory", "edit")

    def mirrored():
        return (held(a, "memory") or {}).get("shared/MEMORY.md") == b"- seeded\n- typed\n"

    eventually(mirrored)
    put(a, MEMORY, b"- by hand\n")
    eventually(mirrored)
    assert list(held(a, mirror.CONFLICTS).values()) == [b"- by hand\n"]
    (a.home.path / MEMORY).unlink()
    eventually(mirrored)


def test_a_skill_travels_with_its_files_and_is_replaced_removed_and_brought_back_anywhere(pair, model):
    a, b = pair
    for name, content in (FILES | {".git/config": b"stays here"}).items():
        put(a, f"skills/refund/{name}", content)
    a.ask("skills.list")
    model.on("use", call("skills", name="refund", file="scripts/pay"), say("done"))
    b.run("use", "other")
    assert "- refund: Refund an order." in model.asked("use")[0].system and "#!/bin/sh" in model.asked("use")[1].last
    assert held(b, "skills/refund") == FILES and os.access(b.home.path / "skills/refund/scripts/pay", os.X_OK)
    newer = {"SKILL.md": SKILL.format("Just pay.").encode(), "scripts/pay": b"#!/bin/bash\n"}
    for name, content in newer.items():
        put(b, f"pending-skills/refund/{name}", content)
    b.ask("skills.approve", name="refund")
    b.ask("skills.remove", name="refund")
    assert a.ask("skills.list")["skills"] == [] and held(a, "skills/refund") == {".git/config": b"stays here"}
    a.ask("memory.revert", id=a.ask("skills.log", name="refund")[0]["id"])
    eventually(lambda: held(b, "skills/refund") == FILES | newer)
    assert not held(a, mirror.CONFLICTS) and not held(b, mirror.CONFLICTS)


def test_a_skill_that_one_host_learned_is_reviewed_on_both(pair, model):
    model.on("chore", call("list_files"), say("done"))
    model.on(QUESTION, say(SKILL.format("Ask first.")))
    pair[0].run("chore")
    for site in pair:
        eventually(lambda site=site: [each["status"] for each in site.ask("skills.list")["skills"]] == ["pending"])
    pair[1].ask("skills.approve", name="refund")
    assert [each["status"] for each in pair[0].ask("skills.list")["skills"]] == ["active"]


def test_after_a_copy_another_host_has_the_memory_skills_and_archive(hosts, tmp_path, model, database):
    old, new = Site(tmp_path / "old", model), hosts()
    model.on(
        "note",
        call("memory", action="add", text="noted"),
        call("memory", action="add", text="x", file="user"),
        say("done"),
    )
    old.start()
    old.run("note the parcel")
    old.stop()
    put(old, MEMORY, b"- noted\n- by hand\n")
    (old.home.path / "memory/shared/USER.md").unlink()
    for name, content in FILES.items():
        put(old, f"skills/refund/{name}", content)
    old.cli("store", "copy", database)
    new.start()
    assert (new.home.path / MEMORY).read_text() == "- noted\n- by hand\n" and held(new, "skills/refund") == FILES
    assert new.ask("memory.show", file="user")["text"] == "" and new.ask("memory.search", query="parcel")
    old.configure(store=database)
    old.start()
    old.close()
    assert not held(old, mirror.CONFLICTS)
