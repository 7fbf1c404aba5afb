import sys

import pytest

from swarm.core.entries import Compressed
from swarm.core.errors import Refused
from tests.support.model import call, say
from tests.support.waiting import eventually


@pytest.fixture
def file(site):
    (site.home.path / "memory/shared").mkdir(parents=True)
    return site.home.path / "memory/shared/MEMORY.md"


def use(site, agent=None, **arguments):
    site.model.on("use it", call("memory", **arguments), say("done"))
    site.run("use it", agent)
    return site.model.requests[-1].last


def test_the_files_are_a_snapshot_that_a_session_keeps_until_it_has_been_idle(site, model, file):
    file.write_text("- old fact\r\n", encoding="utf-16")
    (site.workspace / "SOUL.md").write_text("Be kind.")
    (site.workspace / "AGENTS.md").write_text("Use tabs.")
    site.start()
    model.on("learn", call("memory", action="add", text="new fact"), say("done"))
    site.run("learn", session="s")
    site.run("again", session="s")
    (system,) = {request.system for request in model.requests}
    assert all(text in system for text in ("- old fact", "Be kind.", "Use tabs."))
    site.stop()
    site.configure(limits={"session_idle_seconds": 0.001})
    site.start()
    site.run("later", session="s")
    assert "- old fact\n- new fact" in model.requests[-1].system


def test_a_compression_refreshes_the_snapshot_and_what_it_took_out_is_still_found(site, model):
    site.configure({"tools": ["memory", "session_search", "read_file"]}, models={"default": {"context_window": 6000}})
    for number in range(20):
        (site.workspace / str(number)).write_text("straw " * 250 + ("parcel 4471" if number == 0 else ""))
    reads = (call("read_file", path=str(number)) for number in range(20))
    turns = iter(
        [call("memory", action="add", text="new fact"), *reads, call("session_search", query="parcel", around=0)]
    )
    model.on("survey", lambda request: next(turns, say("done")) if request.body.get("tools") else say("A summary."))
    site.start()
    id = site.run("survey")["id"]
    requests = [request for request in model.asked("survey") if request.body.get("tools")]
    assert any(isinstance(entry, Compressed) for entry in site.entries(id))
    assert b"parcel 4471" in requests[2].raw and "new fact" not in requests[2].system
    assert b"parcel 4471" not in requests[-2].raw and "- new fact" in requests[-2].system
    assert "parcel 4471" in requests[-1].last


def test_a_link_out_of_the_workspace_is_not_followed(site, model):
    (site.folder / "private.md").write_text("not for the agent")
    (site.workspace / "AGENTS.md").symlink_to(site.folder / "private.md")
    site.start()
    site.run("hello")
    assert "not for the agent" not in model.requests[-1].system


@pytest.mark.parametrize("store_setting", ["sqlite"], indirect=True)
def test_replacing_an_entry_that_changed_meanwhile_is_a_conflict(site, model, gate, file):
    file.write_text("- deploy on Friday\n")
    replace = call("memory", action="replace", old="deploy on Friday", text="deploy on Monday")
    model.on("fix", replace.after(gate), say("done"))
    site.start()
    id = site.submit("fix")
    eventually(lambda: model.requests)
    file.write_text("- never deploy on Friday\n")
    gate.set()
    site.wait(id)
    assert "Conflict" in model.requests[-1].last and "- never deploy on Friday" in model.requests[-1].last
    assert use(site, action="replace", old="on Friday", text="any day") == "Replaced in MEMORY.md."
    assert file.read_text() == "- any day\n"


def test_at_the_cap_the_model_must_consolidate_and_nothing_is_cut(site, model, file):
    site.configure({"memory": {"max_chars": 20}})
    file.write_text(typed := "- a rather long first entry\n- a rather long second entry\n")
    site.start()
    answer = use(site, action="add", text="more")
    assert "memory.max_chars" in answer and "Consolidate" in answer
    assert file.read_text() == typed and typed.strip() in model.requests[-1].system
    assert "needs `old`" in use(site, action="replace", text="short")
    assert use(site, action="remove", text="a rather long first entry") == "Removed from MEMORY.md."


