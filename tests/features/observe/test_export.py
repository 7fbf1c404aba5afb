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


@pytest.mark.both_stores
def test_a_user_s_session_is_found_by_its_name_and_by_its_runs(site):
    site.start()
    runs = [site.run("go", session="s"), site.run("go", session="s", user="ann")]
    site.run("go", session="so")
    sessions = exported(site, "--session", "s")
    assert [(each["session"], each["runs"]) for each in sessions] == [("s", [run]) for run in runs]
    assert [exported(site, run["id"]) for run in runs] == [[each] for each in sessions]
    assert site.json("trace", runs[1]["id"])["session"] == "s"


def test_a_wrong_filter_is_named(site):
    assert "no session 'nope'" in site.cli("export", "--session", "nope", code=2).stderr
    assert "is not a date" in site.cli("export", "--since", "yesterday", code=2).stderr
