import codecs
import json
import os
import re
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.features.workspace.files import read_file
from swarm.tools.confinement import Confinement
from tests.support.documents import pdf, workbook
from tests.support.file_tools import Files
from tests.support.model import call, say
from tests.support.pictures import picture
from tests.support.tools import results, script
from tests.support.waiting import eventually

GUARDED = "swarm's own state or configuration"


def test_ranges_count_lines_as_editors_do(files):
    (files.root / "a").write_bytes(b"one\x0c\r\ntwo\nthree")
    assert (files.read("a", 2, 2), files.read("a", 2, 99)) == ("two\n", "two\nthree")
    assert "has 3 lines" in files.read("a", 4)


def test_lines_are_numbered_on_request(files):
    files("write", "a", "one\ntwo\nthree")
    assert files("read", "a", 1, None, True) == "1\tone\n2\ttwo\n3\tthree"
    assert files("read", "a", 2, 2, True) == "2\ttwo\n"


def test_a_file_in_another_encoding_says_so_and_can_be_read_in_it(site):
    (site.workspace / "a.csv").write_bytes("Müller;5 €".encode("cp1252"))
    (site.workspace / "b.txt").write_text("a true \ufffd")
    site.start()
    reads = [call("read_file", path="a.csv", **how) for how in ({}, {"encoding": "cp1252"}, {"encoding": "hex"})]
    plain, told, wrong, valid = results(site, *reads, call("read_file", path="b.txt"))
    assert "a.csv is not valid UTF-8" in plain and 'encoding="cp1252"' in plain
    assert (told, valid) == ("Müller;5 €", "a true \ufffd") and "There is no encoding 'hex'" in wrong


def test_a_long_sheet_comes_in_whole_rows_and_a_scan_is_not_offered_to_a_model_without_images(site):
    def go_on(request):
        return call("read_file", path="a.xlsx", start_line=int(re.search(r"start_line=(\d+)", request.last)[1]))

    (site.workspace / "a.xlsx").write_bytes(workbook(A=[[number, "x" * 20] for number in range(80)]))
    (site.workspace / "a.pdf").write_bytes(pdf(*[picture()] * 5))
    site.configure(limits={"tool_output_chars": 2000})
    site.start()
    *parts, scan = results(site, call("read_file", path="a.xlsx"), go_on, go_on, call("read_file", path="a.pdf"))
    rows = [line for part in parts for line in part.split("\n") if not line.startswith("[")]
    assert rows == [f"| {number} | {'x' * 20} |" for number in range(80)] and "start_line" not in parts[-1]
    assert "Page 5 of 5, a scan or a picture, which you cannot see" in scan and "call again" not in scan


@pytest.mark.parametrize(
    ("former", "note"),
    [
        (b"a\r\nb\r\n", "line ends were CRLF and are now LF"),
        ("a\n".encode("utf-16"), "with a byte order mark and is now plain UTF-8"),
        (b"\xe9\n", "another encoding"),
        (b"a\n", ""),
    ],
)
def test_a_write_is_exact_and_tells_of_a_change_of_form(files, former, note):
    (files.root / "a").write_bytes(former)
    told = files("write", "a", "c\n")
    assert note in told and ("Note" in told) == bool(note) and (files.root / "a").read_bytes() == b"c\n"


@pytest.mark.parametrize("former", [b"PK\x03\x04\x14\0", b"%PDF-1.7\n"])
def test_text_does_not_take_the_place_of_a_document(files, former):
    (files.root / "a").write_bytes(former)
    assert "would destroy it" in files("write", "a", "c,d\n") and (files.root / "a").read_bytes() == former


def test_what_cannot_be_read_is_named_for_what_it_is(files):
    (files.root / "binary").write_bytes(b"a\0b")
    (files.root / "large").write_bytes(b"a" * 10_001)
    (files.root / "loop").symlink_to("loop")
    os.mkfifo(files.root / "pipe")
    expected = {"binary": "not a text", "large": "files.max_bytes", "pipe": "not a plain", "loop": "not a plain"}
    for path, text in (expected | {".": "list_files", "none": "There is no none", "a\0": "null"}).items():
        assert text in files.read(path)
    assert files("list", ".") == "binary\nlarge\nloop\npipe"


def test_search_is_literal_bounded_and_shows_the_match(files):
    files("write", "src/a.py", "x" * 2000 + " C++ here\n")
    files("write", "many.txt", "c++\n" * 9)
    for glob in ("*.py", "src/*", "**/*.py"):
        found = files("search", ".", "c++", glob)
        assert found.startswith("src/a.py:1: ") and found.endswith("C++ here") and len(found) < 400
    assert files("search", ".", "c++", "*").splitlines()[3:] == [
        "[More than 3 lines match (files.max_hits). Narrow the search.]"
    ]
    assert "There is no" in files("search", "missing", "c++", "*")
    files.request["timeout"] = 0
    assert "files.timeout" in files("search", ".", "c++", "*")


