import fcntl
import signal
from collections import Counter
from pathlib import Path

import pytest

from swarm.config.home import Home
from swarm.core.entries import ToolResult
from swarm.features.memory.files import GuardedFile
from swarm.features.memory.local import LocalFiles
from swarm.features.memory.revisions import Change
from tests.support.model import call, say
from tests.support.waiting import eventually

WRITER = (str(Path(__file__).with_name("writer.py")),)


@pytest.fixture
def store_setting():
    return "sqlite"  # tests/features/fleet/test_memory.py has the races between hosts


def add(text):
    return call("memory", action="add", text=text)


def exits_of(writers):
    return [int(code) for code in writers.communicate(timeout=150)[0].split()]


def crowd(site, model, gate, lock):
    """50 runs in 8 processes add two entries each, and three of the processes are killed at a rename."""
    ids = [f"run{number:02}" for number in range(50)]
    for id in ids:
        model.on(id, add(f"{id} first").after(gate), add(f"{id} second"), say("done"))
    site.configure({"memory": {"lock_seconds": 120}})
    modes = ["dies-before", "dies-after", "dies-after", *["lives"] * 5]
    writers = site.spawn(*(",".join([f"{lock}+{mode}", *ids[n::8]]) for n, mode in enumerate(modes)), launcher=WRITER)
    eventually(lambda: model.in_flight == 50, timeout=150)
    gate.set()
    exits = exits_of(writers)
    site.start()
    assert {site.wait(id)["status"] for id in ids} == {"completed"}
    answers = Counter(answer for id in ids for answer in model.asked(id)[-1].results)
    lines = Counter((site.home.path / "memory/shared/MEMORY.md").read_text().splitlines())
    expected = Counter(f"- {id} {which}" for id in ids for which in ("first", "second"))
    assert answers == {"Added to MEMORY.md.": 100} and lines == expected, "entries are missing or repeated"
    assert exits == [-signal.SIGKILL] * 3 + [0] * 5
    assert sorted(change["run"] for change in site.ask("memory.log", limit=500)) == sorted(ids * 2)


@pytest.mark.slow
def test_every_entry_of_a_crowd_is_there_once_though_processes_are_killed(site, model, gate):
    crowd(site, model, gate, "locked")


@pytest.mark.slow
def test_the_same_crowd_fails_without_the_lock(site, model, gate):
    with pytest.raises(AssertionError, match="entries are missing or repeated"):
        crowd(site, model, gate, "unlocked")


@pytest.mark.parametrize(("mode", "left"), [("dies-after", "- typed\n"), ("dies-before", "- typed\n- a fact\n")])
def test_a_killed_change_is_applied_once_even_if_a_person_edits_before_the_restart(site, model, mode, left):
    model.on("note", add("a fact"), say("done"))
    assert exits_of(site.spawn(f"{mode},note", launcher=WRITER)) == [-signal.SIGKILL]
    file = site.home.path / "memory/shared/MEMORY.md"
    file.write_text("- typed\n")
    site.start()
    site.wait("note")
    assert file.read_text() == left
    assert [entry.text for entry in site.entries("note") if isinstance(entry, ToolResult)] == ["Added to MEMORY.md."]
    assert not list(file.parent.glob(".*draft"))


def test_waiting_for_the_lock_holds_up_no_other_run_and_has_a_limit(site, model):
    site.configure(agents={"hasty": {"memory": {"lock_seconds": 0.05}}})
    model.on("note", add("a fact"), say("done"))
    (folder := site.home.path / "memory/shared").mkdir(parents=True)
    site.start()
    with (folder / "MEMORY.md.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        patient = site.submit("note")
        eventually(lambda: model.requests)
        site.run("note", "hasty")
        assert "memory.lock_seconds" in model.requests[-1].last
        assert site.show(patient)["status"] == "running"
    site.wait(patient)
    assert (folder / "MEMORY.md").read_text() == "- a fact\n"


async def test_an_editor_that_saves_in_the_middle_of_a_change_loses_nothing(store, tmp_path):
    file = GuardedFile(LocalFiles(store, Home(tmp_path / "home"), 30), "memory/shared/MEMORY.md")

    def edit(content):
        if content is None:
            file.path.write_bytes(b"typed\n")
        return (content or b"") + b"- added\n"

    await file.change(Change("key", "add"), edit)
    assert file.path.read_bytes() == b"typed\n- added\n"
    assert [change["diff"] for change in await file.log(10)] == ["+- added", "+typed"]
