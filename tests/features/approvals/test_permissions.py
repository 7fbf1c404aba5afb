import shlex

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from swarm import tool
from swarm.config.agents import Agent
from swarm.config.load import load_config
from swarm.config.tools import Permission
from swarm.core.errors import ConfigError
from swarm.features.approvals import shell_rules
from swarm.features.approvals.permissions import decide, permission_of
from swarm.features.approvals.request import show_call
from tests.support.site import toolbox_of, warnings_of


@tool
def shell(command: str):
    """Stands for the shell."""


@tool
def other(path: str = "", url: str = ""):
    """Stands for any other tool."""


VERDICTS = {
    "allow": [
        "git status",
        " git  'status'\n",
        "git log",
        "git log -3 | head",
        "cat notes/a",
        "date > now",
        "git log x 2>&1",
        "git status 2>/dev/null | head",
        "git status > /dev/null 2>&1 </dev/null",
        "git status >&2",
        "git status &>/dev/null; head",
    ],
    "ask": [
        "git log 2>/dev/null >x",
        "git log >/dev/null/../x",
        "git log >/dev/nullx",
        "git log >&3",
        "git log >&1x",
        "git log &>x",
        "git log &>/dev/null head",
        "git status >/dev/null --short",
        "git status; touch x",
        "git status\ntouch x",
        "git status & touch x",
        "git status > x",
        "git statusx",
        "",
        "git log $(touch x)",
        'git log "`touch x`"',
        "A=1 git status",
        "cat notes/../x",
        "cat notes/a x",
        "()",
    ],
    "deny": ["git status; rm x", "/bin/rm x", "A=1 sudo 'rm' x", "git log $(rm x)", "2>/dev/null rm x"],
}


@pytest.mark.parametrize(
    ("verdict", "command"), [(verdict, each) for verdict in VERDICTS for each in VERDICTS[verdict]]
)
def test_a_rule_covers_its_own_command_and_no_more(tmp_path, verdict, command):
    rules = Permission(allow=["git status", "git log *", "head", "cat notes/*", "date > now"], deny="rm")
    assert decide(rules, shell, {"command": command}, tmp_path) == verdict


@given(st.lists(st.sampled_from(["a", "b=", " ", "\t", "'a $'", '"b \'"', "''", "'", "\\"]), max_size=5).map("".join))
def test_a_line_that_is_understood_has_the_words_that_shlex_finds(line):
    assume(understood := shell_rules.split(line))
    assert understood == [shlex.split(line)]


def test_a_wildcard_stays_in_its_folder_and_its_host(tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/link").symlink_to(tmp_path / "private")
    rules = Permission(allow=["notes/*", {"url": "https://*.example.com/*"}], deny=[{"path": "private/*"}])
    paths = {"./notes/a": "allow", "notes/../a": "ask", "notes/link/a": "deny", "x/../private/a": "deny"}
    assert {path: decide(rules, other, {"path": path}, tmp_path) for path in paths} == paths
    urls = {"https://www.example.com/a": "allow", "https://other.test/.example.com/": "ask"}
    assert {url: decide(rules, other, {"url": url}, tmp_path) for url in urls} == urls


@pytest.mark.parametrize(
    ("backend", "verdict"), [("local", "ask"), ({"kind": "ssh", "host": "h"}, "ask"), ("sandbox", "allow")]
)
def test_the_shell_asks_unless_it_is_confined(backend, verdict):
    assert permission_of(Agent(backend=backend), shell).default == verdict


@pytest.mark.parametrize(
    ("permission", "message"),
    [("alow", "Did you mean 'allow'"), ({"deny": [{"comand": "rm"}]}, "mean 'command'"), ({"alow": []}, "shell.alow")],
)
def test_a_misspelt_permission_is_an_error(site, permission, message):
    site.configure({"permissions": {"shell": permission}})
    with pytest.raises(ConfigError, match=message):
        toolbox_of(load_config(site.config))


@pytest.mark.parametrize(("permission", "warned"), [("allow", True), ("ask", False)])
def test_check_warns_of_an_allowed_local_shell(site, permission, warned):
    site.configure({"tools": ["shell"], "permissions": {"shell": permission}})
    config = load_config(site.config)
    assert any("daemon's user" in each for each in warnings_of(config)) == warned


@given(st.dictionaries(st.text(), st.text() | st.just("a\u202e\x1b[2K\r\n" + " " * 99), max_size=3))
def test_a_shown_call_has_one_printable_line_for_each_argument(arguments):
    lines = show_call("tool", arguments).split("\n")
    assert len(lines) == 1 + len(arguments) and all(line.isprintable() and " " * 50 not in line for line in lines)
