import json

import pytest

from tests.support.model import call, say


def exported(site, *words):
    return [json.loads(line) for line in site.cli("export", *words).stdout.splitlines()]


@pytest.mark.both_stores
def test_each_session_is_one_line_with_its_runs_and_messages(site, model):
    model.on("first", call("delegate", task="errand"), say("two\nlines\u2028é"))
    site.start()
    first, second = site.run("first", session="s"), site.run("second", session="s")
    ours, child = exported(site)
    assert (ours["agent"], ours["session"], ours["runs"]) == ("main", "s", [first, second])
    roles = ["system", "user", "assistant", "tool", "assistant", "user", "assistant"]
    assert [message["role"] for message in ours["messages"]] == roles
    _, task, asks, result, answer, later, _ = ours["messages"]
    assert (task["content"], answer["content"], later["run"]) == ("first", "two\nlines\u2028é", second["id"])
    assert (asks["calls"][0]["id"], asks["model"]) == (result["call"], "scripted")
    site.stop()
    assert exported(site, first["children"][0]) == [child]
    assert exported(site, "--session", "s", "--agent", "main", "--since", "2020-01-01") == [ours]
    assert exported(site, "--since", "2999-01-01") == []


def test_a_wrong_filter_is_named(site):
    assert "no session 'nope'" in site.cli("export", "--session", "nope", code=2).stderr
    assert "is not a date" in site.cli("export", "--since", "yesterday", code=2).stderr