@pytest.mark.parametrize(
    ("mark", "codec"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_an_edit_keeps_encoding_line_ends_and_mode(files, mark, codec, end):
    (file := files.root / "a").write_bytes(mark + f"é{end}one{end}two{end}".encode(codec))
    file.chmod(0o750)
    assert files.read("a", 1, 1) == f"é{end}"
    files("edit", "a", "one\ntwo", "1\n2")
    files("edit", "a", "2", "ü\n3")
    assert file.read_bytes() == mark + f"é{end}1{end}ü{end}3{end}".encode(codec)
    assert file.stat().st_mode & 0o777 == 0o750 and files("list", ".") == "a"


def test_an_edit_changes_no_other_byte_of_a_file_that_is_not_utf8(files):
    others = st.binary(max_size=20).map(lambda data: data.replace(b"\0", b"").replace(b"<", b""))

    @given(others, others)
    def check(before, after):
        (files.root / "a").write_bytes(b"\x83" + before + b"<old>" + after)
        files.seen.clear()
        assert "not valid UTF-8" in files("edit", "a", "<old>", "é")
        files("edit", "a", "<old>", "new")
        assert (files.root / "a").read_bytes() == b"\x83" + before + b"new" + after

    check()


def test_an_ambiguous_edit_or_a_read_only_file_is_left_alone(files):
    files("write", "a", "x x")
    assert "occurs 2 times" in files("edit", "a", "x", "y") and "occurs 0 times" in files("edit", "a", "z", "y")
    (files.root / "a").chmod(0o444)
    assert "read-only" in files("write", "a", "y")
    assert files.read("a") == "x x" and files("list", ".") == "a"


@pytest.mark.parametrize(
    ("before", "after"), [(b"", b"c"), (b"a\n", b"a\nc"), (b"a", b"a\nc"), (b"a\r\nb", b"a\r\nb\r\nc")]
)
def test_an_empty_old_adds_a_line_at_the_end(files, before, after):
    (files.root / "a").write_bytes(before)
    assert "Added" in files("edit", "a", "", "c") and (files.root / "a").read_bytes() == after
    assert "There is no b" in files("edit", "b", "", "c")


@pytest.mark.parametrize("lines", [{"start_line": 0}, {"start_line": "0", "end_line": -1}, {"end_line": 0}])
def test_lines_from_zero_or_to_minus_one_are_the_whole_file(lines):
    arguments = read_file.validate(json.dumps({"path": "a", **lines}))
    assert (arguments["start_line"], arguments["end_line"]) == (1, None)


def test_a_made_up_folder_is_answered_with_the_path_that_was_meant(files):
    files("write", "notes/a.txt", "x")
    assert files.read("/home/user/notes/a.txt").endswith("Call again with the path notes/a.txt.")
    assert files.read("workspace/notes/a.txt").endswith("Call again with the path notes/a.txt.")


@pytest.mark.parametrize("top", ["/", "/workspace/"])
def test_the_usual_names_for_the_top_of_the_workspace_work_and_permissions_know_them(site, model, top):
    site.configure({"permissions": {"read_file": {"default": "allow", "deny": "secret.txt"}}})
    for name in ("stock.csv", "secret.txt"):
        (site.workspace / name).write_text("12")
    model.on("go", call("read_file", path=f"{top}stock.csv") + call("read_file", path=f"{top}secret.txt"), say("done"))
    site.start()
    site.run("go")
    assert model.requests[-1].results[0] == "12" and "deny this call" in model.requests[-1].results[1]


def test_no_path_or_link_leads_out_of_the_workspace(files, tmp_path):
    (outside := tmp_path / "work2").mkdir()
    (outside / "file").write_text("keep")
    for name, target in {"file": outside / "file", "folder": outside, "dangling": outside / "new"}.items():
        (files.root / name).symlink_to(target)
    for path in ("../work2/file", str(outside / "file"), "file", "folder/file", "folder/new", "dangling", "no/../.."):
        assert all("outside the workspace" in told for told in files.all_ways(path))
    assert "outside" in files.read("/workspace/../work2/file") and "outside" in files.read("/workspace/file")
    assert "outside" in files("list", "folder") and files("search", ".", "keep", "*").startswith("No match")
    assert [(each.name, each.read_text()) for each in outside.iterdir()] == [("file", "keep")]


def test_a_link_within_the_workspace_is_followed_and_stays_a_link(files):
    files("write", "real", "one")
    (files.root / "link").symlink_to("real")
    files("edit", "link", "one", "two")
    assert files.read("real") == "two" and (files.root / "link").is_symlink()


def test_a_link_that_appears_after_the_check_is_not_followed(files, tmp_path, monkeypatch):
    (outside := tmp_path / "outside").mkdir()
    resolve = Confinement.resolve

    def resolve_then_link(self, path):
        real = resolve(self, path)
        (files.root / "folder").symlink_to(outside)
        return real

    monkeypatch.setattr(Confinement, "resolve", resolve_then_link)
    assert files("write", "folder/new", "x").startswith("Error") and not list(outside.iterdir())


@pytest.mark.parametrize(
    "name", ["agents.yaml", "home/swarm.db", "home/swarm.db-wal", "home/swarm.db-shm", "home/memory/shared/MEMORY.md"]
)
def test_state_and_configuration_are_out_of_reach_under_any_name(tmp_path, name):
    files = Files(tmp_path, ".")
    (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    assert GUARDED in files("write", name, "x")
    file.write_text("keep")
    (tmp_path / "soft").symlink_to(file)
    (tmp_path / "hard").hardlink_to(file)
    for path in (name, "soft", "hard"):
        assert all(GUARDED in told for told in files.all_ways(path))
    assert files("search", ".", "keep", "*").startswith("No match") and file.read_text() == "keep"


def test_memory_that_is_a_link_into_the_workspace_is_out_of_reach(files, tmp_path):
    (shared := tmp_path / "home/memory/shared").mkdir(parents=True)
    (shared / "MEMORY.md").symlink_to(files.root / "notes.md")
    assert GUARDED in files("write", "notes.md", "x")


@pytest.mark.parametrize(("root", "usable"), [("home/workspaces/a", True), ("home/work", True), ("home/memory", False)])
def test_a_workspace_may_lie_in_the_state_folder_but_not_on_the_state(tmp_path, root, usable):
    assert Files(tmp_path, root)("write", "a", "x").startswith("Wrote") == usable


def test_the_daemon_keeps_its_locks_on_the_database_whatever_the_file_tools_try(site):
    def held():
        inodes = {f":{path.stat().st_ino} " for path in site.home.path.glob("swarm.db*")}
        locks = Path("/proc/locks").read_text().splitlines()
        return {inode for inode in inodes for lock in locks if inode in lock and f" {site.daemon.pid} " in lock}

    site.configure({"workspace": "."})
    site.serve()
    site.run("first")
    (site.folder / "db").hardlink_to(site.home.database)
    (site.folder / "shm").hardlink_to(f"{site.home.database}-shm")
    assert len(before := held()) == 2
    reads = call("read_file", path="db") + call("read_file", path="shm") + call("read_file", path="home/swarm.db")
    told = results(site, reads, call("read_file", path="agents.yaml"), call("search_files", text="SQLite format"))
    assert all(GUARDED in each for each in told[:4]) and held() == before
    query = "import sqlite3, sys; print(sqlite3.connect(sys.argv[1]).execute('SELECT count(*) FROM runs').fetchone())"
    subprocess.run([sys.executable, "-c", query, site.home.database], check=True)
    site.run("last")
    assert sqlite3.connect(site.home.database).execute("SELECT count(*) FROM runs").fetchone() == (3,)


def test_a_file_that_changed_or_appeared_since_it_was_read_is_not_overwritten(files):
    files("write", "changed", "one")
    files.read("appeared")
    for name in ("changed", "appeared"):
        (files.root / name).write_text("two")
        assert "changed since you read it" in files("write", name, "mine")
        assert "changed since you read it" in files("edit", f"./{name}", "two", "mine")
        assert files.read(name) == "two"
        assert [files("edit", name, "two", "3"), files("edit", name, "3", "4")] == [f"Edited {name}."] * 2


def test_concurrent_writers_lose_no_update(tmp_path):
    def add(_):
        mine = Files(tmp_path)
        while (told := mine("write", "count", str(int(mine.read("count")) + 1))).startswith("Error"):
            assert "changed since" in told

    Files(tmp_path)("write", "count", "0")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(60)))
    assert (tmp_path / "work/count").read_text() == "60"


def test_of_runs_that_read_the_same_version_one_writes_even_after_a_restart(site, gate):
    (site.workspace / "plan").write_text("first")
    site.serve()
    writes = [call("write_file", path="plan", content=str(number)).after(gate) for number in range(6)]
    prompts = [script(site, call("read_file", path="plan"), write) for write in writes]
    ids = [site.submit(prompt) for prompt in prompts]
    eventually(lambda: all(len(site.model.asked(prompt)) == 2 for prompt in prompts))
    site.kill()
    site.start()
    gate.set()
    assert {site.wait(id)["status"] for id in ids} == {"completed"}
    told = [site.model.asked(prompt)[-1].last for prompt in prompts]
    assert told.pop(int((site.workspace / "plan").read_text())).startswith("Wrote")
    assert all("changed since you read it" in each for each in told)
