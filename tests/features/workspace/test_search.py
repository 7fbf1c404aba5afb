import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.model import call
from tests.support.tools import results, script
from tests.support.waiting import eventually, program

TREE = ["a.js", "b.ts", ".c.py", "a b", "src/a.py", "src/b.js", "src/lib/a.py", "src/lib/d/b.ts", "lib/a.js", "d/src/a"]


def fill(root, contents):
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())


@pytest.fixture
def search(files):
    files.request["max_hits"] = 200
    return lambda text="", path=".", glob="*", regex=None, ignored=False: files(
        "search", path, text, glob, regex, ignored
    )


def names(answer):
    return sorted(line for line in answer.splitlines() if line in TREE)


def test_ignored_files_are_left_out_unless_asked_for(files, search):
    ignore = "\ufeff# built\r\nnode_modules/\r\n"
    fill(files.root, {".gitignore": ignore, "node_modules/x.js": "needle\n" * 500 + "rare", "src/a.js": "needle"})
    assert search("needle") == "src/a.js:1: needle"
    assert "Left out by ignore files: node_modules/. Set `ignored`" in search("rare")
    assert search("rare", ignored=True) == search("rare", "node_modules") == "node_modules/x.js:501: rare"


def test_rules_above_the_searched_folder_count(files, search):
    fill(files.root, dict.fromkeys(TREE, "") | {".git/info/exclude": "*.ts", ".ignore": "/src/lib/a.py"})
    assert names(search(path="src")) == ["src/a.py", "src/b.js"]


def test_ignore_files_are_read_as_git_reads_them(files, search, tmp_path):
    fill(files.root, dict.fromkeys(TREE, ""))
    git = [program("git"), "-c", "core.excludesFile=", "-C", files.root]
    subprocess.run([*git, "init", "-q"], check=True)
    parts = st.sampled_from(
        ["*", "**", "src", "lib", "d", "a.*", "*.js", "?.ts", "[ab].py", "[!a].*", r"a\ b", "{a,b}.js"]
    )
    rule = st.tuples(
        st.sampled_from(["", "!", "/", "#"]),
        st.lists(parts, min_size=1, max_size=3).map("/".join),
        st.sampled_from(["", "/", " "]),
    )
    rules = st.lists(rule.map("".join), max_size=4).map("\n".join)

    @given(rules, rules)
    @settings(max_examples=120, deadline=None)
    def check(top, inner):
        fill(files.root, {".gitignore": top, "src/.gitignore": inner})
        listed = subprocess.check_output([*git, "ls-files", "--others", "--exclude-standard"], text=True)
        assert names(search()) == names(listed)

    check()


@pytest.mark.parametrize(
    "glob",
    [
        "*.{js,ts}",
        "a.*",
        "src/*",
        "src/**",
        "**/lib/*.py",
        "src/**/a.py",
        "/a.js",
        "!*.js",
        "!lib",
        "!src/lib/",
        "[ab].?s",
        "[!a].*",
        "{src,lib}/*.js",
        "*.py",
    ],
)
def test_globs_are_read_as_ripgrep_reads_them(files, search, glob):
    fill(files.root, dict.fromkeys(TREE, ""))
    listed = subprocess.check_output(
        [program("rg"), "--no-config", "--files", "--hidden", "--no-ignore", "-g", glob], cwd=files.root, text=True
    )
    assert names(search(glob=glob)) == names(listed) != []


def test_a_glob_may_start_where_the_search_does_and_one_that_fits_nothing_says_so(files, search):
    fill(files.root, dict.fromkeys(TREE, "x"))
    assert search("x", "src", "lib/*.py") == search("x", glob="./src/lib/*.py") == "src/lib/a.py:1: x"
    assert search("x", glob="*.js,*.ts").startswith("No file fits that glob")
    for broken in ("*.{js", "[a", "[z-a]"):
        assert search("x", glob=broken).startswith("Error: `glob` cannot be read")


@pytest.mark.parametrize("regex", [None, True])
@pytest.mark.parametrize("text", [r"def \w+\(", "total|missing", r"^DEF.*:$", "t[[:alpha:]]+l", r"\<total\>"])
def test_a_regular_expression_finds_its_lines_with_or_without_the_flag(files, search, text, regex):
    fill(files.root, {"a.py": "import os\r\n\r\ndef total(a):\r\n"})
    assert search(text, regex=regex).splitlines()[0] == "a.py:3: def total(a):"


def test_plain_text_comes_first_and_what_cannot_be_searched_for_is_explained(files, search):
    fill(files.root, {"a": "price[0]\nprice0\nyes|no\nyes"})
    assert search("price[0]") == "a:1: price[0]" and search("price[0]", regex=True) == "a:2: price0"
    assert search("yes|no") == "a:3: yes|no\n[Taken as plain text. Set `regex` for a regular expression.]"
    assert search(r"nope\|price0").startswith("a:2: price0\n")
    assert search("p.ice", regex=False) == search("a || b") == "Nothing matches."
    assert "not a valid regular expression" in search(r"\p{L}") and search("(", regex=True).startswith("Error")
    assert "one line at a time" in search("price0\nyes")


def test_no_search_says_nothing_about_files_that_it_could_not_read(files, search, tmp_path):
    fill(files.root, {"a.pdf": "%PDF-1.4", "large": "a" * 10_001, "old.csv": "Müller".encode("cp1252"), "in/a": ""})
    os.mkfifo(files.root / "pipe")
    for name, target in {"loop": "loop", "out": tmp_path, "linked": "in"}.items():
        (files.root / name).symlink_to(target)
    first, *notes = search("müller").splitlines()
    reasons = {note.rpartition(": ")[2][:-1]: note for note in notes}
    expected = {"a.pdf": "not text", "large": "files.max_bytes", "old.csv": "UTF-8", "pipe": "not a plain"}
    expected |= {"loop": "symbolic links", "out": "out of the workspace", "linked": "link to a folder"}
    assert first == "No match in the files that were searched." and reasons.keys() == expected.keys()
    assert all(why in reasons[name] for name, why in expected.items())


def test_an_endless_expression_keeps_its_hits_and_stops_at_the_time_limit(site):
    fill(site.workspace, {"a": "aaa", "b": "a" * 60 + "!"})
    site.configure({"files": {"timeout": 1}})
    site.start()
    (told,) = results(site, call("search_files", text="^(a+)+$", regex=True))
    assert told == "a:1: aaa\n[The search stopped at files.timeout (1 s). Narrow it.]"


def test_endless_expressions_hold_up_no_other_agent_and_a_cancel_ends_them(site):
    fill(site.workspace, {"b": "a" * 60 + "!"})
    site.configure({"files": {"timeout": 600}}, agents={"other": {"workspace": "work"}})
    site.start()
    endless = call("search_files", text="^(a+)+$", regex=True)
    id = site.submit(prompt := script(site, endless + endless + endless))
    eventually(lambda: site.model.asked(prompt))
    assert results(site, call("search_files", glob="b"), agent="other") == ["b"]
    assert site.ask("cancel", id=id) and site.wait(id)["status"] == "cancelled"