def test_scopes_and_chat_users_keep_their_own(site, model, run_from):
    site.configure(agents={"peer": {}, "loner": {"memory": {"scope": "private"}}})
    site.start()
    use(site, action="add", text="common fact")
    use(site, "loner", action="add", text="own fact")
    assert "common fact" not in model.requests[-1].system
    site.run("hello", "peer")
    assert "common fact" in model.requests[-1].system and "own fact" not in model.requests[-1].system
    model.on("about me", call("memory", action="add", text="likes tea", file="user"), say("done"))
    run_from("chat:test", "about me", user="../ann")
    for user in ("../ann", "bob", None):
        run_from("chat:test", "hello", user=user)
        system = model.requests[-1].system
        assert "common fact" in system and ("likes tea" in system) == (user == "../ann")


def test_a_child_writes_too_but_the_file_tools_cannot(site, model, file):
    site.configure({"workspace": "."})
    around = call("write_file", path="home/memory/shared/MEMORY.md", content="gone")
    model.on("parent job", call("delegate", task="small job"), around, say("done"))
    model.on("small job", call("memory", action="add", text="from a child"), say("done"))
    site.start()
    site.run("parent job")
    assert model.requests[-1].last.startswith("Error") and file.read_text() == "- from a child\n"


def test_a_fact_is_traced_to_its_run_and_reverted_without_the_later_ones(site, model, file):
    site.start()
    use(site, action="add", text="stale 100%")
    (first,) = site.ask("runs")
    use(site, action="add", text="fresh 1000")
    site.stop()
    (change,) = site.json("memory", "log", "100%")
    assert change["run"] == first["id"] and first["created"] <= change["at"] <= first["finished"]
    site.cli("memory", "revert", change["id"])
    assert site.cli("memory", "show").stdout == "- fresh 1000\n"


@pytest.mark.both_stores
def test_retention_drops_old_versions_but_not_the_log_or_what_a_recent_change_needs(site, model, file):
    async def age(tx):
        await tx.run("UPDATE revisions SET at = at - 1e6 WHERE diff NOT LIKE '%four'")

    async def make_old():
        await site.node.store.write(age)

    async def whole(tx):
        return await tx.value("SELECT count(content) FROM revisions")

    site.start()
    for text in ("one", "two", "three", "four"):
        use(site, action="add", text=text)
    site.inside(make_old())
    site.configure(retention={"keep": "1d"})
    site.ask("daemon.reload")
    eventually(lambda: site.read(whole) == 2)
    recent, *old = site.ask("memory.log")
    assert [change["diff"] for change in old] == ["+- three", "+- two", "+- one"]
    for change in old:
        with pytest.raises(Refused, match=r"older than retention\.keep"):
            site.ask("memory.revert", id=change["id"])
    site.ask("memory.revert", id=recent["id"])
    assert file.read_text() == "- one\n- two\n- three\n"


@pytest.mark.parametrize("store_setting", ["sqlite"], indirect=True)
def test_editing_keeps_what_was_written_meanwhile(site, file):
    file.write_text("- one\n")
    editor = site.folder / "editor.py"
    editor.write_text(f"import sys\nopen(sys.argv[1], 'w').write('- uno\\n')\nopen('{file}', 'a').write('- two\\n')")
    site.env |= {"VISUAL": f"{sys.executable} {editor}", "TMPDIR": str(site.folder)}
    site.cli("memory", "edit")
    assert file.read_text() == "- uno\n- two\n"


def test_a_memory_file_where_it_is_not_read_earns_a_warning(site):
    shared = site.home.path / "memory/shared"
    stray = {site.workspace / "USER.md": shared / "USER.md", site.workspace / "memory/MEMORY.md": shared / "MEMORY.md"}
    stray |= {site.workspace / "soul.md": site.workspace / "SOUL.md", shared.parent / "USER.md": shared / "USER.md"}
    for path in (*stray, *stray.values(), site.workspace / "notes.md"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("- Ann likes tea")
    expected = {f"{path} is not read there. Move its text to {place}." for path, place in stray.items()}
    assert set(site.json("check")["warnings"]) == expected
    site.model.on("go", say("done"))
    assert f"{site.workspace}/USER.md is not read there" in site.cli("run", "go").stderr
