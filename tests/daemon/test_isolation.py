"""One run's trouble stays its own."""

import fcntl
import json
import os

import pytest

from swarm.core.errors import Refused
from swarm.store import queue
from tests.support.model import call, say
from tests.support.queueing import reason_of
from tests.support.waiting import eventually

DAMAGE = [b"\xff{", b"[]", b"null", b'{"made_up": 1}']


def nested(depth):
    return {"default": json.loads("[" * (depth - 1) + "]" * (depth - 1))}


def test_the_deepest_schema_that_is_accepted_can_be_read_again(site, model):
    model.on("go", say("{}"))
    site.start()
    assert site.run("go", output_schema=nested(190))["status"] == "completed"
    for depth in (191, 200):
        with pytest.raises(Refused, match="the limit is 190 levels"):
            site.submit("go", output_schema=nested(depth))


@pytest.mark.both_stores
def test_a_task_that_cannot_be_read_fails_alone_and_its_session_goes_on(site):
    damages = [(column, damage) for column in ("task", "origin") for damage in DAMAGE]
    for number, (column, damage) in enumerate(damages):
        site.cli("submit", "go", "--id", f"bad{number}", "--session", "s" if number % 2 else f"own{number}")
        site.execute(f"UPDATE tasks SET {column} = ? WHERE run = ?", damage, f"bad{number}")
    site.cli("submit", "go", "--id", "gone")
    site.execute("DELETE FROM tasks WHERE run = 'gone'")
    site.start()
    assert site.run("a needle", session="s")["status"] == "completed"
    for id in ["gone", *(f"bad{number}" for number in range(len(damages)))]:
        assert site.wait(id)["cause"] == "unreadable"
    assert "cannot be read" in site.ask("observe.trace", id="bad0")["input"]
    assert site.read(queue.length) == 0 and len(site.ask("dashboard.tasks")["tasks"]) == 10


@pytest.mark.parametrize("background", [False, True])
def test_a_parent_hears_of_a_child_that_cannot_be_read(site, model, gate, background):
    model.on("[part]", say("late").after(gate))
    start = call("delegate", task="[part]", background=background)
    model.on("[whole]", start, lambda request: say(request.last))
    site.start()
    id = site.submit("[whole]")
    eventually(lambda: model.in_flight and site.show(id)["status"] == "waiting")
    site.stop()
    site.execute("UPDATE tasks SET origin = ? WHERE run <> ?", b"?", id)
    site.start()
    assert "cannot be read" in site.wait(id)["output"]
    assert site.ask("memory.search", query="whole")


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_journal_entry_that_cannot_be_read_fails_only_its_sessions_runs(site, damage):
    site.start()
    first = site.run("one", session="s")["id"]
    site.execute("UPDATE journal SET body = ? WHERE kind = 'Reply'", damage)
    failed = site.run("two", session="s")
    assert (failed["cause"], "Use a new session" in failed["reason"]) == ("unreadable", True)
    assert site.run("a needle")["status"] == "completed" and site.ask("memory.search", query="needle")
    assert site.ask("observe.trace", id=first)["status"] == "completed" and site.ask("observe.metrics")
    assert "1 of its journal entries cannot be read" in site.cli("trace", first).stdout
    assert "1 of the entries of session s cannot be read" in site.cli("export").stderr


@pytest.mark.parametrize("damage", ["CAST(x'6f6bff' AS TEXT)", "x'6f6bff'"])
def test_an_output_that_is_no_text_spoils_no_listing(site, damage):
    site.start()
    site.run("one", id="t1")
    site.execute(f"UPDATE tasks SET output = {damage}")
    site.run("two", id="t2")
    assert [run["output"] for run in site.ask("runs")] == ["ok", "ok\ufffd"]
    assert len(site.cli("export").stdout.splitlines()) == 2


def test_a_read_that_fails_part_way_leaves_no_old_snapshot_behind(site):
    def failing_text(_):
        raise ValueError("no text")

    async def provoke():
        store = site.node.store
        await store._reading.on_thread(lambda plain: setattr(plain, "text_factory", failing_text))
        with pytest.raises(ValueError, match="no text") as caught:
            await store.read(lambda tx: tx.all("SELECT id FROM runs"))
        await store._reading.on_thread(lambda plain: setattr(plain, "text_factory", str))
        return caught

    site.start()
    site.run("one"), site.run("two")
    kept = site.inside(provoke())  # as a log record or a future would keep it
    assert site.show(site.submit("three"))["agent"] == "main" and kept


@pytest.mark.parametrize("damage", [*DAMAGE, b'[[["Reply", "?"]], [0, 0], []]'])
def test_a_checkpoint_that_cannot_be_read_is_passed_over(site, model, damage):
    site.start()
    site.run("one", session="s")
    site.execute("UPDATE sessions SET checkpoint = ?, checkpointed = 99", damage)
    assert site.run("two", session="s")["status"] == "completed" and len(model.requests[1].messages) == 4


def test_an_inbox_entry_that_cannot_be_read_fails_its_run_and_spares_the_session(site, model, gate):
    model.on("one", say("done").after(gate))
    site.start()
    id = site.submit("one", session="s")
    eventually(lambda: model.in_flight)
    site.ask("steer", id=id, text="more")
    site.execute("UPDATE inbox SET body = ?", b"?")
    gate.set()
    assert site.wait(id)["cause"] == "unreadable" and site.run("two", session="s")["status"] == "completed"


def test_file_calls_that_wait_hold_up_no_other_run(site, model):
    (site.workspace / "locked").mkdir()
    fcntl.flock(held := os.open(site.workspace / "locked", os.O_RDONLY), fcntl.LOCK_EX)
    model.on("write", call("write_file", path="locked/a", content="x"), say("written"))
    model.on("list", call("list_files"), say("listed"))
    site.start()
    writers = [site.submit("write") for _ in range(40)]  # more than asyncio's pool can have threads
    eventually(lambda: len(model.requests) == 40)
    assert site.run("list")["output"] == "listed" and len(model.requests) == 42
    os.close(held)
    assert {site.wait(id)["output"] for id in writers} == {"written"}


def test_one_user_s_slow_schemas_leave_the_slots_to_others(site, model):
    model.on("slow", say(f'"{"a" * 60}!"'))
    model.on("quick", say('"aa"'))
    site.configure({"verify": {"schema_seconds": 1000}}, limits={"concurrent_runs": 2})
    site.start()
    slow = [site.submit("slow", user="eve", output_schema=(pattern := {"pattern": "^(a+)+$"})) for _ in range(4)]
    eventually(lambda: [reason_of(site, id) for id in slow].count("schema") == 3)
    assert site.run("quick", user="ann", output_schema=pattern)["output"] == '"aa"'
    site.ask("bulk.cancel")
